#pragma once

#include <array>
#include <type_traits>
#include <vector>

#include "ir/op_table.h"

namespace torchvet::ops {

/// A function of one to four doubles: an operator's leading arguments.
class Formula {
 public:
  static constexpr unsigned kMostInputs = 4;
  using Inputs = std::array<double, kMostInputs>;

  Formula() = default;
  /// From a lambda without captures.
  template <typename F, typename = decltype(+F())>
  Formula(F /*lambda*/)  // NOLINT(google-explicit-constructor)
      : arity_(arity_of(+F())), apply_([](const Inputs& v) { return spread(+F(), v); }) {}

  explicit operator bool() const { return apply_ != nullptr; }
  double operator()(const Inputs& inputs) const { return apply_(inputs); }
  unsigned arity() const { return arity_; }

 private:
  template <typename Result, typename... Args>
  static unsigned arity_of(Result (* /*function*/)(Args...)) {
    return sizeof...(Args);
  }

  template <typename Result, typename... Args>
  static double spread(Result (*function)(Args...), const Inputs& inputs) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return static_cast<double>(function(inputs[I]...));
    }(std::index_sequence_for<Args...>());
  }

  unsigned arity_ = 0;
  double (*apply_)(const Inputs&) = nullptr;
};

/// How closely PyTorch's kernel follows `Pointwise::value`.
enum class Accuracy : uint8_t {
  Approximate,  ///< Within a few roundings.
  Exact,        ///< Correctly rounded.
  Stepwise,     ///< As `Approximate`, but 16-bit kernels also round between their steps.
  Outline,      ///< The formula only says where the result is not finite; `image` bounds the rest.
};

/// An elementwise operator as scalar formulas. Ranges and hazards both follow from evaluating them
/// at the corners of each piece of the operands, so between 0 and `breaks` each formula has to be
/// monotone in every input.
struct Pointwise {
  Formula value;
  /// One for each input. They need be right only in where they are not finite, as PyTorch computes
  /// them, and leave out factors that merely pile up. With none, the gradient is finite wherever
  /// the operands are.
  std::vector<Formula> derivatives;
  /// Points of the first input where a formula turns, has a pole or leaves its domain.
  std::vector<double> breaks;
  std::vector<double> second_breaks;  ///< The same for the second input.
  Interval image{-kInf, kInf};        ///< No finite result lies outside.
  Accuracy accuracy = Accuracy::Approximate;
  double absolute_error = 0;  ///< In units of the dtype's epsilon, where a kernel cancels.
  /// Outside this part of the first input the function oscillates, and gives anything in `wild`.
  Interval tame{-kInf, kInf};
  Range wild;
  /// For a sum or product, which is assumed not to overflow unless `pole` does.
  bool piles_up = false;
  Formula pole;
  bool linear = false;       ///< Backward does not read the operands.
  bool signed_zero = false;  ///< The sign of a zero input matters.
  unsigned blame = 0;        ///< The input that a repair would guard.
  Formula::Inputs absent{};  ///< Stand in for None.
};

void apply(const Pointwise& function, Call& call);

OpSpec pointwise(std::string_view names, Pointwise function);

}  // namespace torchvet::ops
