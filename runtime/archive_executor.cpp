#include "runtime/archive_executor.h"

#include "ir/text.h"
#include "runtime/devices.h"

namespace torchvet {
namespace {

class ArchiveExecutor final : public Executor {
 public:
  ArchiveExecutor(const Instrumented& instrumented, const Model& model, RerunPlace& place)
      : place_(place), there_(instrumented, model, place.device), on_cpu_(instrumented, model) {}

  Run run(const Trial& trial) override {
    if (place_.device.is_cpu()) return on_cpu_.run(trial);
    Run run = there_.run(trial);
    // Training steps go on from these, and a run in between may ruin the device.
    if (!run.failure && trial.observer == nullptr) {
      for (at::Tensor& gradient : run.gradients)
        gradient = gradient.defined() ? gradient.cpu() : gradient;
    }
    if (!run.failure || run.failure->kind == Failure::Kind::Unrunnable) return run;
    if (trial.observer != nullptr) trial.observer->restart();
    Run repeated = on_cpu_.run(trial);
    if (!repeated.failure || repeated.failure->node != run.failure->node ||
        !still_works(place_.device)) {
      place_.notice =
          format("a run fails on {0} ({1}), so it and all later ones are on the CPU",
                 place_.device.str(), llvm::StringRef(run.failure->reason).split(". ").first);
      place_.device = at::kCPU;
    }
    return repeated;
  }

 private:
  RerunPlace& place_;
  GraphExecutor there_;
  GraphExecutor on_cpu_;
};

}  // namespace

std::unique_ptr<Executor> archive_executor(const Instrumented& instrumented, const Model& model,
                                           RerunPlace& place) {
  return std::make_unique<ArchiveExecutor>(instrumented, model, place);
}

}  // namespace torchvet
