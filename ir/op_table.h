#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/call.h"

namespace torchvet {

enum class Form : uint8_t {
  Mixing,       ///< A result element may depend on any operand element.
  Elementwise,  ///< It depends on the elements at its own position, after broadcasting.
  Movement,     ///< It is a copy of some operand element, or a filler.
};

enum class Gradient : uint8_t {
  Passes,  ///< From every float result to every float operand.
  Zero,    ///< Autograd records the operator, but its derivative is 0: `floor`, `sign`.
  Cut,     ///< Autograd does not record it: `detach`, `argmax`, comparisons.
};

/// Some arguments of an operator.
class ArgSet {
 public:
  ArgSet() = default;
  ArgSet(std::initializer_list<Arg> args) : args_(args) {}
  bool has(const Node& node, unsigned index) const;

 private:
  std::vector<Arg> args_;
};

using Transfer = std::function<void(Call&)>;

/// Everything that the analyses know about an operator. In-place and `out=` forms share the entry.
struct OpSpec {
  /// `names` is a space-separated list of operators that behave alike. A name is in `aten` unless
  /// it says otherwise (`prim::data`), and may pick one overload (`max.other`).
  OpSpec(std::string_view names, Transfer transfer) : names(names), transfer(std::move(transfer)) {}

  OpSpec&& elementwise() && { return set(form, Form::Elementwise).exact(); }
  OpSpec&& movement() && { return set(form, Form::Movement).exact(); }
  OpSpec&& exact() && { return set(sees_non_finite, true); }
  OpSpec&& risky() && { return set(is_risky, true); }
  OpSpec&& random() && { return set(is_random, true); }
  OpSpec&& magnitude() && { return set(is_magnitude, true); }
  OpSpec&& layer() && { return set(is_layer, true); }
  OpSpec&& no_gradient() && { return set(gradient, Gradient::Cut); }
  OpSpec&& zero_gradient() && { return set(gradient, Gradient::Zero); }
  OpSpec&& selects(Range (*where)(const Call&)) && { return set(passes_gradient_at, where); }
  OpSpec&& shape_only(ArgSet args) && { return set(shape_operands, std::move(args)); }
  OpSpec&& mask(ArgSet args) && { return set(mask_operands, std::move(args)); }
  OpSpec&& on_host(ArgSet args) && { return set(host_operands, std::move(args)); }
  OpSpec&& moves_to(Arg arg) && { return set(device_operand, std::optional(arg)); }

  std::string_view names;
  /// The results' ranges, and the hazards forward and backward.
  Transfer transfer;
  Form form = Form::Mixing;
  Gradient gradient = Gradient::Passes;
  /// `transfer` handles NaN and infinities itself. Otherwise it sees the finite values alone, and
  /// anything else in an operand may spoil every result and gradient.
  bool sees_non_finite = false;
  /// Some finite operands make it fail, so the report counts it as proved safe or not.
  bool is_risky = false;
  bool is_random = false;
  /// Its result is not negative, even for complex operands.
  bool is_magnitude = false;
  /// It applies weights, so its result is wide whatever its input was.
  bool is_layer = false;
  /// Set if backward picks the incoming gradient instead of multiplying it, and so drops a NaN: the
  /// results at which it does pass.
  Range (*passes_gradient_at)(const Call&) = nullptr;
  ArgSet shape_operands;  ///< Read for their shape, dtype or device, not their elements.
  ArgSet mask_operands;   ///< May hold -inf without harm.
  ArgSet host_operands;   ///< May stay on the CPU when the others do not.
  std::optional<Arg> device_operand;  ///< The result is copied to this tensor's device.

 private:
  template <typename T>
  OpSpec&& set(T& field, T value) {
    field = std::move(value);
    return std::move(*this);
  }
};

using OpFamily = std::vector<OpSpec>;

/// The entry for an operator such as "aten.add_", or null.
const OpSpec* find_op(std::string_view op, std::string_view overload);

/// The ATen operators that have an entry, in order and without overloads.
std::vector<std::string> modelled_operators();

/// Every name in the table, in order: "aten.max", "aten.max.other", "prim.data".
std::vector<std::string> table_names();

}  // namespace torchvet
