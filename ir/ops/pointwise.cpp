#include "ir/ops/pointwise.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace torchvet::ops {
namespace {

using Pieces = llvm::SmallVector<Interval, 6>;
using Box = std::array<Interval, Formula::kMostInputs>;

constexpr double kRoundingsOfError = 16;
constexpr double kRoundedSteps = 2;

Range range_of(Interval piece) {
  return std::isnan(piece.low) ? Range::point(kNaN) : Range::between(piece.low, piece.high);
}

/// The float dtype that holds both. An integer one gives way.
DType promoted(DType a, DType b) {
  if (is_integral(a) || a == b) return b;
  return a == DType::Float64 || b == DType::Float64 ? DType::Float64 : DType::Float32;
}

/// The dtype that the operands are converted to. For a comparison it is not the result's.
DType working_dtype(const Call& call, unsigned arity) {
  if (!is_integral(call.dtype())) return call.dtype();
  // Tensors with dimensions decide, else those without, else Python's numbers.
  std::array<DType, 3> by_rank{DType::Int64, DType::Int64, DType::Int64};
  bool has_tensor = false;
  for (unsigned i = 0; i < arity; ++i) {
    const Type& type = call.type(i);
    has_tensor |= type.is_tensor();
    if (type.is_tensor() && !is_integral(type.dtype)) {
      DType& found = by_rank[type.has_no_dimensions() ? 1 : 0];
      found = promoted(found, type.dtype);
    } else if (call.operand(i).as<double>() != nullptr || type.dtype == DType::Float64) {
      by_rank[2] = DType::Float32;
    }
  }
  if (!has_tensor && !is_integral(by_rank[2])) return DType::Float64;
  const auto* found = llvm::find_if_not(by_rank, is_integral);
  return found == by_rank.end() ? DType::Int64 : *found;
}

void split(Pieces& pieces, double at, DType dtype) {
  for (size_t i = 0, count = pieces.size(); i < count; ++i) {
    const Interval whole = pieces[i];
    if (!whole.contains(at) || whole.low == whole.high) continue;
    pieces[i] = {at, at};
    for (const Interval part : {Interval{whole.low, next_below(dtype, at)},
                                Interval{next_above(dtype, at), whole.high}}) {
      if (!part.empty()) pieces.push_back(part);
    }
  }
}

/// The non-finite values and the span of the others that a formula gives on a box.
struct Spread {
  Interval span;
  bool nan = false;
};

class Evaluation {
 public:
  Evaluation(const Pointwise& function, Call& call)
      : function_(function),
        call_(call),
        arity_(function.value.arity()),
        dtype_(working_dtype(call, arity_)),
        largest_(limits(dtype_).highest),
        same_operands_(arity_ > 1 && call.node().input(0) != nullptr &&
                       call.node().input(0) == call.node().input(1)) {
    for (unsigned i = 0; i < arity_; ++i) pieces_[i] = pieces_of(i);
  }

  void run() {
    Box box{};
    visit(box, 0);
    // A 16-bit result is rounded to float32 first, which can land on a tie.
    const DType arithmetic = arithmetic_dtype(call_.dtype());
    if (arithmetic != call_.dtype()) result_ |= result_.rounded(arithmetic).finite_part();
    call_.give(result_);
  }

 private:
  Pieces pieces_of(unsigned input) const {
    Range range = call_.in_or(input, function_.absent[input]);
    if (!is_integral(dtype_) && call_.type(input).dtype != dtype_) {
      // A kernel for 16-bit floats may keep a Python number in float32, or may not.
      const Range given = range;
      const Range converted = given.rounded(dtype_);
      const Range wide = given.rounded(arithmetic_dtype(dtype_));
      range = wide.join(converted);
      // Products and quotients do keep it, so there it does not overflow on conversion.
      const bool keeps = call_.node().is_any_of("mul multiply div divide true_divide");
      if (keeps && range.has_finite()) range = range.finite_part().join(given.non_finite_part());
      // An in-place operator calculates in the wider of its operands' dtypes.
      if (call_.node().op.ends_with('_') && call_.type(input).is_tensor()) range |= given;
    }
    Pieces pieces = range.pieces();
    if (function_.signed_zero && range.zero) pieces.push_back({-0.0, -0.0});
    if (input == 0) {
      for (const double at : function_.breaks) split(pieces, at, dtype_);
      for (const double at : {function_.tame.low, function_.tame.high}) split(pieces, at, dtype_);
    }
    if (input == (same_operands_ ? 0 : 1)) {
      for (const double at : function_.second_breaks) split(pieces, at, dtype_);
    }
    return pieces;
  }

  void visit(Box& box, unsigned input) {
    if (input == arity_) {
      evaluate(box);
    } else if (input == 1 && same_operands_) {
      box[1] = box[0];
      visit(box, 2);
    } else {
      for (const Interval piece : pieces_[input]) {
        box[input] = piece;
        visit(box, input + 1);
      }
    }
  }

  template <typename Scalar>
  Spread at_corners(const Box& box, const Scalar& scalar) const {
    // Plain arithmetic is monotone along the diagonal too, which `xlogy(x, x)` is not.
    const bool diagonal = same_operands_ && function_.accuracy == Accuracy::Exact;
    unsigned varying = 0;
    for (unsigned i = 0; i < arity_; ++i) {
      if (box[i].low < box[i].high && (i != 1 || !diagonal)) varying |= 1U << i;
    }
    Spread spread;
    for (unsigned corner = varying;; corner = (corner - 1) & varying) {
      Formula::Inputs inputs = function_.absent;
      for (unsigned i = 0; i < arity_; ++i) {
        inputs[i] = (corner >> i & 1) != 0 ? box[i].high : box[i].low;
      }
      if (diagonal) inputs[1] = inputs[0];
      const double y = scalar(inputs);
      spread.nan |= std::isnan(y);
      if (!std::isnan(y)) spread.span = spread.span.join({y, y});
      if (corner == 0) return spread;
    }
  }

  bool overflows(double y) const {
    if (is_integral(dtype_)) return std::isinf(y);
    return std::abs(y) > largest_ && std::isinf(round_to(dtype_, y));
  }

  /// The value with overflow decided: infinite, or held at the dtype's largest.
  double value_at(const Formula::Inputs& inputs, bool finite_inputs) const {
    const double y = function_.value(inputs);
    if (!finite_inputs || !overflows(y)) return y;
    const bool saturates = function_.piles_up && call_.saturates() &&
                           !(function_.pole && overflows(function_.pole(inputs)));
    return std::copysign(saturates ? largest_ : kInf, y);
  }

  /// Allows for the kernel's error. Results stay on their side of 0, 1 and -1, as kernels keep
  /// them: `exp` of a negative number is at most 1.
  Range with_error(Interval span) const {
    if (function_.accuracy == Accuracy::Exact || is_integral(dtype_)) {
      return Range::between(span.low, span.high);
    }
    const Interval held = function_.image.meet({-largest_, largest_});
    Range specials = Range::between(span.low, span.high).non_finite_part();
    if (function_.accuracy == Accuracy::Outline) return specials;
    const DType arithmetic = arithmetic_dtype(dtype_);
    const bool stepwise = function_.accuracy == Accuracy::Stepwise;
    const double unit = epsilon(stepwise ? dtype_ : arithmetic);
    const double error =
        kRoundingsOfError * epsilon(arithmetic) + (stepwise ? kRoundedSteps * unit : 0);
    const double flushed = limits(arithmetic).tiniest / epsilon(arithmetic);
    const auto raised = [&](double y) {
      if (std::isinf(y)) return y;
      double above = y + std::abs(y) * error;
      if (y < 0 && y > -flushed) above = 0;
      if (y > 0 && y < flushed) above += 2 * limits(arithmetic).tiniest;
      for (const double anchor : {1.0, -1.0}) {
        if (y <= anchor) above = std::min(above, anchor);
      }
      return std::min(above + function_.absolute_error * unit, DBL_MAX);
    };
    const Interval wide{-raised(-span.low), raised(span.high)};
    if (!call_.saturates()) {  // A result at the edge of overflow may fall on either side.
      const Interval reached = wide.meet(function_.image);
      specials |= Range::between(reached.low, reached.high).rounded(dtype_).non_finite_part();
    }
    if (span.low == span.high && std::isinf(span.low)) return specials;
    return specials.join(Range::between(std::clamp(wide.low, held.low, held.high),
                                        std::clamp(wide.high, held.low, held.high)));
  }

  void evaluate(const Box& box) {
    bool finite = true;
    bool gets_nan = false;
    for (unsigned i = 0; i < arity_; ++i) {
      finite &= std::isfinite(box[i].low) || !call_.has(i);
      gets_nan |= std::isnan(box[i].low);
    }
    const bool wild = std::isfinite(box[0].low) &&
                      (box[0].low < function_.tame.low || box[0].high > function_.tame.high);
    Range values;
    if (wild && finite) {
      values = function_.wild;
      if (!values.is_finite() && call_.saturates() && !values.nan) values = values.finite_part();
    } else {
      const Spread spread = at_corners(box, [&](const auto& v) { return value_at(v, finite); });
      if (!spread.span.empty()) values = with_error(spread.span);
      if (function_.accuracy == Accuracy::Outline && !gets_nan) {
        const Interval held = function_.image.meet({-largest_, largest_});
        values |= Range::between(held.low, held.high);
      }
      values.nan = spread.nan;
    }

    const Range failure = values.non_finite_part();
    if (finite && !failure.empty()) {
      report(box, failure);
    } else if (values.nan && !gets_nan) {
      const unsigned infinite =
          llvm::find_if(box, [](Interval x) { return std::isinf(x.low); }) - box.begin();
      call_.hazard({.kind = Hazard::Kind::Inherited,
                    .operand = infinite,
                    .region = range_of(box[infinite]),
                    .yields = Range::point(kNaN)});
    }
    result_ |= is_integral(call_.dtype()) ? values.finite_part() : values;
    if (!function_.linear) differentiate(box, finite, wild && !failure.empty());
  }

  void report(const Box& box, const Range& failure) {
    const Interval blamed = box[function_.blame];
    const auto& breaks = function_.blame == 1 ? function_.second_breaks : function_.breaks;
    const bool pole =
        blamed.low == blamed.high && (blamed.low == 0 || std::ranges::contains(breaks, blamed.low));
    call_.hazard({.kind = failure.nan || pole ? Hazard::Kind::Domain : Hazard::Kind::Overflow,
                  .operand = function_.blame,
                  .region = range_of(blamed),
                  .yields = is_integral(call_.dtype()) ? Range{} : failure});
  }

  void differentiate(const Box& box, bool finite, bool among_poles) {
    for (unsigned i = 0; i < arity_; ++i) {
      if (!call_.needs_gradient(i)) continue;
      bool fails = !finite;
      if (i < function_.derivatives.size()) {
        const Spread slope = at_corners(box, function_.derivatives[i]);
        const double steepest = std::max(-slope.span.low, slope.span.high);
        // The gradient ends up in the operand's own dtype, which may be the narrower one.
        const DType own = call_.type(i).dtype == DType::Unknown ? dtype_ : call_.type(i).dtype;
        const double room = std::min(largest_, limits(own).highest);
        const double error = function_.accuracy == Accuracy::Exact ? 0 : 4 * epsilon(dtype_);
        fails = slope.nan || steepest * (1 + error) > room;
      }
      if (!fails && !among_poles) continue;
      // The box of a wider operand holds its values after conversion, which are not its own.
      const bool narrowed = limits(call_.type(i).dtype).digits > limits(dtype_).digits &&
                            call_.type(i).dtype != DType::Unknown && !is_integral(dtype_);
      call_.gradient_hazard({.kind = finite ? Hazard::Kind::Domain : Hazard::Kind::Inherited,
                             .operand = i,
                             .region = narrowed ? call_.in(i) : range_of(box[i]),
                             .yields = Range::non_finite()});
    }
  }

  const Pointwise& function_;
  Call& call_;
  unsigned arity_;
  DType dtype_;
  double largest_;
  bool same_operands_;
  std::array<Pieces, Formula::kMostInputs> pieces_;
  Range result_;
};

}  // namespace

void apply(const Pointwise& function, Call& call) { Evaluation(function, call).run(); }

OpSpec pointwise(std::string_view names, Pointwise function) {
  return OpSpec(names, [function = std::move(function)](Call& call) { apply(function, call); })
      .elementwise();
}

}  // namespace torchvet::ops
