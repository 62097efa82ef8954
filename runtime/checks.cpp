#include "runtime/checks.h"

#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/csrc/jit/runtime/operator.h>
#include <torch/library.h>

#include "bridge/values.h"
#include "ir/check_plan.h"
#include "ir/text.h"
#include "runtime/probe.h"

namespace torchvet {
namespace {

using namespace check_flags;

/// The first bad value of this thread's present call.
thread_local std::string first_birth;

bool all_finite(const torch::autograd::variable_list& gradients) {
  return llvm::all_of(gradients,
                      [](const at::Tensor& gradient) { return probe(gradient).is_finite(); });
}

void check_backward(const at::Tensor& result, std::string_view site) {
  if (result.grad_fn() == nullptr) return;
  using Gradients = torch::autograd::variable_list;
  result.grad_fn()->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
      [site = std::string(site)](const Gradients& outgoing, const Gradients& incoming) {
        TORCH_CHECK(all_finite(outgoing) || !all_finite(incoming),
                    "torchvet: backward gave a gradient that is not finite for ", site);
        return outgoing;
      }));
}

void check(const at::Tensor& x, std::string_view site, int64_t flags, std::optional<double> low,
           std::optional<double> high) {
  if ((flags & kBegins) != 0) first_birth.clear();
  if (!x.defined() || (!x.is_floating_point() && !x.is_complex() && !low && !high)) return;
  if ((flags & kBackward) != 0) check_backward(x, site);
  const Summary seen = probe(x);
  TORCH_CHECK(seen.finite.low >= low.value_or(-kInf) && seen.finite.high <= high.value_or(kInf),
              "torchvet: ", site, " lies in [", short_number(seen.finite.low), ", ",
              short_number(seen.finite.high), "], and its range is [",
              short_number(low.value_or(-kInf)), ", ", short_number(high.value_or(kInf)), "]");
  const bool nan = seen.nan && (flags & kAllowsNaN) == 0;
  const bool inf = (seen.minus_inf && (flags & kAllowsMinusInf) == 0) ||
                   (seen.plus_inf && (flags & kAllowsPlusInf) == 0);
  if (!nan && !inf) return;
  const std::string event = format("{0} is {1}", site, nan ? "NaN" : "infinite");
  if ((flags & kRaises) != 0) {
    const std::string birth = std::exchange(first_birth, "");
    TORCH_CHECK(false, "torchvet: ", birth.empty() ? event : birth + ", and then " + event);
  }
  if (first_birth.empty()) first_birth = event;
}

void check_nested(const c10::IValue& value, std::string_view site, int64_t flags,
                  std::optional<double> low, std::optional<double> high) {
  check(value.isTensor() ? value.toTensor() : at::Tensor(), site, flags, low, high);
  if (value.isObject()) return;
  for (const c10::IValue& element : elements_of(value))
    check_nested(element, site, flags & ~kBegins, low, high);
}

void checked(torch::jit::Stack& stack) {
  const auto given = torch::jit::last(stack, 5);
  check_nested(given[0], given[1].toStringView(), given[2].toInt(), given[3].toOptional<double>(),
               given[4].toOptional<double>());
  torch::jit::drop(stack, 4);
}

}  // namespace

void register_checks() {
  // Conservative aliasing tells TorchScript that the operators have effects, so it keeps them.
  constexpr auto kKept = c10::AliasAnalysisKind::CONSERVATIVE;
  static const torch::Library kLibrary = [] {
    torch::jit::registerOperator(torch::jit::Operator(
        "torchvet::checked(t x, str site, int flags, float? low, float? high) -> t", checked,
        kKept));
    torch::Library library(torch::Library::FRAGMENT, "torchvet", std::nullopt, __FILE__, __LINE__);
    library.def(
        torch::schema("check(Tensor x, str site, int flags, float? low, float? high) -> ()", kKept),
        check);
    return library;
  }();
}

}  // namespace torchvet
