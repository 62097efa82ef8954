#include "ir/ops/pointwise.h"

#include <llvm/ADT/STLExtras.h>

#include <cfloat>
#include <cmath>

namespace torchvet::ops {
namespace {

using Pieces = llvm::SmallVector<Interval, 6>;
using Box = std::array<Interval, Formula::kMostInputs>;

constexpr double kRoundingsOfError = 16;

Range range_of(Interval piece) {
  return std::isnan(piece.low) ? Range::point(kNaN) : Range::between(piece.low, piece.high);
}

/// The dtype that the operands are converted to. For a comparison it is not the result's.
DType working_dtype(const Call& call, unsigned arity) {
  if (!is_integral(call.dtype())) return call.dtype();
  DType found = DType::Int64;
  for (unsigned i = 0; i < arity; ++i) {
    const Type& type = call.type(i);
    if (type.is_numeric() && !is_integral(type.dtype)) {
      if (!type.has_no_dimensions()) return type.dtype;
      if (is_integral(found)) found = type.dtype;
    } else if (call.operand(i).as<double>() != nullptr && is_integral(found)) {
      found = DType::Float32;
    }
  }
  return found;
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
    call_.give(result_);
  }

 private:
  Pieces pieces_of(unsigned input) const {
    Range range = call_.in_or(input, function_.absent[input]);
    if (!is_integral(dtype_) && call_.type(input).dtype != dtype_) {
      // A kernel for 16-bit floats may keep a Python number in float32, or may not.
      const Range converted = range.rounded(dtype_);
      const Range wide = range.rounded(arithmetic_dtype(dtype_));
      range = wide.join(converted).finite_part().join(range.non_finite_part());
      if (!range.has_finite()) range = wide;
    }
    Pieces pieces = range.pieces();
    if (function_.signed_zero && range.zero) pieces.push_back({-0.0, -0.0});
    if (input == 0) {
      for (const double at : function_.breaks) split(pieces, at, dtype_);
      for (const double at : {function_.tame.low, function_.tame.high}) split(pieces, at, dtype_);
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
    unsigned varying = 0;
    for (unsigned i = 0; i < arity_; ++i) {
      if (box[i].low < box[i].high && !(i == 1 && same_operands_)) varying |= 1U << i;
    }
    Spread spread;
    for (unsigned corner = varying;; corner = (corner - 1) & varying) {
      Formula::Inputs inputs = function_.absent;
      for (unsigned i = 0; i < arity_; ++i) {
        inputs[i] = (corner >> i & 1) != 0 ? box[i].high : box[i].low;
      }
      if (same_operands_) inputs[1] = inputs[0];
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
    const Range specials = Range::between(span.low, span.high).non_finite_part();
    if (function_.accuracy == Accuracy::Outline) {
      const bool only_infinite = span.low == span.high && std::isinf(span.low);
      return only_infinite ? specials : specials.join(Range::between(held.low, held.high));
    }
    const DType arithmetic = arithmetic_dtype(dtype_);
    const double error = epsilon(arithmetic);
    const double flushed = limits(arithmetic).tiniest / error;
    const auto raised = [&](double y) {
      if (std::isinf(y)) return y;
      double above = y + std::abs(y) * kRoundingsOfError * error;
      if (y < 0 && y > -flushed) above = 0;
      for (const double anchor : {1.0, -1.0}) {
        if (y <= anchor) above = std::min(above, anchor);
      }
      return std::min(above + function_.absolute_error * error, DBL_MAX);
    };
    const Interval wide = Interval{-raised(-span.low), raised(span.high)}.meet(held);
    return specials.join(Range::between(wide.low, wide.high));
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
    const bool pole = blamed.low == blamed.high &&
                      (blamed.low == 0 || llvm::is_contained(function_.breaks, blamed.low));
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
        fails = slope.nan || overflows(slope.span.low) || overflows(slope.span.high);
      }
      if (!fails && !among_poles) continue;
      call_.gradient_hazard({.kind = finite ? Hazard::Kind::Domain : Hazard::Kind::Inherited,
                             .operand = i,
                             .region = range_of(box[i]),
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
