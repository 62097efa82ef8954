#pragma once

#include "passes/range/facts.h"

namespace torchvet {

/// The range of a value that is cut from a tensor whose parts differ: the result of `cat` or
/// `stack`, or a tensor that was written through a view. Otherwise the range it has already.
Range range_of_part(const Value& value, const Facts& facts);

}  // namespace torchvet
