#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bridge/model.h"

namespace torchvet {

/// What the user says about a model's inputs. Inputs go by their names in `forward`.
struct InputOptions {
  std::optional<c10::IValue> example;  ///< Takes the place of the archive's own.
  std::map<std::string, Type> types;
  std::map<std::string, Interval> ranges;
};

/// Reads inputs that `torch.save` wrote.
c10::IValue load_example(const std::string& path);

/// The example's value for each of `forward`'s parameters that it has one for. A tuple or list is
/// taken by position and a dict by name, unless `forward` wants it whole as its first argument.
std::vector<std::optional<c10::IValue>> bind_example(const c10::IValue& example,
                                                     const std::vector<std::string>& names,
                                                     bool wants_sequence);

/// A tensor without data.
at::Tensor placeholder(const Type& type);

/// Makes the tensor, which may be undefined, an input of the graph.
Value* add_input(Model& model, const std::string& name, Type type, const at::Tensor& example);

/// Sets each input's range: the declared one, or else a guess from its example.
/// Throws InputError if the options name an input that does not exist.
void assume_input_ranges(Model& model, const InputOptions& options);

}  // namespace torchvet
