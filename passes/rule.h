#pragma once

#include <deque>
#include <vector>

#include "passes/finding.h"
#include "passes/pass_manager.h"

namespace torchvet {

/// A value that must keep to a range.
struct Bound {
  const Value* value;
  Interval allowed;
};

/// A finding, with what a rerun would have to show to confirm it.
struct Suspicion {
  Finding finding;
  Standing standing = Standing::Reported;
  std::vector<Fault> faults;
  std::vector<Bound> bounds;
  const Node* node = nullptr;  ///< Where it stands; may be null.

  bool awaits_rerun() const { return !faults.empty() || !bounds.empty(); }
};

/// Collects one rule's findings.
class Findings {
 public:
  Findings(const RuleInfo& rule, std::deque<Suspicion>& all) : rule_(rule), all_(all) {}

  /// A finding that is certain, at the rule's level. `at` may be null.
  Suspicion& certain(const Node* at, std::string message);
  /// One that is not proved safe.
  Suspicion& possible(const Node* at, std::string message);

 private:
  const RuleInfo& rule_;
  std::deque<Suspicion>& all_;
};

/// What a rule's findings rest on, which decides when it runs and on which graph.
enum class Subject : uint8_t {
  Values,     ///< Before any rerun, which may then confirm them.
  Training,   ///< After the backward steps.
  Placement,  ///< For a live model, on the run on a stand-in device.
};

/// A rule reads the analyses and states findings. It changes nothing and prints nothing.
struct Rule {
  RuleInfo info;
  void (*run)(PassManager&, Findings&);
  Subject subject = Subject::Values;
};

const std::vector<const Rule*>& all_rules();

/// Null if there is no rule of that name.
const Rule* find_rule(std::string_view name);

std::deque<Suspicion> run_rules(PassManager& passes, llvm::ArrayRef<const Rule*> rules);

}  // namespace torchvet
