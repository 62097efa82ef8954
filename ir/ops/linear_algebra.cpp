// Factorisations, inverses and determinants.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

/// Whether the smallest eigenvalue stays above what rounding can take from it.
bool is_definite(const Call& call, Arg matrix) {
  const Abstract& a = call.abstract(matrix);
  const double n = most(call.type(matrix).size(-1));
  return a.eigenvalue_floor > 0 &&
         a.eigenvalue_floor > 4 * n * n * epsilon(call.type(matrix).dtype) * a.range.magnitude();
}

void fails_everywhere(Call& call, Arg matrix, std::string_view cause, const Range& yields) {
  call.hazard({.kind = Hazard::Kind::Undefined,
               .operand = call.index(matrix),
               .yields = yields,
               .cause = cause});
  if (yields.empty()) return;
  for (unsigned i = 0; i < call.node().arguments.size(); ++i)
    gradient_pole(call, i, call.in(i), cause);
}

void cholesky(Call& call) {
  any_finite(call);
  const Abstract& a = call.abstract(0);
  if (!is_definite(call, 0)) {
    const bool reports = call.node().is_any_of("linalg_cholesky_ex");
    fails_everywhere(call, 0, "get a matrix that is not positive definite",
                     reports ? Range::non_finite() : Range{});
  }
  if (call.node().is_any_of("linalg_cholesky_ex") && !is_definite(call, 0)) return;
  // Where it returns at all, the diagonal is positive and no element passes the root of a pivot.
  const double pivot = is_definite(call, 0) ? a.eigenvalue_floor / 2 : limits(call.dtype()).tiniest;
  call.give(Range::symmetric(std::sqrt(a.range.magnitude()) * 1.01)).eigenvalue_floor =
      std::sqrt(pivot);
}

/// What an operator takes its matrix to be, and does about a singular one.
enum class Inverts : uint8_t { OrRaises, OrOverflows, Triangular };

/// Needs the operand `matrix` to be invertible.
OpSpec inverting(std::string_view names, int matrix, Inverts how) {
  return OpSpec(names,
                [matrix, how](Call& call) {
                  any_finite(call);
                  const bool invertible = how == Inverts::Triangular
                                              ? call.abstract(matrix).eigenvalue_floor > 0
                                              : is_definite(call, matrix);
                  if (invertible || !call.may_be_off("unitriangular")) return;
                  const std::string_view cause = "get a singular matrix";
                  if (how == Inverts::OrRaises || call.may_be_on("check_errors") ||
                      call.node().is_any_of("cholesky_inverse")) {
                    // Of another kind than the hazard below, or the two would merge.
                    call.hazard({.operand = call.index(matrix), .cause = cause});
                  }
                  fails_everywhere(call, matrix, cause, Range::non_finite());
                })
      .risky();
}

/// Backward divides by the gaps between the values, if the vectors are used.
OpSpec spectral(std::string_view names, size_t values, std::string_view cause) {
  return OpSpec(names,
                [=](Call& call) {
                  const Abstract& a = call.abstract(0);
                  const double largest = a.range.magnitude() * most(call.type(0).count()) * 1.01;
                  const bool singular = cause.contains("singular");
                  const Range sizes = up_to(largest);
                  Range spectrum = singular ? sizes : sizes.join(sizes.negated());
                  if (is_definite(call, 0)) {
                    spectrum = spectrum.meet(Range::between(a.eigenvalue_floor / 2, kInf));
                  }
                  call.give_all(Range::symmetric(1.01));
                  call.give(spectrum, values);
                  const bool one_value = call.type(0).size(-1) == 1 && call.type(0).size(-2) == 1;
                  if (call.result_count() > 1 && !one_value) gradient_pole(call, 0, a.range, cause);
                })
      .risky();
}

/// No element is larger than the exponential of the largest sum of a row.
void matrix_exponential(Call& call) {
  const Range& a = call.in(0);
  if (arithmetic_dtype(call.dtype()) != call.dtype()) {
    any_finite(call);
    return fails_everywhere(call, 0, "get 16-bit floats, which it is not made for,",
                            Range::non_finite());
  }
  const double largest = 2 * std::exp(a.magnitude() * most(call.type(0).size(-1)));
  call.give(Range::symmetric(largest).finite_part());
  if (largest < limits(call.dtype()).highest) return;
  call.hazard({.kind = Hazard::Kind::Overflow, .region = a, .yields = Range::non_finite()});
  gradient_pole(call, 0, a);
}

}  // namespace

OpFamily linear_algebra() {
  return {
      OpSpec("cholesky linalg_cholesky linalg_cholesky_ex", cholesky).risky(),
      inverting("inverse linalg_inv linalg_solve", 0, Inverts::OrRaises),
      inverting("linalg_inv_ex linalg_solve_ex _linalg_solve_ex logdet slogdet linalg_slogdet "
                "_linalg_slogdet",
                0, Inverts::OrOverflows),
      inverting("linalg_solve_triangular cholesky_inverse", 0, Inverts::Triangular),
      inverting("cholesky_solve triangular_solve", 1, Inverts::Triangular),
      spectral("svd linalg_svd _linalg_svd", 1, "get repeated singular values"),
      spectral("linalg_svdvals", 0, "get repeated singular values"),
      spectral("linalg_eigh _linalg_eigh linalg_eigvalsh", 0, "get repeated eigenvalues"),
      OpSpec("qr linalg_qr",
             [](Call& call) {
               any_finite(call);
               gradient_pole(call, 0, call.in(0), "get a matrix without full rank");
             })
          .risky(),
      OpSpec("det linalg_det _linalg_det", any_finite),
      OpSpec("linalg_matrix_exp", matrix_exponential).risky(),

      OpSpec("linalg_matrix_rank",
             [](Call& call) { call.give(up_to(most(call.type(0).size(-1)))); })
          .no_gradient(),
  };
}

}  // namespace torchvet::ops
