#include "passes/rule.h"

#include <llvm/ADT/STLExtras.h>

#include "passes/rules/rules.h"

namespace torchvet {

Suspicion& Findings::certain(const Node* at, std::string message) {
  Finding finding{.rule = &rule_, .level = rule_.level, .message = std::move(message)};
  if (at != nullptr) finding.location = at->location;
  return all_.emplace_back(Suspicion{.finding = std::move(finding), .node = at});
}

Suspicion& Findings::possible(const Node* at, std::string message) {
  Suspicion& added = certain(at, std::move(message));
  added.finding.verdict = Verdict::Possible;
  added.finding.level = Level::Warning;
  return added;
}

const std::vector<const Rule*>& all_rules() {
  using namespace rules;
  static const std::vector<const Rule*> kAll{&kFrozenParameter,
                                             &kUnusedParameter,
                                             &kBlockedGradient,
                                             &kAlwaysZeroGradient,
                                             &kUnregisteredWeights,
                                             &kNotOptimized,
                                             &kShouldBeFrozen,
                                             &kRedundantBias,
                                             &kLostUpdate,
                                             &kUnregisteredTensor,
                                             &kPinnedDevice,
                                             &kMixedDevices,
                                             &kLayout,
                                             &kMissingClamp,
                                             &kIneffectiveGuard,
                                             &kInputRange,
                                             &kOutputRange,
                                             &kDoubleSoftmax,
                                             &kNanForward,
                                             &kNanGradient,
                                             &kNanState};
  return kAll;
}

const Rule* find_rule(std::string_view name) {
  const auto found =
      llvm::find_if(all_rules(), [&](const Rule* rule) { return rule->info.name == name; });
  return found == all_rules().end() ? nullptr : *found;
}

std::deque<Suspicion> run_rules(PassManager& passes, llvm::ArrayRef<const Rule*> rules) {
  std::deque<Suspicion> all;
  for (const Rule* rule : rules) {
    Findings findings(rule->info, all);
    rule->run(passes, findings);
  }
  return all;
}

}  // namespace torchvet
