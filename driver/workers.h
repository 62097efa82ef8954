#pragma once

#include <unistd.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace torchvet {

/// Work for a process of its own, so that a crash, a hang or a lack of memory ends nothing else,
/// and no generator or imported module is shared.
struct Task {
  /// Returns the bytes to send back, or throws InputError.
  std::function<std::string()> run;
  std::chrono::seconds limit;
};

struct TaskResult {
  std::string result;
  std::optional<std::string> failure;  ///< Why there is no result, and what to do.
};

struct WorkerOptions {
  unsigned at_once = 1;
  std::function<pid_t()> fork = ::fork;
  /// Is called in each worker at its end.
  std::function<void()> leave = [] {};
  /// Is called again and again, with the number of tasks that are done.
  std::function<void(size_t)> waiting = [](size_t) {};
};

/// The tasks' outcomes, in their order. None starts after Ctrl-C.
///
/// The caller must not have run an operator: OpenMP's threads and CUDA do not survive a fork.
std::vector<TaskResult> run_in_workers(const std::vector<Task>& tasks,
                                       const WorkerOptions& options);

}  // namespace torchvet
