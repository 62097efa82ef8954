#pragma once

#include <string>
#include <vector>

#include "driver/arguments.h"
#include "driver/configuration.h"

namespace torchvet {

enum Exit : uint8_t { kClean = 0, kFindings = 1, kFailed = 2 };

/// One model to work on.
struct Job {
  std::string target;
  Choices choices;
  std::string problem;  ///< Why the target gives no model, as with an empty folder.
};

/// What the command line and the settings file ask for together. It needs no LibTorch.
class Request {
 public:
  /// Throws InputError.
  explicit Request(Arguments typed);

  bool needs_python() const;

  /// One for each model, in the order of the targets. Throws InputError if a file that is to be
  /// written is one that they read.
  std::vector<Job> jobs() const;

  /// The sections of the settings file that look misspelt, since they fit none of its own targets.
  Strings idle_sections(const std::vector<Job>& jobs) const;

  const Arguments given;
  const Configuration configuration;

 private:
  Strings models_of(const std::string& target) const;
  void refuse_overwriting(const std::vector<Job>& jobs) const;

  Strings targets_;
};

}  // namespace torchvet
