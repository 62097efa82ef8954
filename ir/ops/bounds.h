#pragma once

#include "ir/call.h"

/// Arithmetic on the finite parts of ranges, for table entries. Each result is a superset of the
/// real one; `Call::give` rounds it to the dtype.
namespace torchvet::ops {

Range plus(const Range& a, const Range& b);
Range minus(const Range& a, const Range& b);
Range times(const Range& a, const Range& b);
Range times(const Range& a, double factor);
Range squared(const Range& a);
Range with_zero(Range a);
/// From 0 up to `high`, which may be as large as a double gets.
Range up_to(double high);

/// The relative error of a few roundings in the result's dtype.
double slack(const Call& call);

/// Allows for a few roundings, among the denormals too.
Range roughly(const Range& values, const Call& call);

/// The most elements that a size can stand for.
double most(int64_t size);
inline bool may_be_empty(int64_t size) { return size == 0 || size == kDataDependentSize; }

/// The sum of `count` terms as the call's dtype accumulates it.
Range sum_of(const Range& terms, int64_t count, const Call& call);
/// Their mean, which can round to just outside the terms' own range.
Range mean_of(const Range& terms, int64_t count, const Call& call);
/// The sum of up to `count` terms, or of none.
Range partial_sum_of(const Range& terms, int64_t count, const Call& call);

/// `count` products of an element of `a` and one of `b`, added up.
Range dot(const Range& a, const Range& b, int64_t count, const Call& call);

/// For values that the kernel holds in the result's dtype on its way: if they can overflow, the
/// result can be anything. Only float16 is affected, as the wider dtypes saturate.
void hold(Call& call, const Range& intermediate);

/// States each result as any finite value of its dtype.
void any_finite(Call& call);

/// States a NaN for an average over `count` elements if there may be none.
void refuse_empty_mean(Call& call, int64_t count);

/// The operand's gradient is not finite at `region`.
void gradient_pole(Call& call, Arg operand, const Range& region, std::string_view cause = {});

}  // namespace torchvet::ops
