#include "passes/range/explain.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr size_t kMostSteps = 3;

std::string spell_result(const Range& yields) {
  if (yields.nan) return yields.has_inf() ? "NaN or infinity" : "NaN";
  return yields.plus_inf ? "inf" : "-inf";
}

/// Which operand is meant, where it is not the first.
std::string role_of(const Fault& fault) {
  const Node& node = *fault.node;
  const unsigned index = fault.hazard.operand;
  if (index == 0 || node.is_any_of("mul add sub")) return "";
  if (node.is_any_of("div divide true_divide floor_divide remainder fmod"))
    return " as its divisor";
  if (node.is_any_of("pow")) return " as its exponent";
  const std::string& name = node.arguments[index].name;
  return name.empty() ? "" : " as `" + name + "`";
}

DType operand_dtype(const Fault& fault) {
  const Value* operand = fault.node->input(fault.hazard.operand);
  return operand == nullptr ? DType::Float64 : operand->type.dtype;
}

std::string spell_region(const Fault& fault) {
  const Range& region = fault.hazard.region;
  if (fault.hazard.kind == Hazard::Kind::Inherited) {
    return describe(Range{.minus_inf = region.minus_inf, .plus_inf = region.plus_inf},
                    DType::Float64);
  }
  const std::string values = describe(region, operand_dtype(fault));
  return region.is_point() ? values : "values in " + values;
}

std::string name_of_source(const Value& value, const Graph& graph) {
  for (const Input& input : graph.inputs) {
    if (input.value == &value) return "input `" + input.name + "`";
  }
  for (const ModuleTensor& tensor : graph.tensors) {
    if (tensor.value == &value && !tensor.names.empty()) {
      return std::string(name_of(tensor.kind)) + " `" + tensor.names[0] + "`";
    }
  }
  return "a constant";
}

}  // namespace

std::string display_name(const Node& node) {
  if (node.is_any_of("div divide true_divide")) return "division";
  if (node.is_any_of("mul multiply")) return "multiplication";
  if (node.op == op::kCustom) return "a custom autograd.Function";
  if (node.is_any_of("add")) return "addition";
  if (node.is_any_of("sub subtract rsub")) return "subtraction";
  if (node.is_any_of("to _to_copy type_as")) return "conversion";
  return node.op.starts_with("aten.") ? std::string(node.base_name()) : node.op;
}

std::string describe(const Fault& fault) {
  const Node& node = *fault.node;
  const Hazard& hazard = fault.hazard;
  const std::string name = display_name(node);
  const std::string event = hazard.cause.empty() ? "receive " + spell_region(fault) + role_of(fault)
                                                 : std::string(hazard.cause);
  if (fault.born_in_backward) {
    return format("{0} can {1}, where its gradient is not finite", name,
                  llvm::StringRef(event).rtrim(','));
  }
  if (hazard.raises()) return format("{0} can {1} and raise an error", name, event);
  std::string text = format("{0} can {1} and return {2}", name, event, spell_result(hazard.yields));
  if (hazard.kind == Hazard::Kind::Overflow) {
    const DType dtype = node.results[0]->type.dtype;
    text = format("{0} can overflow {1}", name,
                  name_of(dtype == DType::Unknown ? DType::Float32 : dtype));
  }
  return fault.effect == Fault::Effect::Gradient
             ? text + ", which forward hides but backward does not"
             : text;
}

const Operand& blamed_operand(const Fault& fault, const Facts& facts) {
  if (fault.hazard.kind == Hazard::Kind::Inherited) {
    for (const Argument& argument : fault.node->arguments) {
      if (facts.of(argument.operand).deliberate_inf) return argument.operand;
    }
  }
  return fault.node->operand(fault.hazard.operand);
}

const Value* main_input(const Node& node, const Facts& facts) {
  const Value* best = nullptr;
  const auto weight = [&](const Value& value) {
    const Range& range = facts[value].range;
    return std::tuple(range.has_inf(), !range.is_point(), !is_integral(value.type.dtype));
  };
  for (unsigned i = 0; i < node.arguments.size(); ++i) {
    if (node.spec != nullptr && node.spec->shape_operands.has(node, i)) continue;
    node.operand(i).for_each_value([&](const Value& input) {
      if (best == nullptr || weight(input) > weight(*best)) best = &input;
    });
  }
  return best;
}

const Value* value_before(const Value& value, const Facts& facts) {
  if (value.producer == nullptr) return nullptr;
  if (value.producer->blocks.empty()) return main_input(*value.producer, facts);
  const auto merged = merged_operands(value);
  return merged.empty() ? nullptr : merged[0]->value();
}

Chain chain_to(const Value* value, const Graph& graph, const Facts& facts) {
  Chain chain;
  const auto range_of = [&](const Value& value) {
    return describe(facts[value].range, value.type.dtype);
  };
  const Frame* last = nullptr;
  while (value != nullptr && value->producer != nullptr) {
    const Node& node = *value->producer;
    const Frame* frame = node.location.user_frame();
    const bool same_line = frame == nullptr || (last != nullptr && last->line == frame->line &&
                                                last->file == frame->file);
    if (!same_line && node.blocks.empty() && !node.op.starts_with("ir.") &&
        chain.steps.size() < kMostSteps) {
      chain.steps.push_back({node.location, display_name(node) + " gives " + range_of(*value)});
      last = frame;
    }
    value = value_before(*value, facts);
  }
  if (value != nullptr) chain.source = name_of_source(*value, graph) + " in " + range_of(*value);
  std::ranges::reverse(chain.steps);
  return chain;
}

}  // namespace torchvet
