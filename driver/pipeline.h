#pragma once

#include <memory>
#include <string>

#include "driver/options.h"
#include "passes/finding.h"

namespace torchvet {

class LiveModel;

/// An archive by its path, or a live model.
struct Target {
  std::string name;
  std::shared_ptr<LiveModel> live;
};

/// Reads or records the model, analyses it and reruns it to confirm. Throws InputError, and
/// ModelError if a live model raises on its example.
Report check(const Target& target, const CheckOptions& options);

/// Analyses the archive, and runs each batch through it as it is, without a search.
Report run_batches(const std::string& path, const std::vector<std::string>& batches,
                   CheckOptions options);

/// Writes the archive with checks in its graph, and returns how many results they look at.
size_t write_instrumented(const std::string& path, const std::string& destination,
                          const CheckOptions& options, bool all);

/// A table of the tensors that the model holds. A live model is not run.
std::string list_tensors(const Target& target, const CheckOptions& options);

/// The textual IR, with each value's range.
std::string print_ir(const Target& target, const CheckOptions& options);

}  // namespace torchvet
