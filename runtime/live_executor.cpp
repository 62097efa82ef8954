#include "runtime/live_executor.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include <ranges>

#include "bridge/values.h"
#include "runtime/backward.h"
#include "runtime/slots.h"

namespace torchvet {
namespace {

class Prober final : public LiveSession {
 public:
  Prober(LiveModel& model, const Instrumented& probes, const Graph& graph,
         const Recording& recording)
      : LiveSession(model, model.tensors()),
        slots(probes.slot_count()),
        probes_(probes),
        graph_(graph),
        recording_(recording) {}

  void probe(const Value* value, const at::Tensor& tensor) {
    if (const auto slot = value == nullptr ? std::nullopt : probes_.value_slot(*value))
      slots.scan(*slot, tensor);
  }

  /// Backward may run parts of forward again, which are no new sites.
  void stop_observing() { observing_ = false; }

  void function_ends(const std::vector<at::Tensor>& /*inputs*/,
                     const std::vector<at::Tensor>& outputs, bool /*is_checkpoint*/) override {
    const Node* node = observing_ ? node_at(next_site(nullptr)) : nullptr;
    const auto output = llvm::find_if(
        outputs, [](const at::Tensor& tensor) { return tensor.grad_fn() != nullptr; });
    if (node == nullptr || output == outputs.end()) return;
    probe_results(*node, {*output});
    const auto slot = probes_.outgoing_slot(*node);
    if (!slot) return;
    using Gradients = torch::autograd::variable_list;
    output->grad_fn()->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
        [slots = slots, slot](const Gradients& outgoing, const Gradients&) mutable {
          for (const at::Tensor& gradient : outgoing) slots.scan(*slot, gradient);
          return outgoing;
        }));
  }

  Slots slots;
  Observer* observer = nullptr;
  std::optional<unsigned> last_raised;  ///< The node of the last call, if that raised.

 private:
  const Node* node_at(const Site& site) const {
    const auto found = recording_.nodes.find(site);
    return found == recording_.nodes.end() ? nullptr : &graph_.node(found->second);
  }

  void on_call(const c10::OperatorHandle& op, Stack& stack, const Site& site) override {
    const Node* node = node_at(site);
    last_raised.reset();
    if (node == nullptr) return op.callBoxed(stack);
    for (const auto& [argument, value] : std::views::zip(node->arguments, stack))
      probe_operand(*node, argument, value);
    const bool watched = observer != nullptr && observer->watches(*node);
    if (watched) observer->before(*node, tensors_or_undefined(stack));
    last_raised = node->id;
    op.callBoxed(stack);
    last_raised.reset();
    std::vector<at::Tensor> results;
    for (const c10::IValue& result : stack)
      for_each_tensor_in(result, [&](const at::Tensor& t) { results.push_back(t); });
    probe_results(*node, results);
    if (watched) observer->after(*node, results);
  }

  void probe_operand(const Node& node, const Argument& argument, c10::IValue& given) {
    // No call of its own stands for an input, or for a tensor after a write through a view.
    llvm::SmallVector<const Value*> values;
    argument.operand.for_each_value([&](const Value& value) { values.push_back(&value); });
    size_t next = 0;
    for_each_tensor_in(given, [&](const at::Tensor& tensor) {
      const Value* value = next < values.size() ? values[next++] : nullptr;
      if (value != nullptr && (value->producer == nullptr || value->producer->op == op::kUpdated ||
                               value->producer->op == "prim.data")) {
        probe(value, tensor);
      }
    });
    const auto slot = probes_.outgoing_slot(node);
    if (slot && given.isTensor())
      given = slots.tap_gradient(*slot, given.toTensor(), argument.access == Access::Read);
  }

  void probe_results(const Node& node, const std::vector<at::Tensor>& results) {
    for (const auto& [value, tensor] : std::views::zip(node.results, results)) {
      probe(value, tensor);
      if (const auto slot = probes_.incoming_slot(*value)) slots.tap_gradient(*slot, tensor, false);
    }
  }

  const Instrumented& probes_;
  const Graph& graph_;
  const Recording& recording_;
};

}  // namespace

Run LiveExecutor::run(const Trial& trial) {
  Run run{.gradients = std::vector<at::Tensor>(graph_.tensors.size())};
  Prober prober(model_, probes_, graph_, recording_);
  prober.observer = trial.observer;
  const std::vector<at::Tensor> input_leaves = leaves_for(trial);
  model_.isolated(trial.seed, prober, [&] {
    for (const auto& [index, moved] : trial.parameters) {
      const at::Tensor& parameter = recording_.tensors[index];
      parameter.set_data(
          moved.to(parameter.device(), moved.scalar_type(), /*non_blocking=*/false, /*copy=*/true));
    }
    std::vector<at::Tensor> leaves(graph_.tensors.size());
    for (const auto& [leaf, tensor] : std::views::zip(leaves, recording_.tensors)) {
      if (tensor.defined() && tensor.requires_grad() && tensor.is_leaf()) leaf = tensor;
    }
    std::vector<at::Tensor> inputs;
    for (const auto& [given, leaf] : std::views::zip(model_.inputs, input_leaves)) {
      inputs.push_back(leaf.requires_grad() ? leaf.to(given.second.device()).clone()
                                            : copy_of_input(given.second, leaf));
    }

    try {
      const Interception on(&prober);
      run.outputs = model_.forward(inputs);
      prober.stop_observing();
      // On another path the outputs may be others, and any of them can spoil the first.
      const std::vector<Operand>& yields = graph_.body.yields;
      for (size_t i = 0; !yields.empty() && i < run.outputs.size(); ++i) {
        prober.probe(yields[yields.size() == run.outputs.size() ? i : 0].value(), run.outputs[i]);
      }
      run_backward(run, leaves, recording_.has_reentrant_checkpoint);
    } catch (const std::exception& error) {
      model_.pass_on_interrupt();
      run.failure = {Failure::Kind::Raised, prober.last_raised, reason_of(error)};
    }
    prober.slots.read_into(run);
    if (trial.observer != nullptr) trial.observer->finish(input_leaves, leaves);
  });
  return run;
}

}  // namespace torchvet
