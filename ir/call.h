#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <string_view>

#include "ir/abstract.h"
#include "ir/graph.h"

namespace torchvet {

/// A way in which one operator can fail.
struct Hazard {
  enum class Kind : uint8_t {
    Domain,     ///< An operand leaves the domain, or hits a pole.
    Overflow,   ///< The true result is too large for the dtype.
    Undefined,  ///< No clamp helps: an empty mean, repeated singular values.
    Inherited,  ///< An operand is not finite already, and this makes it worse: `0 * inf`.
  };
  /// Some hazards are in healthy models too, and make a note at most.
  enum class Excuse : uint8_t { None, Always, UnlessDeclared };

  Kind kind = Kind::Domain;
  unsigned operand = 0;    ///< The one to blame; in backward, the one whose gradient is hit.
  Range region;            ///< Its values at which that happens.
  Range yields;            ///< The non-finite results. Empty if the operator raises.
  std::string_view cause;  ///< Completes "`op` can ..."; by default "receive" and the region.
  Excuse excuse = Excuse::None;

  bool raises() const { return yields.empty(); }
};

/// An argument by its position, or by its name in the operator's schema.
struct Arg {
  Arg(int position) : position(position) {}       // NOLINT(google-explicit-constructor)
  Arg(unsigned position) : position(position) {}  // NOLINT(google-explicit-constructor)
  Arg(const char* name) : name(name) {}           // NOLINT(google-explicit-constructor)

  unsigned position = 0;
  const char* name = nullptr;
};

/// What an operator can do with operands in some ranges.
struct Outcome {
  llvm::SmallVector<Abstract, 1> results;
  llvm::SmallVector<Hazard, 0> hazards;
  llvm::SmallVector<Hazard, 0> gradient_hazards;

  /// Makes this cover another case as well.
  void include(const Outcome& other);
};

/// One abstract application of an operator: its table entry reads the operands here and states
/// the outcome.
class Call {
 public:
  /// `operands` has an entry for each argument. Bit i of `needs_gradient` is set if backward
  /// computes a gradient for argument i.
  Call(const Node& node, llvm::ArrayRef<Abstract> operands, uint64_t needs_gradient);

  const Node& node() const { return node_; }
  /// The argument's position, or one past the last if the node has no such argument.
  unsigned index(Arg arg) const;
  const Operand& operand(Arg arg) const { return node_.operand(index(arg)); }
  bool has(Arg arg) const { return !operand(arg).is_none(); }
  /// Empty for None.
  const Abstract& abstract(Arg arg) const;
  const Range& in(Arg arg) const { return abstract(arg).range; }
  Range in_or(Arg arg, double absent) const { return has(arg) ? in(arg) : Range::point(absent); }
  /// Whether a flag can be true, or can be false.
  bool may_be_on(Arg arg) const { return !in(arg).without_zero().empty(); }
  bool may_be_off(Arg arg) const { return !has(arg) || in(arg).zero; }
  std::string_view text(Arg arg) const;
  /// Unknown for anything but a single value.
  const Type& type(Arg arg) const;
  /// The dimensions of the first operand that this argument names.
  Dims dims(Arg arg = "dim") const { return dims_of(operand(arg), type(0)); }
  bool needs_gradient(Arg arg) const;

  size_t result_count() const { return outcome_.results.size(); }
  DType dtype(size_t result = 0) const;
  /// Whether sums and products are assumed not to overflow in the result's dtype.
  bool saturates(size_t result = 0) const { return limits(dtype(result)).highest > 1e18; }

  /// States a result as real numbers. It is rounded to its dtype here, and an overflow saturates
  /// or becomes a hazard. A result that is not given is any finite number, or any index.
  Abstract& give(const Range& range, size_t result = 0);
  void give_all(const Range& range);
  Abstract& result(size_t index = 0);
  /// Also adds what the hazard yields to the float results.
  void hazard(const Hazard& hazard);
  /// Ignored unless the operand needs a gradient.
  void gradient_hazard(const Hazard& hazard);
  /// Raises if the argument can be outside `allowed`.
  void require(Arg arg, const Range& allowed);
  /// Every gradient is non-finite because an operand is.
  void inherit_in_backward(Hazard::Excuse excuse = Hazard::Excuse::None);

  Outcome finish() &&;

 private:
  const Node& node_;
  llvm::ArrayRef<Abstract> operands_;
  uint64_t needs_gradient_;
  Outcome outcome_;
  Range born_;
  Abstract unused_result_;
};

/// Applies the node's table entry. Without one, results are any finite value, and opaque.
Outcome evaluate(const Node& node, llvm::ArrayRef<Abstract> operands, uint64_t needs_gradient = 0);

}  // namespace torchvet
