#include "runtime/backward_checks.h"

#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include <map>
#include <mutex>

#include "runtime/probe.h"
#include "runtime/probe_queue.h"

namespace torchvet {
namespace {

using Gradients = torch::autograd::variable_list;

bool all_finite(c10::ArrayRef<Reading> readings) {
  return llvm::all_of(readings, [](const Reading& one) { return one.summary.is_finite(); });
}

/// Checks that are judged together. Each device's part of a backward pass has a thread of its own.
class Checks {
 public:
  void add(const std::string& site, const Gradients& outgoing, const Gradients& incoming) {
    const std::scoped_lock lock(mutex_);
    const size_t first = queue_.push(outgoing);
    queue_.push(incoming);
    unread_.push_back({site, first, outgoing.size(), incoming.size()});
  }

  void settle() {
    const std::scoped_lock lock(mutex_);
    const std::vector<Reading> readings = queue_.read();
    for (const Unread& check : std::exchange(unread_, {})) {
      const Reading* first = readings.data() + check.first;
      TORCH_CHECK(all_finite({first, check.outgoing}) ||
                      !all_finite({first + check.outgoing, check.incoming}),
                  "torchvet: backward gave a gradient that is not finite for ", check.site);
    }
  }

  /// Those of the backward pass that is running, which settles them when it ends. Null if it has
  /// none and `start` is false.
  static std::shared_ptr<Checks> of_this_pass(bool start) {
    static std::mutex mutex;
    static std::map<int, std::weak_ptr<Checks>> passes;
    const std::scoped_lock lock(mutex);
    std::erase_if(passes, [](const auto& pass) { return pass.second.expired(); });
    std::weak_ptr<Checks>& known = passes[torch::autograd::get_current_graph_task_id()];
    if (!known.expired() || !start) return known.lock();
    auto checks = std::make_shared<Checks>();
    torch::autograd::Engine::get_default_engine().queue_callback([checks] { checks->settle(); });
    known = checks;
    return checks;
  }

 private:
  struct Unread {
    std::string site;
    size_t first;
    size_t outgoing;
    size_t incoming;
  };

  std::mutex mutex_;
  ProbeQueue queue_;
  std::vector<Unread> unread_;
};

void check(const std::string& site, const Gradients& outgoing, const Gradients& incoming) {
  if (llvm::any_of(incoming, is_capturing)) return;
  const bool deferred = llvm::any_of(outgoing, is_deferred) || llvm::any_of(incoming, is_deferred);
  // Once one check waits, all later ones do, so that the first birth is the one reported.
  if (const auto waiting = Checks::of_this_pass(deferred))
    return waiting->add(site, outgoing, incoming);
  if (llvm::all_of(outgoing, [](const at::Tensor& one) { return probe(one).is_finite(); })) return;
  Checks alone;
  alone.add(site, outgoing, incoming);
  alone.settle();
}

}  // namespace

void check_backward(const at::Tensor& result, std::string_view site) {
  if (result.grad_fn() == nullptr) return;
  result.grad_fn()->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
      [site = std::string(site)](const Gradients& outgoing, const Gradients& incoming) {
        check(site, outgoing, incoming);
        return outgoing;
      }));
}

}  // namespace torchvet
