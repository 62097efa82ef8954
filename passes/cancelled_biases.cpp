#include "passes/cancelled_biases.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>

#include "ir/abstract.h"
#include "ir/op_table.h"

namespace torchvet {
namespace {

constexpr int kFurthestCancellation = 12;

/// A count that overflows is given as the largest integer.
bool has_countable_elements(const Type& type) {
  return type.count() > 0 && type.count() < INT64_MAX;
}

Dims dim_at(size_t index, const Shape& shape) { return Dims{1} << (shape.size() - 1 - index); }

/// The dimensions of `to` along which an index into the `varying` ones of `from` changes, when
/// the elements keep their order.
Dims after_reshape(Dims varying, const Shape& from, const Shape& to) {
  Dims result = 0;
  int64_t stride = 1;
  for (size_t i = from.size(); i-- > 0; stride *= from[i]) {
    if ((varying & dim_at(i, from)) == 0 || from[i] == 1) continue;
    const int64_t end = stride * from[i];
    int64_t own = 1;
    for (size_t j = to.size(); j-- > 0; own *= to[j]) {
      const bool inside = stride % (own * to[j]) == 0;
      if (to[j] > 1 && !inside && own % end != 0) result |= dim_at(j, to);
    }
  }
  return result;
}

/// Follows the shift that a bias adds: it is the same along all but the `varying` dimensions.
class Shifts {
 public:
  explicit Shifts(const Graph& graph) : uses_(graph.value_count()) {
    const auto leaves = [&](const Block& block) {
      for (const Operand& yielded : block.yields) {
        yielded.for_each_value([&](const Value& value) { uses_[value.id].push_back(nullptr); });
      }
    };
    leaves(graph.body);
    walk(graph.body, [&](const Node& node) {
      llvm::for_each(node.blocks, leaves);
      for (unsigned i = 0; i < node.arguments.size(); ++i) {
        if (node.spec != nullptr && node.spec->shape_operands.has(node, i)) continue;
        node.operand(i).for_each_value(
            [&](const Value& value) { uses_[value.id].push_back(&node); });
      }
    });
  }

  std::optional<CancelledBias> cancellation(const ModuleTensor& tensor) const {
    std::optional<CancelledBias> found;
    for (const Node* node : uses_[tensor.value->id]) {
      if (node == nullptr || node->operand("bias").value() != tensor.value ||
          node->results.size() != 1)
        return std::nullopt;
      const Type& result = node->results[0]->type;
      const bool convolves = node->base_name().contains("conv");
      if (!result.shape || result.count() <= 0 || (!convolves && !node->is_any_of("linear")))
        return std::nullopt;
      const Value* weight = node->input(1);
      if (weight == nullptr) return std::nullopt;
      const size_t spatial =
          convolves ? std::max<size_t>(weight->type.shape.value_or(Shape()).size(), 2) - 2 : 0;
      const Node* last = cancelled_by(*node->results[0],
                                      tensor.value->type.count() == 1 ? 0 : kLastDim << spatial, 0);
      if (last == nullptr) return std::nullopt;
      found = {&tensor, node, last};
    }
    return found;
  }

 private:
  /// A node that cancels the shift, if every use of the value comes to one.
  const Node* cancelled_by(const Value& value, Dims varying, int depth) const {
    const Node* last = nullptr;
    if (depth == kFurthestCancellation || !has_countable_elements(value.type)) return nullptr;
    for (const Node* node : uses_[value.id]) {
      if (node == nullptr || node->results.empty()) return nullptr;
      if (cancels(*node, value, varying)) {
        last = node;
        continue;
      }
      const std::optional<Dims> next = passes_on(*node, value, varying);
      last = next ? cancelled_by(*node->results[0], *next, depth + 1) : nullptr;
      if (last == nullptr) return nullptr;
    }
    return last;
  }

  static bool cancels(const Node& node, const Value& value, Dims varying) {
    const Shape& shape = *value.type.shape;
    if (node.is_any_of("scaled_dot_product_attention")) {
      return node.input(1) == &value && node.input(0) != &value && node.input(2) != &value &&
             (varying & Dims{2}) == 0;
    }
    if (node.input(0) != &value) return false;
    if (node.is_any_of("softmax _softmax log_softmax _log_softmax")) {
      const Dims dims = dims_of(node.operand(1), value.type);
      return dims != 0 && (varying & dims) == 0 && count_along(dims, value.type) > 1;
    }
    const bool from_batch =
        node.operand("training").number() == 1 || node.operand("use_input_stats").number() == 1;
    return from_batch && node.base_name().contains("_norm") && shape.size() > 1 &&
           (varying & ~dim_at(1, shape)) == 0;
  }

  static std::optional<Dims> passes_on(const Node& node, const Value& value, Dims varying) {
    const Shape& from = *value.type.shape;
    const Type& to = node.results[0]->type;
    if (node.results.size() != 1 || !has_countable_elements(to)) return std::nullopt;
    const bool is_first = node.input(0) == &value;
    if (is_first &&
        node.is_any_of("view reshape flatten unflatten squeeze unsqueeze _unsafe_view")) {
      return after_reshape(varying, from, *to.shape);
    }
    if (is_first && node.is_any_of("transpose")) {
      const Dims pair = dims_of(node.operand(1), value.type) | dims_of(node.operand(2), value.type);
      return std::popcount(varying & pair) == 1 ? varying ^ pair : varying;
    }
    if (const auto* order = node.operand(1).as<Operand::List>();
        order != nullptr && order->size() == from.size() && node.is_any_of("permute")) {
      Dims moved = 0;
      for (size_t i = 0; i < order->size(); ++i) {
        if ((dims_of((*order)[i], value.type) & varying) != 0) moved |= dim_at(i, from);
      }
      return moved;
    }
    // Keys that are all shifted alike shift each query's scores alike.
    if (node.is_any_of("matmul bmm") && !is_first && from.size() > 1 && (varying & kLastDim) == 0)
      return ~kLastDim;
    const Value* other = node.input(is_first ? 1 : 0);
    const bool scales = node.is_any_of(is_first ? "mul div" : "mul") &&
                        (other == nullptr || other->type.count() == 1);
    if (scales || node.is_any_of("add sub") ||
        (is_first && node.is_any_of("contiguous clone to type_as")))
      return varying;
    return std::nullopt;
  }

  std::vector<llvm::SmallVector<const Node*, 2>> uses_;  ///< Null where the value leaves a block.
};

}  // namespace

std::vector<CancelledBias> find_cancelled_biases(const Graph& graph) {
  const Shifts shifts(graph);
  std::vector<CancelledBias> found;
  for (const ModuleTensor& tensor : graph.tensors) {
    if (!tensor.is_trainable()) continue;
    if (const auto bias = shifts.cancellation(tensor)) found.push_back(*bias);
  }
  return found;
}

}  // namespace torchvet
