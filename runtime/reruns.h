#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "bridge/model.h"
#include "passes/instrument.h"
#include "passes/rule.h"
#include "runtime/executor.h"

namespace torchvet {

class Observation;

struct RerunOptions {
  /// Makes the executor for some probes.
  std::function<std::unique_ptr<Executor>(const Instrumented&)> executor_for;
  /// No run starts after the deadline, or once the flag is set.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  const std::atomic<bool>* interrupted = nullptr;
  /// Is told what the search is doing before each run. May be empty.
  std::function<void(const std::string&)> show_progress;
  /// Is given the bytes of each witness, and returns where it keeps them. May be empty.
  std::function<std::string(const Finding&, const std::string&)> keep_witness;
};

/// Runs trials on the instrumented model. Each run tests all suspicions: those that it shows become
/// confirmed, and a NaN that none explains becomes a new one.
class Reruns {
 public:
  Reruns(std::deque<Suspicion>& suspicions, const Model& model, PassManager& passes,
         const RerunOptions& options);

  /// Why the model cannot be run at all, if it cannot.
  static std::optional<std::string> obstacle(const Model& model, PassManager& passes);

  /// Runs the user's own data, which `name` stands for, and takes the backward steps that the
  /// `gradient/` rules need. Returns whether the model ran to its end or to a fault.
  bool run_real(const Trial& trial, const std::string& name);
  /// Runs a trial that the search made up. Returns whether another could be run.
  bool run_made_up(const Trial& trial);

  /// Says of each suspicion that is still open that no run showed it.
  void give_up();

  std::vector<const Suspicion*> open() const;
  size_t count() const { return runs_; }

  std::vector<std::string> notices;
  /// Whether a NaN or infinity that the real data brought along spoiled its run.
  bool spoiled_by_data = false;

 private:
  bool test_all(const Trial& trial, const Run& run, const std::string& real_name);
  void mark_confirmed(Suspicion& suspicion, const std::string& evidence, const Trial& trial,
                      const Run& run, const std::string& real_name);
  void add_unforeseen(Trial trial, const std::string& real_name);
  void note_failure(const std::string& consequence, const Failure& failure);

  std::deque<Suspicion>& suspicions_;
  const Model& model_;
  PassManager& passes_;
  const RerunOptions& options_;
  Instrumented probes_;
  std::unique_ptr<Executor> executor_;
  size_t runs_ = 0;
  size_t unforeseen_ = 0;
};

}  // namespace torchvet
