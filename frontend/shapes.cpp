#include "frontend/shapes.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include <algorithm>
#include <ranges>

#include "frontend/shape_rules.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using Results = std::vector<Inferred>;

constexpr int64_t kLargestTensorOfZeros = int64_t{1} << 28;
/// Operators whose Python result follows from shapes and dtypes.
constexpr std::string_view kQueries =
    "size sym_size shape dim numel sym_numel len dtype layout is_floating_point is_complex "
    "element_size is_same_size is_signed result_type";

void append_key(const Operand& operand, std::string& key) {
  if (const auto* list = operand.as<Operand::List>()) {
    key += '[';
    for (const Operand& element : *list) append_key(element, key);
    key += ']';
  } else if (const Value* value = operand.value()) {
    key += to_text(value->type);
  } else {
    const c10::IValue literal = to_ivalue(operand, [](const Value&) { return c10::IValue(); });
    key += literal.isDouble() ? exact_number(literal.toDouble()) + "f" : c10::str(literal);
  }
  key += ',';
}

/// Sizes that differ between two runs depend on the data.
std::optional<Results> join(const Results& a, const Results& b) {
  const auto join_types = [](const Type& x, const Type& y) {
    Type both = x.join(y);
    for (size_t i = 0; both.shape && i < both.shape->size(); ++i) {
      if ((*both.shape)[i] == kUnknownSize) (*both.shape)[i] = kDataDependentSize;
    }
    return both;
  };
  Results both = a;
  for (const auto& [own, other] : std::views::zip(both, b)) {
    if (own.index() != other.index()) return std::nullopt;
    if (auto* type = std::get_if<Type>(&own)) {
      *type = join_types(*type, std::get<Type>(other));
    } else if (auto* types = std::get_if<std::vector<Type>>(&own)) {
      const auto& others = std::get<std::vector<Type>>(other);
      if (types->size() != others.size()) return std::nullopt;
      std::ranges::transform(*types, others, types->begin(), join_types);
    } else if (own != other) {
      return std::nullopt;
    }
  }
  return both;
}

class Trial {
 public:
  /// `stand_in` takes the place of each size that depends on the data.
  Trial(const TorchOperator& op, const Node& node, int64_t stand_in)
      : op_(op), node_(node), stand_in_(stand_in) {}

  std::optional<Results> run() const {
    std::string meta_error;
    try {
      if (!node_.autocast) return on(at::kMeta, 0);
    } catch (const c10::NotImplementedError&) {  // NOLINT(bugprone-empty-catch): zeros come next
    } catch (const std::exception& error) {
      meta_error = reason_of(error);
    }
    try {
      return on_constant_data();
    } catch (const std::exception& error) {
      const bool about_shapes =
          !meta_error.empty() && !llvm::StringRef(meta_error).contains_insensitive("meta");
      if (about_shapes || reason_of(error) == meta_error) throw ShapeError(reason_of(error));
      return std::nullopt;
    }
  }

 private:
  std::optional<Results> on_constant_data() const {
    bool has_indices = false;
    bool too_large = false;
    node_.for_each_input([&](const Value& input) {
      has_indices |= is_integral(input.type.dtype);
      too_large |= input.type.count() > kLargestTensorOfZeros;
    });
    if (too_large) return std::nullopt;
    Results on_zeros = on(at::kCPU, 0);
    if (!has_indices && !op_.has_dynamic_shape()) return on_zeros;
    Results on_ones;
    try {
      on_ones = on(at::kCPU, 1);
    } catch (const std::exception&) {  // 1 is no valid index.
      on_ones = on_zeros;
    }
    // Constant data does not show how many distinct values there can be.
    if (op_.has_dynamic_shape() && on_zeros == on_ones && !node_.is_any_of("index one_hot")) {
      for (Inferred& result : on_ones) {
        if (auto* type = std::get_if<Type>(&result)) type->shape.reset();
      }
    }
    return join(on_zeros, on_ones);
  }

  Results on(c10::Device device, int fill) const {
    const auto make = [&](const Value& value) -> c10::IValue {
      if (value.type.kind == Type::Kind::Device) return device;
      Shape sizes = value.type.shape.value_or(Shape{});
      std::ranges::replace(sizes, kDataDependentSize, stand_in_);
      const c10::IntArrayRef shape(sizes.data(), sizes.size());
      const auto options = at::dtype(to_torch(value.type.dtype)).device(device);
      return device.is_meta() ? at::empty(shape, options) : at::full(shape, fill, options);
    };
    const ModeGuard mode(false, node_.autocast);
    Stack stack = stack_for(op_, node_.arguments, make, device);
    op_.call(stack);

    Results results;
    for (const c10::IValue& result : stack) {
      const auto literal =
          has_word(kQueries, node_.base_name()) ? literal_of(result) : std::nullopt;
      if (result.isTensorList()) {
        std::vector<Type> types;
        for (const at::Tensor& tensor : result.toTensorVector()) types.push_back(type_of(tensor));
        results.emplace_back(std::move(types));
      } else if (result.isList() && !literal) {
        results.emplace_back(Type{Type::Kind::Container});
      } else if (literal) {
        results.emplace_back(*literal);
      } else {
        results.emplace_back(result.isTensor() ? type_of(result.toTensor())
                                               : type_of(*result.type()));
      }
    }
    return results;
  }

  const TorchOperator& op_;
  const Node& node_;
  int64_t stand_in_;
};

std::optional<Results> for_any_data(const TorchOperator& op, const Node& node) {
  std::optional<Results> all;
  for (const int64_t stand_in : {97, 2, 0}) {
    std::optional<Results> one;
    try {
      one = Trial(op, node, stand_in).run();
    } catch (const ShapeError&) {  // NOLINT(bugprone-empty-catch): the real size may fit
    }
    if (!one && stand_in == 0) break;
    if (one) all = all ? join(*all, *one) : one;
    if (!one || !all) return std::nullopt;
  }
  return all;
}

}  // namespace

std::optional<Results> ShapeInference::infer(const TorchOperator& op, const Node& node) {
  bool known = true;
  bool depends_on_data = false;
  node.for_each_input([&](const Value& input) {
    const Type& type = input.type;
    if (type.kind == Type::Kind::Device) return;
    known &= type.is_tensor() && type.dtype != DType::Unknown && type.shape &&
             !std::ranges::contains(*type.shape, kUnknownSize);
    depends_on_data |= type.shape && std::ranges::contains(*type.shape, kDataDependentSize);
  });
  if (!known) return std::nullopt;
  if (!depends_on_data) {
    if (const auto type = shape_by_rule(node)) return Results{*type};
  }

  std::string key = node.op + "." + node.overload + (node.autocast ? name_of(*node.autocast) : "");
  for (const Argument& argument : node.arguments) append_key(argument.operand, key);
  const auto found = answered_.find(key);
  if (found != answered_.end()) return found->second;
  return answered_[key] = depends_on_data ? for_any_data(op, node) : Trial(op, node, 0).run();
}

}  // namespace torchvet
