#include "runtime/graph_executor.h"

#include <ATen/core/jit_type.h>

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <chrono>
#include <ranges>

#include "bridge/values.h"
#include "ir/text.h"
#include "runtime/backward.h"
#include "runtime/on_device.h"
#include "runtime/slots.h"

namespace torchvet {
namespace {

constexpr size_t kMostTrips = 100'000;
constexpr std::chrono::seconds kLongestLooping{30};

/// Ends a run.
struct Stop : std::exception {
  explicit Stop(Failure failure) : failure(std::move(failure)) {}
  Failure failure;
};

void for_each_tensor(const c10::IValue& value, llvm::function_ref<void(const at::Tensor&)> visit) {
  map_leaves(value, "", [&](const c10::IValue& leaf, const std::string&) {
    if (leaf.isTensor() && leaf.toTensor().defined()) visit(leaf.toTensor());
    return leaf;
  });
}

/// Ends a run whose observer has seen enough.
struct Enough : std::exception {};

class Interpreter {
 public:
  Interpreter(const Graph& graph, Slots slots, Observer* observer, c10::Device device)
      : values_(graph.value_count()),
        last_use_(graph.value_count()),
        slots_(std::move(slots)),
        observer_(observer),
        device_(device) {
    for (const Node* outer : graph.body.nodes) {
      const auto use = [&](const Value& value) { last_use_[value.id] = outer; };
      const auto use_all = [&](const Node& node) {
        node.for_each_input(use);
        for (const Block& block : node.blocks) {
          for (const Operand& yielded : block.yields) yielded.for_each_value(use);
        }
      };
      use_all(*outer);
      for (const Block& block : outer->blocks) walk(block, use_all);
    }
    for (const Operand& output : graph.body.yields) {
      output.for_each_value([&](const Value& value) { last_use_[value.id] = nullptr; });
    }
  }

  c10::IValue& at(const Value& value) { return values_[value.id]; }

  Stack run(const Block& block) {
    for (const Node* node : block.nodes) {
      const bool watched = observer_ != nullptr && observer_->watches(*node);
      if (watched) {
        Stack operands;
        for (const Argument& argument : node->arguments) operands.push_back(read(argument.operand));
        observer_->before(*node, tensors_or_undefined(operands));
      }
      const Stack results = execute(*node);
      if (watched && !observer_->after(*node, tensors_or_undefined(results))) throw Enough();
      if (results.size() < node->results.size()) {
        throw Stop(
            {Failure::Kind::Raised, node->id, "it gives fewer results than the graph expects"});
      }
      for (size_t i = 0; i < node->results.size(); ++i) at(*node->results[i]) = results[i];
      node->for_each_input([&](const Value& input) {
        if (last_use_[input.id] == node) at(input) = c10::IValue();
      });
    }
    Stack yielded;
    for (const Operand& operand : block.yields) yielded.push_back(read(operand));
    return yielded;
  }

 private:
  c10::IValue read(const Operand& operand) {
    return to_ivalue(operand, [&](const Value& value) { return at(value); });
  }

  Stack execute(const Node& node) {
    try {
      return node.op.starts_with("ir.") ? execute_own(node) : call(node);
    } catch (const Stop&) {
      throw;
    } catch (const std::exception& error) {
      throw Stop({Failure::Kind::Raised, node.id, reason_of(error)});
    }
  }

  Stack call(const Node& node) {
    const TorchOperator* op = TorchOperator::find(node.op, node.overload);
    if (op == nullptr)
      throw Stop({Failure::Kind::Unrunnable, node.id, "torchvet does not run " + node.op});
    Stack stack =
        stack_for(*op, node.arguments, [&](const Value& value) { return at(value); }, device_);
    const ModeGuard mode(node.grad_enabled, node.autocast);
    call_on(device_, *op, stack);
    return spread_results(std::move(stack), node);
  }

  Stack execute_own(const Node& node) {
    Stack operands;
    for (const Argument& argument : node.arguments) operands.push_back(read(argument.operand));
    if (node.op == op::kProbe) return run_probe(operands[0], operands[1].toInt());
    if (node.op == op::kProbeGradient)
      return hook(operands[0], operands[1].toInt(), !node.results.empty());
    if (node.op == op::kIf) return run(node.blocks[operands[0].toBool() ? 0 : 1]);
    if (node.op == op::kLoop) return loop(node, operands);
    if (node.op == op::kRaise)
      throw Stop({Failure::Kind::Raised, node.id, operands.at(0).toStringRef()});
    if (node.op == op::kTuple) return {c10::ivalue::Tuple::create(std::move(operands))};
    if (node.op == op::kUnpack) return elements_of(operands[0]);
    if (node.op == op::kIsInstance) {
      const c10::IValue& x = operands[0];
      const std::string tag = x.isList()          ? "list"
                              : x.isTuple()       ? "tuple"
                              : x.isGenericDict() ? "dict"
                              : x.isTensor()      ? "Tensor"
                                                  : x.type()->str();
      return {std::ranges::contains(operands[1].toListRef(), c10::IValue(tag))};
    }
    if (node.op == op::kList) {
      c10::impl::GenericList list(c10::AnyType::get());
      for (c10::IValue& element : operands) list.push_back(std::move(element));
      return {list};
    }
    if (node.op == op::kDict) {
      c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
      for (size_t i = 0; i + 1 < operands.size(); i += 2)
        dict.insert_or_assign(operands[i], operands[i + 1]);
      return {dict};
    }
    return operands;  // A cast or an update is its first operand, and a store has no result.
  }

  Stack loop(const Node& node, const Stack& operands) {
    const Block& body = node.blocks[0];
    Stack state(operands.begin() + 1, operands.end());
    const auto start = std::chrono::steady_clock::now();
    for (int64_t trip = 0; trip < operands[0].toInt() && state[0].toBool(); ++trip) {
      if (++trips_ > kMostTrips || std::chrono::steady_clock::now() - start > kLongestLooping) {
        throw Stop({Failure::Kind::Unrunnable, node.id,
                    format("a loop does not end within {0} trips or {1} s", kMostTrips,
                           kLongestLooping.count())});
      }
      state[0] = trip;
      for (size_t i = 0; i < state.size(); ++i) at(*body.parameters[i]) = state[i];
      state = run(body);
    }
    return {state.begin() + 1, state.end()};
  }

  Stack run_probe(const c10::IValue& value, size_t slot) {
    if (value.isDouble()) {
      const double x = value.toDouble();
      slots_.record(slot, reading_of(scan(&x, 1, Element::Float64), Element::Float64).summary);
    }
    for_each_tensor(value, [&](const at::Tensor& tensor) { slots_.scan(slot, tensor); });
    return {};
  }

  Stack hook(const c10::IValue& value, size_t slot, bool on_alias) {
    return {value.isTensor() ? slots_.tap_gradient(slot, value.toTensor(), on_alias) : value};
  }

  Stack values_;
  std::vector<const Node*> last_use_;  ///< The top-level node after which a value can be freed.
  Slots slots_;
  Observer* observer_;
  c10::Device device_;
  size_t trips_ = 0;
};

/// The module tensors that a run may write to, and so needs copies of. A normalisation layer
/// updates its statistics without saying so.
llvm::DenseSet<const Value*> written_tensors(const Graph& graph) {
  llvm::DenseSet<const Value*> written;
  walk(graph.body, [&](const Node& node) {
    if (node.op == op::kStore) written.insert(node.input(0));
  });
  for (const ModuleTensor& tensor : graph.tensors) {
    if (tensor.kind != ModuleTensor::Kind::Parameter && tensor.value->type.count() < (1 << 20)) {
      written.insert(tensor.value);
    }
  }
  return written;
}

}  // namespace

at::Tensor GraphExecutor::module_tensor(size_t index, const Trial& trial) {
  if (trial.parameters.contains(index)) return trial.parameters.at(index).detach().to(device_);
  const at::Tensor& saved = model_.tensors[index];
  // A trace keeps Python's numbers as such constants, also when it is made on a GPU.
  const bool is_number = has_data(saved) && saved.dim() == 0 &&
                         instrumented_.graph().tensors[index].kind == ModuleTensor::Kind::Constant;
  if (!has_data(saved) || is_number) return saved;
  at::Tensor& moved = on_device_[index];
  if (!moved.defined()) moved = saved.detach().to(device_);
  return moved;
}

Run GraphExecutor::run(const Trial& trial) {
  const Graph& graph = instrumented_.graph();
  const Slots slots(instrumented_.slot_count());
  Interpreter interpreter(graph, slots, trial.observer, device_);
  const std::vector<at::Tensor> input_leaves = leaves_for(trial);
  const auto written = written_tensors(graph);
  std::vector<at::Tensor> leaves(graph.tensors.size());
  Run run{.gradients = std::vector<at::Tensor>(leaves.size())};
  try {
    for (const auto& [input, leaf] : std::views::zip(graph.inputs, input_leaves))
      interpreter.at(*input.value) = device_.is_cpu() ? leaf.clone() : leaf.to(device_);
    for (size_t i = 0; i < graph.tensors.size(); ++i) {
      const ModuleTensor& held = graph.tensors[i];
      at::Tensor tensor = module_tensor(i, trial);
      if (!tensor.defined()) continue;
      tensor = written.contains(held.value) ? tensor.detach().clone() : tensor.detach();
      if (held.requires_grad) leaves[i] = tensor.requires_grad_();
      interpreter.at(*held.value) = tensor;
    }

    const Seeded seeded(device_, trial.seed);
    for (const c10::IValue& output : interpreter.run(graph.body)) {
      for_each_tensor(output, [&](const at::Tensor& tensor) { run.outputs.push_back(tensor); });
    }
    run_backward(run, leaves);
  } catch (const Enough&) {  // NOLINT(bugprone-empty-catch): the run has no outputs
  } catch (const Stop& stop) {
    run.failure = stop.failure;
  } catch (const std::exception& error) {
    run.failure = {Failure::Kind::Raised, std::nullopt, reason_of(error)};
  }
  slots.read_into(run);
  if (trial.observer != nullptr) trial.observer->finish(input_leaves, leaves);
  return run;
}

}  // namespace torchvet
