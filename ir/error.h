#pragma once

#include <stdexcept>

namespace torchvet {

/// The job cannot be done with what the user gave. The message is one line that names the cause
/// and the next step.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A live model's own code has raised.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace torchvet
