#include "runtime/monitor/progress.h"

#include <array>

#include "ir/text.h"
#include "runtime/monitor/account.h"

namespace torchvet::monitor {
namespace {

struct Cause {
  uint8_t all_of;
  uint8_t none_of;
  const char* rule;
  const char* message;  ///< Of the names and the number of steps.
  const char* fix;
};

constexpr uint8_t kNotStuck = kChanged | kDeclaredFrozen | kNeededNoGradient | kTooSoon;

/// The first that fits is a parameter's.
constexpr std::array<Cause, 6> kCauses{{
    {kChanged | kSteppedWhileFrozen, 0, "gradient/should-be-frozen",
     "{0} changed in spite of requires_grad=False, since the optimizer still found a gradient",
     "set .grad to None when you freeze a parameter"},
    {kChanged | kDeclaredFrozen, 0, "gradient/should-be-frozen", "{0} changed in spite of frozen=",
     "call requires_grad_(False) before training, and do not write to it"},
    {0, kNotStuck | kInOptimizer, "gradient/not-optimized",
     "{0} did not change in {1}: no watched optimizer has it",
     "build the optimizer from model.parameters() once the model is complete"},
    {0, kNotStuck | kHadGradient, "gradient/unused-parameter",
     "{0} did not change in {1}: no gradient arrived",
     "use it in the loss, or freeze it; torchvet.check names the line that cuts it off"},
    {0, kNotStuck | kGradientWasNotZero, "gradient/always-zero",
     "{0} did not change in {1}: every gradient was zero",
     "torchvet.check names the operator whose derivative is zero"},
    {0, kNotStuck, "gradient/lost-update",
     "{0} did not change in {1}: every update was too small for its dtype", ""},
}};

}  // namespace

std::vector<Finding> judge_progress(const ProgressByName& progress, int64_t steps) {
  std::array<std::vector<std::string>, kCauses.size()> names;
  for (const auto& [name, bits] : progress) {
    const auto* cause = std::ranges::find_if(kCauses, [bits = bits](const Cause& one) {
      return (bits & one.all_of) == one.all_of && (bits & one.none_of) == 0;
    });
    if (cause != kCauses.end()) names.at(cause - kCauses.begin()).push_back(name);
  }
  std::vector<Finding> findings;
  for (size_t i = 0; i < kCauses.size(); ++i) {
    if (names.at(i).empty()) continue;
    const RuleInfo* rule = rule_named(kCauses.at(i).rule);
    findings.push_back(
        {.rule = rule,
         .verdict = Verdict::Confirmed,
         .level = rule->level,
         .message = format(kCauses.at(i).message, listed(names.at(i)), counted(steps, "step")),
         .tensors = names.at(i),
         .fix = kCauses.at(i).fix});
  }
  return findings;
}

}  // namespace torchvet::monitor
