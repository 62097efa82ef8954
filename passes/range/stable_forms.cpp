#include "passes/range/stable_forms.h"

namespace torchvet {
namespace {

/// Has the copy's `last` node compute `op` of the original's `x`, or of minus it, with the further
/// arguments of `settings`.
Repair replace(std::string advice, const Node& last, std::string_view op, const Value& x,
               const Node* settings = nullptr, bool negate = false) {
  return {std::move(advice), [=, &last, &x](Editor& editor, Node&) {
            Node& own = editor.own(last);
            Operand operand{&editor.own(x)};
            if (negate)
              operand = editor.result_of(editor.before(own, "aten.neg", {operand}), x.type);
            const auto arguments = editor.own(settings == nullptr ? last : *settings).arguments;
            Editor::turn_into(own, op, {operand});
            if (settings != nullptr) own.arguments.append(arguments.begin() + 1, arguments.end());
          }};
}

bool is_one(const Operand& operand, const Facts& facts) {
  return facts.range(operand) == Range::point(1);
}

/// The `p` of `1 - p`.
const Operand* complemented(const Operand& operand, const Facts& facts) {
  const Node* difference = made_by(operand, "sub rsub");
  if (difference == nullptr || !is_unscaled(*difference)) return nullptr;
  const size_t one = difference->is_any_of("rsub") ? 1 : 0;
  return is_one(difference->operand(one), facts) ? &difference->operand(1 - one) : nullptr;
}

/// For an expression that ends in `last`. Sets `exponential` to its `exp`, if it has one.
std::optional<Repair> ending_in(const Node& last, const Facts& facts, const Node*& exponential) {
  const Operand& x = last.operand(0);
  const auto finds_exp = [&](const Operand& operand) {
    exponential = made_by(operand, "exp");
    return exponential != nullptr && exponential->input(0) != nullptr;
  };
  const auto softplus = [&] {
    return replace("use F.softplus(x) for log(1 + exp(x))", last, "aten.softplus",
                   *exponential->input(0));
  };
  if (last.is_any_of("log1p") && finds_exp(x)) return softplus();
  if (last.is_any_of("sqrt") ||
      (last.is_any_of("pow") && facts.range(last.operand(1)) == Range::point(0.5))) {
    const Node* sum = made_by(x, "sum");
    const Operand* root = sum == nullptr ? nullptr : root_of_square(sum->operand(0), facts);
    if (root == nullptr || root->value() == nullptr) return std::nullopt;
    return replace("use torch.linalg.vector_norm(x), whose gradient at 0 is 0", last,
                   "aten.linalg_vector_norm", *root->value(), sum);
  }
  if (last.is_any_of("div")) {
    const Node* sum = made_by(last.operand(1), "sum");
    if (sum == nullptr || !same_value(sum->operand(0), x) || !finds_exp(x)) return std::nullopt;
    return replace("use torch.softmax(x, dim) for exp(x) / exp(x).sum(dim)", last, "aten.softmax",
                   *exponential->input(0), sum);
  }
  if (!last.is_any_of("log")) return std::nullopt;

  if (const Node* softmax = made_by(x, "softmax _softmax")) {
    return replace("use torch.log_softmax(x, dim) for log(softmax(x, dim))", last,
                   "aten.log_softmax", *softmax->input(0), softmax);
  }
  const Operand* complement = complemented(x, facts);
  if (const Node* sigmoid = made_by(complement == nullptr ? x : *complement, "sigmoid")) {
    return replace(
        "use F.logsigmoid(x) for log(sigmoid(x)) and F.logsigmoid(-x) for "
        "log(1 - sigmoid(x)), or F.binary_cross_entropy_with_logits for the whole loss",
        last, "aten.log_sigmoid", *sigmoid->input(0), nullptr, complement != nullptr);
  }
  if (const Node* sum = made_by(x, "sum"); sum != nullptr && finds_exp(sum->operand(0))) {
    return replace("use torch.logsumexp(x, dim) for log(exp(x).sum(dim))", last, "aten.logsumexp",
                   *exponential->input(0), sum);
  }
  const Node* add = made_by(x, "add");
  for (size_t one = 0; add != nullptr && is_unscaled(*add) && one < 2; ++one) {
    if (is_one(add->operand(one), facts) && finds_exp(add->operand(1 - one))) return softplus();
  }
  return std::nullopt;
}

}  // namespace

std::optional<Repair> stable_form(const Node& node, const Graph& graph, const Facts& facts) {
  const Node* exponential = nullptr;
  if (!node.is_any_of("exp")) return ending_in(node, facts, exponential);
  // Such an expression ends within a few nodes of its exponential.
  for (unsigned id = node.id + 1; id < std::min<size_t>(node.id + 8, graph.node_count()); ++id) {
    auto repair = ending_in(graph.node(id), facts, exponential);
    if (repair && exponential == &node) return repair;
  }
  return std::nullopt;
}

}  // namespace torchvet
