#include "runtime/monitor/growth.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <numeric>
#include <ranges>

#include "bridge/values.h"
#include "ir/text.h"

namespace torchvet::monitor {
namespace {

/// Allows for a few roundings in bfloat16.
constexpr double kSlack = 1.03;

double magnitude_of(const Sighting& tensor) {
  if (!tensor.seen || !tensor.seen->is_finite()) return kInf;
  return std::max({0.0, -tensor.seen->finite.low, tensor.seen->finite.high});
}

double count_of(const Sighting& tensor) {
  return std::accumulate(tensor.sizes.begin(), tensor.sizes.end(), 1.0, std::multiplies());
}

double highest_of(c10::ScalarType dtype) { return limits(from_torch(dtype)).highest; }

/// The arguments of a settled event, by position.
class Arguments {
 public:
  explicit Arguments(const Event& event) : event_(event) {}

  /// The largest absolute value; 0 for None.
  double operator[](size_t i) const {
    const Term& term = event_.terms[i];
    return term.kind == Term::Kind::Operand ? magnitude_of(event_.operands[term.operand])
                                            : std::abs(term.number);
  }
  bool is_absent(size_t i) const { return event_.terms[i].kind == Term::Kind::Absent; }
  /// NaN for a tensor.
  double number(size_t i) const {
    return event_.terms[i].kind == Term::Kind::Number ? event_.terms[i].number : kNaN;
  }
  /// Of the operands and the numbers, but not of indices or masks.
  double largest() const {
    double all = 0;
    for (const Sighting& operand : event_.operands) all = std::max(all, magnitude_of(operand));
    for (const Term& term : event_.terms)
      all = std::max(all, term.kind == Term::Kind::Number ? std::abs(term.number) : 0);
    return all;
  }
  double count(size_t i) const { return tensor(i) == nullptr ? kInf : count_of(*tensor(i)); }
  double count_of_result() const { return count_of(event_.results[0]); }
  /// Of the matrix product of two arguments.
  double dot(size_t left, size_t right) const {
    if (tensor(left) == nullptr || tensor(left)->sizes.empty()) return kInf;
    return static_cast<double>(tensor(left)->sizes.back()) * (*this)[left] * (*this)[right];
  }

 private:
  const Sighting* tensor(size_t i) const {
    const Term& term = event_.terms[i];
    return term.kind == Term::Kind::Operand ? &event_.operands[term.operand] : nullptr;
  }

  const Event& event_;
};

/// What it takes for the operator to make a NaN.
enum class NaNFrom : uint8_t { Nothing, TwoInfinities, Infinity, Overflow };

}  // namespace

struct Growth {
  std::string_view names;
  NaNFrom nan_from;
  /// No element of the result is larger. Infinite or NaN if that cannot be said.
  double (*bound)(const Arguments&);
};

namespace {

using A = const Arguments&;

constexpr Growth kCopies{"", NaNFrom::Nothing, [](A a) { return std::max(1.0, a.largest()); }};

constexpr std::array kRules{
    Growth{"add sub", NaNFrom::TwoInfinities, [](A a) { return a[0] + a[1] * a[2]; }},
    Growth{"rsub", NaNFrom::TwoInfinities, [](A a) { return a[1] + a[0] * a[2]; }},
    Growth{"mul", NaNFrom::Infinity, [](A a) { return a[0] * a[1]; }},
    // Only by a number. A rounding division can add one.
    Growth{"div", NaNFrom::Overflow, [](A a) { return a[0] / std::abs(a.number(1)) + 1; }},
    Growth{"pow", NaNFrom::Overflow,
           [](A a) {
             const double power = a.number(1);
             return power >= 0 && power == std::floor(power) ? std::pow(a[0], power) : kInf;
           }},
    Growth{"tanh sigmoid", NaNFrom::Nothing, [](A /*a*/) { return 1.0; }},
    Growth{"gelu silu", NaNFrom::Infinity, [](A a) { return a[0]; }},
    Growth{"dropout", NaNFrom::Infinity, [](A a) { return a[0] / (1 - a[1]); }},
    Growth{"sum mean", NaNFrom::Overflow,
           [](A a) { return a[0] * a.count(0) / a.count_of_result(); }},
    Growth{"mm bmm matmul", NaNFrom::Overflow, [](A a) { return a.dot(0, 1); }},
    Growth{"linear", NaNFrom::Overflow, [](A a) { return a.dot(0, 1) + a[2]; }},
    Growth{"addmm", NaNFrom::Overflow,
           [](A a) { return a[0] * a[3] + a.dot(1, 2) * std::max(1.0, a[4]); }},
    Growth{"tanh_backward sigmoid_backward", NaNFrom::Infinity,
           [](A a) { return a[0] * (1 + a[1]) * (1 + a[1]); }},
    // The formula for GELU with tanh cubes its operand.
    Growth{"gelu_backward silu_backward", NaNFrom::Overflow,
           [](A a) { return a[1] < 1e12 ? 2 * a[0] : kInf; }},
    Growth{"native_dropout_backward", NaNFrom::Infinity, [](A a) { return a[0] * a[2]; }},
    // With class weights it divides by their sum.
    Growth{"nll_loss_backward", NaNFrom::Overflow,
           [](A a) { return a.is_absent(3) ? a[0] : kInf; }},
    Growth{"_log_softmax_backward_data", NaNFrom::Overflow,
           [](A a) { return a[0] * (1 + a.count(0)); }},
};

Term term_of(const c10::IValue& value, Traits::Use use, c10::ArrayRef<at::Tensor> operands) {
  if (use.is_number && (value.isDouble() || value.isInt() || value.isBool()))
    return {Term::Kind::Number, 0, value.toScalar().toDouble()};
  if (value.isComplexDouble()) return {Term::Kind::Other, 0, kInf};
  if (!value.isTensor() || !value.toTensor().defined()) return {};
  const at::Tensor& tensor = value.toTensor();
  const auto* operand = llvm::find_if(operands, [&](auto& one) { return one.is_same(tensor); });
  if (operand != operands.end())
    return {Term::Kind::Operand, static_cast<uint32_t>(operand - operands.begin())};
  if (tensor.is_floating_point() && tensor.unsafeGetTensorImpl()->is_wrapped_number())
    return {Term::Kind::Number, 0, *tensor.const_data_ptr<double>()};
  if (tensor.scalar_type() == at::kLong && tensor.unsafeGetTensorImpl()->is_wrapped_number())
    return {Term::Kind::Number, 0, static_cast<double>(*tensor.const_data_ptr<int64_t>())};
  const bool is_integral = c10::isIntegralType(tensor.scalar_type(), true);
  return {Term::Kind::Other, 0, is_integral ? highest_of(tensor.scalar_type()) : kInf};
}

}  // namespace

const Growth* growth_of(std::string_view name) {
  const auto* rule = llvm::find_if(kRules, [&](auto& one) { return has_word(one.names, name); });
  return rule == kRules.end() ? nullptr : rule;
}

const Growth* growth_of_copies() { return &kCopies; }

bool is_estimable(const at::Tensor& tensor) {
  const c10::ScalarType dtype = tensor.scalar_type();
  return dtype == at::kFloat || dtype == at::kBFloat16 || dtype == at::kDouble;
}

Terms terms_of(const Traits& op, c10::ArrayRef<c10::IValue> arguments,
               c10::ArrayRef<at::Tensor> operands) {
  Terms terms;
  for (const auto& [value, use] : std::views::zip(arguments, op.arguments))
    terms.push_back(term_of(value, use, operands));
  return terms;
}

Summary estimate_result(const Event& event) {
  const Growth& rule = *event.op->growth;
  const double highest = highest_of(event.results[0].dtype);
  bool nan = false;
  int infinities = 0;
  for (const Sighting& operand : event.operands) {
    nan |= !operand.seen || operand.seen->nan;
    infinities += operand.seen && operand.seen->has_inf();
  }
  double bound = kSlack * rule.bound(Arguments(event));
  if (infinities > 0 && rule.nan_from != NaNFrom::Nothing) bound = kInf;
  const bool overflows = !(bound <= highest);
  nan |= (rule.nan_from == NaNFrom::TwoInfinities && infinities > 1) ||
         (rule.nan_from == NaNFrom::Infinity && infinities > 0) ||
         (rule.nan_from == NaNFrom::Overflow && overflows);
  if (overflows) bound = highest;
  return {{-bound, bound}, nan, overflows, overflows};
}

bool has_headroom(const Summary& values, c10::ScalarType dtype) {
  return values.is_finite() && values.finite.high <= std::pow(highest_of(dtype), 0.75);
}

}  // namespace torchvet::monitor
