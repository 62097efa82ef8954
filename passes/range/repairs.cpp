#include "passes/range/repairs.h"

#include "ir/op_table.h"
#include "ir/text.h"
#include "passes/range/explain.h"
#include "passes/range/stable_forms.h"

namespace torchvet {
namespace {

/// Keeps an operand in [low, high], or with `gap` away from zero on both sides.
struct Clamp {
  double low = -kInf;
  double high = kInf;
  double gap = 0;

  Range applied_to(const Range& x, DType dtype) const {
    if (gap > 0) {
      const Range outside = Range::between(gap, kInf);
      return x.meet(outside.join(outside.negated())).join(Range::point(gap)).rounded(dtype);
    }
    Range kept = x.meet(Range::between(low, high));
    if (x.low() < low || (x.minus_inf && low > -kInf)) kept |= Range::point(low);
    if (x.high() > high || (x.plus_inf && high < kInf)) kept |= Range::point(high);
    return kept.rounded(dtype);
  }

  std::string spelled() const {
    if (gap > 0) return format("torch.where(x.abs() < {0}, {0}, x)", exact_number(gap));
    if (low == -kInf) return "x.clamp(max=" + exact_number(high) + ")";
    if (high == kInf) return "x.clamp(min=" + exact_number(low) + ")";
    return format("x.clamp({0}, {1})", exact_number(low), exact_number(high));
  }
};

/// From the one that changes least.
std::vector<Clamp> clamps_for(const Range& x, DType dtype) {
  if (is_integral(dtype)) return {{.low = 1}};
  std::vector<Clamp> clamps;
  for (const double limit : {1e4, 30.0, 10.0}) {
    clamps.insert(clamps.end(), {{.low = -limit}, {.high = limit}, {-limit, limit}});
  }
  for (const double margin : {1e-6, 1e-4, 1e-2}) {
    if (x.low() < 0) clamps.push_back({.gap = margin});
    clamps.insert(clamps.end(), {{.low = margin - 1},
                                 {.low = margin},
                                 {0, 1},
                                 {.high = 1 - margin},
                                 {margin - 1, 1 - margin},
                                 {margin, 1 - margin},
                                 {.low = 1 + margin},
                                 {margin, 30}});
  }
  return clamps;
}

void insert(const Clamp& clamp, unsigned index, Editor& editor, Node& node) {
  Operand& operand = node.arguments[index].operand;
  const Type type = operand.value()->type;
  const auto emit = [&](std::string_view op, std::vector<Operand> operands, const Type& result) {
    return editor.result_of(editor.before(node, op, std::move(operands)), result);
  };
  if (clamp.gap > 0) {
    const Operand size = emit("aten.abs", {operand}, type);
    const Operand small =
        emit("aten.lt", {size, {clamp.gap}}, Type::tensor(DType::Bool, type.shape));
    operand = emit("aten.where", {small, {clamp.gap}, operand}, type);
  } else {
    const auto bound = [](double x) { return std::isinf(x) ? Operand{} : Operand{x}; };
    operand = emit("aten.clamp", {operand, bound(clamp.low), bound(clamp.high)}, type);
  }
}

std::optional<Repair> clamp_operand(const Fault& fault, const Facts& facts,
                                    uint64_t differentiated) {
  const Node& node = *fault.node;
  const bool inherited = fault.hazard.kind == Hazard::Kind::Inherited;
  Operands operands = facts.operands_of(node);
  llvm::SmallVector<unsigned, 4> order{fault.hazard.operand};
  for (unsigned i = 0; i < operands.size(); ++i) {
    operands[i].range.nan = false;
    if (!inherited) operands[i].range = operands[i].range.finite_part();
    if (i != fault.hazard.operand) order.push_back(i);
  }
  for (const unsigned index : order) {
    if (node.input(index) == nullptr || !node.input(index)->type.is_numeric()) continue;
    const Abstract original = operands[index];
    const DType dtype = node.input(index)->type.dtype;
    for (const Clamp& clamp : clamps_for(original.range, dtype)) {
      operands[index] = {.range = clamp.applied_to(original.range, dtype)};
      const Outcome outcome = evaluate(node, operands, differentiated);
      if (!outcome.hazards.empty() || !outcome.gradient_hazards.empty()) continue;
      const std::string& name = node.arguments[index].name;
      std::string role = index == 0 || name.empty() ? "operand" : "`" + name + "`";
      if (index == 1 && node.spec->form == Form::Elementwise) role = "second operand";
      if (index == 1 && display_name(node) == "division") role = "divisor";
      return Repair{
          format("replace the {0} x of the {1} by {2}", role, display_name(node), clamp.spelled()),
          [=](Editor& editor, Node& own) { insert(clamp, index, editor, own); }};
    }
    operands[index] = original;
  }
  return std::nullopt;
}

Repair clamp_result(const Node& node) {
  const double largest = limits(node.results[0]->type.dtype).highest;
  return {format("compute the {0} in float32, or keep its result to .clamp(-{1}, {1})",
                 display_name(node), short_number(largest)),
          [largest](Editor& editor, Node& own) {
            editor.wrap_result(own, editor.after(own, "aten.clamp", {{}, {-largest}, {largest}}));
          }};
}

Repair set_argument(const char* name, const Operand& value, const std::string& spelled) {
  return {format("pass {0}={1}", name, spelled), [=](Editor&, Node& own) {
            own.arguments[own.index_of(name).value_or(0)].operand = value;
          }};
}

Repair guarded_mean() {
  return {"divide the sum by a count that is at least 1: x.sum() / max(x.numel(), 1)",
          [](Editor& editor, Node& own) {
            const Type count = Type::scalar(DType::Int64);
            Node& sum = editor.before(own, "aten.sum", {});
            sum.arguments = own.arguments;
            const Operand total = editor.result_of(sum, own.results[0]->type);
            const Operand size =
                editor.result_of(editor.before(own, "aten.numel", {own.operand(0)}), count);
            const Operand least =
                editor.result_of(editor.before(own, "prim.max", {size, {int64_t{1}}}), count);
            Editor::turn_into(own, "aten.div", {total, least});
          }};
}

/// Adds enough of the identity to outweigh rounding.
Repair ridge(const Node& node, unsigned index, const Facts& facts) {
  const Type type = node.input(index)->type;
  const double n = static_cast<double>(std::max<int64_t>(type.size(-1), 1));
  const double needed =
      8 * n * n * epsilon(type.dtype) * (1 + facts.range(node.operand(index)).magnitude());
  const double jitter = std::clamp(std::pow(10, std::ceil(std::log10(needed))), 1e-6, 1e-1);
  return {format("add {0} * torch.eye(n) to the matrix", short_number(jitter)),
          [=](Editor& editor, Node& own) {
            const auto emit = [&](std::string_view op, std::vector<Operand> operands) {
              return editor.result_of(editor.before(own, op, std::move(operands)), type);
            };
            const Operand scaled =
                emit("aten.mul", {emit("aten.eye", {{type.size(-1)}}), {jitter}});
            own.arguments[index].operand = emit("aten.add", {own.operand(index), scaled});
          }};
}

Repair repair_undefined(const Fault& fault, const Facts& facts) {
  const Node& node = *fault.node;
  const std::string_view cause = fault.hazard.cause;
  const auto mentions = [&](const char* word) { return cause.contains(word); };
  if (node.index_of("zero_infinity")) return set_argument("zero_infinity", {true}, "True");
  if (mentions("eps") && node.index_of("eps")) return set_argument("eps", {1e-4}, "1e-4");
  if (node.index_of("correction")) return set_argument("correction", {int64_t{0}}, "0");
  if (node.index_of("unbiased")) return set_argument("unbiased", {false}, "False");
  if (node.is_any_of("mean")) return guarded_mean();
  if (mentions("repeated")) {
    return {
        "detach its operand, or use a factorisation with a stable gradient, such as "
        "torch.linalg.cholesky"};
  }
  if (mentions("matrix") && node.input(fault.hazard.operand) != nullptr) {
    return ridge(node, fault.hazard.operand, facts);
  }
  if (node.index_of("reduction"))
    return {"pass reduction=\"sum\" and divide by a count that is at least 1"};
  return {"skip the operation in that case"};
}

}  // namespace

Repair repair_for(const Fault& fault, const Graph& graph, const Facts& facts,
                  const GradientFlow& gradients) {
  const Node& node = *fault.node;
  if (auto builtin = stable_form(node, graph, facts)) return *builtin;
  if (fault.hazard.kind == Hazard::Kind::Undefined) return repair_undefined(fault, facts);
  const bool outgrows_dtype = fault.hazard.kind == Hazard::Kind::Overflow && !node.spec->is_risky;
  if (outgrows_dtype) return clamp_result(node);
  if (auto clamp = clamp_operand(fault, facts, gradients.differentiated_arguments(node)))
    return *clamp;
  if (node.index_of("eps")) return set_argument("eps", {1e-4}, "1e-4");
  return {"keep its operands away from those values"};
}

}  // namespace torchvet
