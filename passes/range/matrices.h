#pragma once

#include "passes/range/facts.h"

namespace torchvet {

/// A lower bound on the eigenvalues of the node's result where that is a symmetric matrix by its
/// construction: a Gram matrix, a Gaussian kernel, and sums and positive multiples of such.
/// Otherwise -inf. Rounding is left to the operator that needs the bound.
double eigenvalue_floor(const Node& node, const Facts& facts);

}  // namespace torchvet
