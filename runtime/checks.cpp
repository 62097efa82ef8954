#include "runtime/checks.h"

#include <torch/csrc/jit/runtime/operator.h>
#include <torch/library.h>

#include <ranges>

#include "bridge/values.h"
#include "ir/check_plan.h"
#include "ir/text.h"
#include "runtime/backward_checks.h"
#include "runtime/probe.h"
#include "runtime/probe_queue.h"

namespace torchvet {
namespace {

using namespace check_flags;

struct Demands {
  int64_t flags;
  std::optional<double> low;
  std::optional<double> high;

  bool has(int64_t flag) const { return (flags & flag) != 0; }
};

/// Bounds the memory of a long loop, and of a submodule that is called on its own.
constexpr size_t kMostUnread = 1 << 14;

/// The checks of this thread's present call. Those on a device are judged, in their order, when the
/// call comes to its outputs.
class Call {
 public:
  static Call& current() {
    thread_local Call call;
    return call;
  }

  /// A call that ended in another error may have left some behind.
  void begin() {
    first_birth_.clear();
    if (!std::exchange(unread_, {}).empty()) queue_ = {};
  }

  void add(const at::Tensor& x, std::string_view site, const Demands& demands) {
    if (unread_.empty() && !is_deferred(x)) return judge(probe(x), site, demands);
    queue_.push(x);
    unread_.emplace_back(site, demands);
    if (unread_.size() == kMostUnread) settle();
  }

  void settle() {
    if (unread_.empty()) return;
    const auto checks = std::exchange(unread_, {});
    const std::vector<Reading> readings = queue_.read();
    for (const auto& [check, reading] : std::views::zip(checks, readings))
      judge(reading.summary, check.first, check.second);
  }

 private:
  void judge(const Summary& seen, std::string_view site, const Demands& demands) {
    const double low = demands.low.value_or(-kInf);
    const double high = demands.high.value_or(kInf);
    TORCH_CHECK(seen.finite.low >= low && seen.finite.high <= high, "torchvet: ", site,
                " lies in [", short_number(seen.finite.low), ", ", short_number(seen.finite.high),
                "], and its range is [", short_number(low), ", ", short_number(high), "]");
    const bool nan = seen.nan && !demands.has(kAllowsNaN);
    const bool inf = (seen.minus_inf && !demands.has(kAllowsMinusInf)) ||
                     (seen.plus_inf && !demands.has(kAllowsPlusInf));
    if (!nan && !inf) return;
    const std::string event = format("{0} is {1}", site, nan ? "NaN" : "infinite");
    if (demands.has(kRaises)) {
      const std::string birth = std::exchange(first_birth_, "");
      TORCH_CHECK(false, "torchvet: ", birth.empty() ? event : birth + ", and then " + event);
    }
    if (first_birth_.empty()) first_birth_ = event;
  }

  std::string first_birth_;
  ProbeQueue queue_;
  std::vector<std::pair<std::string, Demands>> unread_;  ///< For the queue's readings.
};

void check_nested(const c10::IValue& value, std::string_view site, const Demands& demands) {
  if (!value.isTensor()) {
    if (value.isObject()) return;
    for (const c10::IValue& element : elements_of(value)) check_nested(element, site, demands);
    return;
  }
  const at::Tensor& x = value.toTensor();
  if (!x.defined() || (!x.is_floating_point() && !x.is_complex() && !demands.low && !demands.high))
    return;
  if (is_capturing(x)) {
    TORCH_WARN_ONCE("torchvet: a CUDA graph cannot raise, so it is captured without checks");
    return;
  }
  if (demands.has(kBackward)) check_backward(x, site);
  Call::current().add(x, site, demands);
}

void check_value(const c10::IValue& value, std::string_view site, const Demands& demands) {
  if (demands.has(kBegins)) Call::current().begin();
  check_nested(value, site, demands);
  if (site == kOutputSite) Call::current().settle();
}

void check(const at::Tensor& x, std::string_view site, int64_t flags, std::optional<double> low,
           std::optional<double> high) {
  check_value(x, site, {flags, low, high});
}

void checked(torch::jit::Stack& stack) {
  const auto given = torch::jit::last(stack, 5);
  check_value(given[0], given[1].toStringView(),
              {given[2].toInt(), given[3].toOptional<double>(), given[4].toOptional<double>()});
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
