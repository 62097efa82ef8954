#include "frontend/shape_rules.h"

namespace torchvet {
namespace {

/// An argument such as `stride`, which has one number for all dimensions or one for each.
std::optional<int64_t> setting(const Node& node, const char* name, size_t dim) {
  const auto* list = node.operand(name).as<Operand::List>();
  if (list == nullptr || list->empty() || (list->size() > 1 && dim >= list->size()))
    return std::nullopt;
  const auto* number = (*list)[list->size() == 1 ? 0 : dim].as<int64_t>();
  return number == nullptr ? std::nullopt : std::optional(*number);
}

std::optional<Type> convolution(const Node& node, Shape input, const Shape& weight, DType dtype) {
  const auto* groups = node.operand("groups").as<int64_t>();
  if (node.operand("transposed").number() == 1 || groups == nullptr || input.size() < 3 ||
      input.size() != weight.size() || input[1] != weight[1] * *groups) {
    return std::nullopt;
  }
  input[1] = weight[0];
  for (size_t dim = 2; dim < input.size(); ++dim) {
    const auto stride = setting(node, "stride", dim - 2);
    const auto padding = setting(node, "padding", dim - 2);
    const auto dilation = setting(node, "dilation", dim - 2);
    if (!stride || !padding || !dilation || *stride < 1) return std::nullopt;
    const int64_t room = input[dim] + 2 * *padding - *dilation * (weight[dim] - 1) - 1;
    if (room < 0) return std::nullopt;
    input[dim] = room / *stride + 1;
  }
  return Type::tensor(dtype, input);
}

}  // namespace

std::optional<Type> shape_by_rule(const Node& node) {
  if (node.autocast || node.input(0) == nullptr) return std::nullopt;
  const Type& x = node.input(0)->type;
  const Type& y = node.input(1) == nullptr ? x : node.input(1)->type;
  if (!x.shape || !y.shape || is_integral(x.dtype)) return std::nullopt;

  if (node.is_any_of("relu dropout hardtanh hardswish")) return x;
  if (node.is_any_of("batch_norm layer_norm group_norm")) {
    const Value* weight = node.operand("weight").value();
    const int64_t features = x.size(node.is_any_of("layer_norm") ? -1 : 1);
    return weight == nullptr || weight->type.count() == features ? std::optional(x) : std::nullopt;
  }
  if (node.is_any_of("embedding") && x.shape->size() == 2 && is_integral(y.dtype)) {
    Shape shape = *y.shape;
    shape.push_back(x.size(1));
    return Type::tensor(x.dtype, shape);
  }
  if (node.is_any_of("conv1d conv2d conv3d convolution _convolution") && x.dtype == y.dtype) {
    return convolution(node, *x.shape, *y.shape, x.dtype);
  }
  if (node.is_any_of("scaled_dot_product_attention") && node.input(2) != nullptr &&
      x.shape->size() == 4 && x.size(0) == y.size(0) && x.size(1) >= y.size(1) &&
      x.size(3) == y.size(3)) {
    return Type::tensor(x.dtype,
                        Shape{x.size(0), x.size(1), x.size(2), node.input(2)->type.size(-1)});
  }
  return std::nullopt;
}

}  // namespace torchvet
