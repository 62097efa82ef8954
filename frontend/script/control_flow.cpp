#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>
#include <torch/csrc/jit/ir/ir.h>

#include "frontend/script/lowering.h"

namespace torchvet::script {
namespace {

namespace jit = torch::jit;

constexpr int64_t kMostUnrolledTrips = 1024;
/// Past this many nodes or steps, loops are no longer unrolled.
constexpr size_t kUnrollingNodes = 200'000;
constexpr size_t kUnrollingSteps = 2'000'000;

bool always_raises(const jit::Block& block) {
  return llvm::any_of(block.nodes(), [](const jit::Node* node) {
    return node->kind() == c10::prim::RaiseException;
  });
}

bool is_uninitialised(const IValue& symbol) {
  return is_dynamic(symbol) && value_in(symbol) == nullptr;
}

Type type_of_operand(const Operand& operand, const c10::Type& declared) {
  return operand.value() == nullptr ? type_of(declared) : operand.value()->type;
}

/// A node with blocks joins the current block last, after what lowering them has put there.
void append(Builder& builder, Node& node) {
  node.location = builder.locate();
  builder.block->nodes.push_back(&node);
}

}  // namespace

std::optional<Stack> Lowering::run_in(Block& target, const JitBlock& block,
                                      const Stack& arguments) {
  const llvm::SaveAndRestore<Block*> inside(builder_.block, &target);
  const llvm::SaveAndRestore<bool> grad_mode(builder_.grad_enabled);
  const llvm::SaveAndRestore<std::optional<DType>> autocast(builder_.autocast);
  try {
    return run(block, arguments);
  } catch (const Raised& raised) {
    builder_.emit(op::kRaise, {{std::string(raised.what())}});
    return std::nullopt;
  }
}

void Lowering::note_skipped(const JitBlock& block) {
  for (const JitNode* node : block.nodes()) {
    for (const JitBlock* nested : node->blocks()) note_skipped(*nested);
    const IValue owner = node->inputs().empty() ? IValue() : get(node->input(0));
    if (!owner.isObject()) continue;
    if (node->kind() == c10::prim::CallMethod) on_skipped_read(owner);
    if (node->kind() != c10::prim::GetAttr) continue;
    const IValue attribute = owner.toObjectRef().getAttr(node->s(c10::attr::name));
    set(node->output(), attribute);
    if (attribute.isTensor()) on_skipped_read(attribute);
  }
}

Stack Lowering::lower_if(const JitNode& node, const IValue& condition) {
  if (!is_dynamic(condition)) {
    const size_t taken = condition.toBool() ? 0 : 1;
    if (on_skipped_read) note_skipped(*node.blocks()[1 - taken]);
    return run(*node.blocks()[taken], {});
  }
  // After a check that raises, the other branch is simply what comes next, and stays as known as
  // it was.
  for (const size_t raising : {0, 1}) {
    if (!always_raises(*node.blocks()[raising])) continue;
    Node& check = *builder_.graph().new_node(op::kIf);
    check.arguments = {{.operand = symbols_.operand(condition)}};
    check.blocks.resize(2);
    run_in(check.blocks[raising], *node.blocks()[raising], {});
    append(builder_, check);
    return run(*node.blocks()[1 - raising], {});
  }
  return lower_branches(node, symbols_.operand(condition));
}

Stack Lowering::lower_branches(const JitNode& node, const Operand& condition) {
  Node& branches = *builder_.graph().new_node(op::kIf);
  branches.arguments = {{.operand = condition}};
  branches.blocks.resize(2);
  const Stack never(node.outputs().size(), uninitialised());
  const Stack first = run_in(branches.blocks[0], *node.blocks()[0], {}).value_or(never);
  const Stack second = run_in(branches.blocks[1], *node.blocks()[1], {}).value_or(never);
  Stack merged;
  for (size_t i = 0; i < never.size(); ++i)
    merged.push_back(merge(first[i], second[i], node.output(i)->type(), branches));
  append(builder_, branches);
  return merged;
}

IValue Lowering::merge(const IValue& a, const IValue& b, const c10::TypePtr& type, Node& branches) {
  const IValue& some = is_uninitialised(a) ? b : a;
  const IValue& other = is_uninitialised(b) ? some : b;
  const bool both_set = !is_uninitialised(a) && !is_uninitialised(b);
  const bool is_plain = !some.isList() && literal_of(some);
  if (is_uninitialised(some) || (is_plain && literal_of(some) == literal_of(other)) ||
      (both_set &&
       (is_dynamic(a) ? value_in(a) == value_in(b) : a.isSameIdentity(b) && !is_plain))) {
    return some;
  }
  if (some.isTuple() && other.isTuple() && some.toTupleRef().size() == other.toTupleRef().size()) {
    Stack elements;
    const auto element = [](const IValue& tuple, size_t i) {
      return tuple.isTuple() ? tuple.toTupleRef().elements()[i] : tuple;
    };
    for (size_t i = 0; i < some.toTupleRef().size(); ++i) {
      const bool typed = type->kind() == c10::TypeKind::TupleType;
      elements.push_back(merge(element(a, i), element(b, i),
                               typed ? type->containedType(i) : c10::AnyType::get(), branches));
    }
    return c10::ivalue::Tuple::create(std::move(elements));
  }

  std::optional<Type> result;
  for (const size_t side : {0, 1}) {
    const IValue& symbol = side == 0 ? a : b;
    const llvm::SaveAndRestore<Block*> inside(builder_.block, &branches.blocks[side]);
    const Operand yielded = symbols_.lasting_operand(symbol);
    branches.blocks[side].yields.push_back(yielded);
    if (is_uninitialised(symbol)) continue;
    const Type own = type_of_operand(yielded, *type);
    result = result ? result->join(own) : own;
  }
  return dynamic(builder_.graph().add_result(branches, result.value_or(Type{})));
}

Stack Lowering::lower_loop(const JitNode& node, Stack inputs) {
  // The inputs are (most trips, condition, carried...), and the body gives all but the first.
  int64_t trip = 0;
  const auto ends = [&] {
    return (inputs[1].isBool() && !inputs[1].toBool()) ||
           (inputs[0].isInt() && trip >= inputs[0].toInt());
  };
  const bool is_long =
      inputs[0].isInt() && inputs[0].toInt() > kMostUnrolledTrips && inputs[0].toInt() < INT64_MAX;
  for (; !ends(); ++trip) {
    const bool affordable = trip < kMostUnrolledTrips && steps_ < kUnrollingSteps &&
                            builder_.graph().node_count() < kUnrollingNodes;
    if (is_dynamic(inputs[0]) || is_dynamic(inputs[1]) || is_long || !affordable) {
      return lower_open_loop(node, inputs, trip);
    }
    Stack arguments(inputs.begin() + 1, inputs.end());
    arguments[0] = trip;
    std::ranges::move(run(*node.blocks()[0], arguments), inputs.begin() + 1);
  }
  return {inputs.begin() + 2, inputs.end()};
}

Stack Lowering::lower_open_loop(const JitNode& node, const Stack& inputs, int64_t trips_done) {
  Graph& graph = builder_.graph();
  Node& loop = *graph.new_node(op::kLoop);
  const Type counter = Type::scalar(DType::Int64);
  std::vector<Type> types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool counts = i == 0 && trips_done > 0;
    loop.arguments.push_back({.operand = counts ? Operand{inputs[0].toInt() - trips_done}
                                                : symbols_.lasting_operand(inputs[i])});
    if (i >= 2) types.push_back(type_of_operand(loop.operand(i), *node.output(i - 2)->type()));
  }

  // The body is lowered again until the carried types hold for every trip, and until it has read
  // nothing as known that it goes on to change.
  Block* body = nullptr;
  for (bool settled = false; !settled;) {
    body = &loop_bodies_.emplace_back();
    const size_t start = symbols_.tick();
    const llvm::SaveAndRestore<Block*> inside(builder_.block, body);
    Operand trip{body->parameters.emplace_back(graph.new_value(counter, &loop))};
    if (trips_done > 0) trip = builder_.call("aten.add", "int", {trip, {trips_done}}, {counter})[0];
    Stack arguments{dynamic(trip.value())};
    for (const Type& type : types)
      arguments.push_back(dynamic(body->parameters.emplace_back(graph.new_value(type, &loop))));

    arguments = run_in(*body, *node.blocks()[0], arguments)
                    .value_or(Stack(arguments.size(), uninitialised()));
    for (const IValue& symbol : arguments) body->yields.push_back(symbols_.lasting_operand(symbol));
    settled = !symbols_.has_moved(start);
    for (size_t i = 0; i < types.size(); ++i) {
      if (is_uninitialised(arguments[i + 1])) continue;
      const Type both =
          types[i].join(type_of_operand(body->yields[i + 1], *node.output(i)->type()));
      settled &= both == types[i];
      types[i] = both;
    }
  }
  loop.blocks.push_back(std::move(*body));
  append(builder_, loop);
  Stack results;
  for (const Type& type : types) results.push_back(dynamic(graph.add_result(loop, type)));
  return results;
}

}  // namespace torchvet::script
