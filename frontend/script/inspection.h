#pragma once

#include <memory>

namespace torch::jit {
struct Source;
}

namespace torchvet::script {

/// Looks at a file of an archive's code before LibTorch compiles it.
///
/// The compiler runs the default values of arguments and fields, so anything there but a literal
/// is refused with InputError. It also refuses an operator that it does not know, so each custom
/// one is declared with the arguments of its call.
void prepare_for_compiler(const std::shared_ptr<torch::jit::Source>& source);

}  // namespace torchvet::script
