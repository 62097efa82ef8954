#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "driver/workers.h"

namespace torchvet {

class LiveModel;

/// What the command needs a Python interpreter for. Outside of one, the functions are empty.
struct PythonHost {
  /// Calls the function that a target such as `train.py:build` names. Throws InputError.
  std::function<std::shared_ptr<LiveModel>(const std::string&)> load;
  std::function<std::string()> describe_devices;
  /// How the interpreter is forked, and left.
  WorkerOptions workers;
};

/// The `torchvet` command, for the arguments after its name. Returns the exit status.
int run_command_line(const std::vector<std::string>& arguments, const PythonHost& python);

}  // namespace torchvet
