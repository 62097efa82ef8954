#include "runtime/monitor/watch.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <ranges>

#include "ir/text.h"

namespace torchvet::monitor {
namespace {

using Kind = Origin::Kind;
using Outcomes = std::vector<Outcome>;

/// A healthy run on unnormalised data can need a scale far below 1, but none this small.
constexpr double kHopelessScale = 0x1p-30;

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

bool is_zero(const Summary& seen) {
  return seen.is_finite() && seen.finite.low >= 0 && seen.finite.high <= 0;
}

}  // namespace

bool Watch::Tracked::is_in(size_t optimizer) const {
  return std::ranges::contains(entry.optimizers, optimizer);
}

Watch::Watch(std::unique_ptr<Trainee> trainee, int64_t patience)
    : trainee_(std::move(trainee)), patience_(patience) {}

Watch::~Watch() { monitor_->remove_listener(this); }

void Watch::set_entries(std::vector<WeightEntry> entries) {
  std::map<std::string, History> known;
  for (const Tracked& one : tracked_) known[one.entry.name] = one.history;
  tracked_.clear();
  for (WeightEntry& entry : entries) {
    const History history = known[entry.name];
    tracked_.push_back({std::move(entry), history});
  }
}

void Watch::note_masks() {
  const Outcomes outcomes = read(trainee_->buffers(), Fingerprint::No);
  const std::vector<std::string> names = trainee_->buffer_names();
  for (const auto& [name, outcome] : std::views::zip(names, outcomes))
    buffers_at_start_[name] = outcome.seen;
}

void Watch::set_running(bool is_running) {
  if (is_running && monitor_ != Monitor::of_this_thread())
    std::exchange(monitor_, Monitor::of_this_thread())->remove_listener(this);
  if (is_running) return monitor_->add_listener(shared_from_this());
  monitor_->remove_listener(this);
  for (Tracked& one : tracked_) {
    if (one.entry.is_declared_frozen) one.history = {};
  }
}

void Watch::before_step(size_t optimizer, const at::Tensor& skip_flag, bool is_repeat) {
  const std::vector<Weight> weights = trainee_->weights();
  std::vector<size_t> due;
  std::vector<size_t> stepped;
  std::vector<at::Tensor> values;
  std::vector<at::Tensor> others;
  stepped.reserve(weights.size());
  others.reserve(weights.size());
  for (size_t i = 0; i < tracked_.size(); ++i) {
    const auto& [entry, history] = tracked_[i];
    const bool may_have_thawed =
        (history.bits & kSteppedWhileFrozen) != 0 ||
        (entry.is_declared_frozen &&
         ((history.bits & kHadGradient) != 0 || history.version != version_of(weights[i].value)));
    if (!is_repeat && (!history.fingerprint || history.steps >= patience_ || may_have_thawed)) {
      due.push_back(i);
      values.push_back(weights[i].value);
    }
    if (tracked_[i].is_in(optimizer) && weights[i].gradient.defined()) {
      stepped.push_back(i);
      others.push_back(weights[i].gradient);
    }
  }
  update_threads_ = FloatFlags::threads_for(others);
  llvm::append_range(others, trainee_->buffers());
  if (skip_flag.defined()) others.push_back(skip_flag);

  const auto fingerprints = std::make_shared<Outcomes>();
  if (!values.empty())
    monitor_->ledger.expect(values, Fingerprint::Yes,
                            [fingerprints](const Outcomes& found) { *fingerprints = found; });
  const Outcomes outcomes = read(others, Fingerprint::No);
  has_read_since_scaling_ = true;
  const bool is_skipped = skip_flag.defined() && !is_zero(outcomes.back().seen);
  const OriginPtr last_in_backward =
      is_skipped ? nullptr : monitor_->ledger.take_last_in_backward();

  for (const auto& [i, outcome] : std::views::zip(due, *fingerprints))
    review(tracked_[i], weights[i], outcome);
  for (const auto& [i, outcome] : std::views::zip(stepped, outcomes)) {
    if (is_skipped) break;
    if (!outcome.seen.is_finite())
      return report_gradient(tracked_[i].entry.name, outcome, last_in_backward, "");
    tracked_[i].history.bits |= kHadGradient | (is_zero(outcome.seen) ? 0 : kGradientWasNotZero) |
                                (weights[i].requires_grad ? 0 : kSteppedWhileFrozen);
  }
  check_buffers(c10::ArrayRef(outcomes).slice(
      stepped.size(), outcomes.size() - stepped.size() - (skip_flag.defined() ? 1 : 0)));

  for (const auto& [tracked, weight] : std::views::zip(tracked_, weights)) {
    if (!weight.requires_grad) tracked.history.bits |= kNeededNoGradient;
    if (!is_skipped && !is_repeat && (tracked.is_in(optimizer) || tracked.entry.optimizers.empty()))
      ++tracked.history.steps;
  }
}

void Watch::begin_update() {
  monitor_->set_resting(true);
  // A trap would take the flags for its own operators.
  has_own_flags_ = monitor_->trap() == Trap::Nothing && FloatFlags::are_kept();
  if (has_own_flags_) FloatFlags::take(update_threads_);
}

void Watch::after_step(size_t optimizer, bool is_plain_arithmetic) {
  monitor_->set_resting(false);
  has_reported_since_step_ = false;
  const bool flags_are_clear =
      has_own_flags_ && is_plain_arithmetic && !FloatFlags::take(update_threads_).any();
  std::vector<at::Tensor> values;
  std::vector<std::string> names;
  const std::vector<Weight> weights = trainee_->weights();
  for (const auto& [tracked, weight] : std::views::zip(tracked_, weights)) {
    // A learning rate of NaN raises no flag, but shows in any one parameter.
    const bool is_cleared = flags_are_clear && FloatFlags::cover(weight.value) &&
                            (!values.empty() || weight.value.numel() >= kWorthFlags);
    if (tracked.is_in(optimizer) && weight.gradient.defined() && !is_cleared) {
      values.push_back(weight.value);
      names.push_back(tracked.entry.name);
    }
  }
  // Finding the line takes a walk up the stack, which can wait if the judge is called at once.
  const SiteId site = llvm::any_of(values, is_deferred) ? Monitor::sites().here().id : kNoSite;
  monitor_->ledger.expect(
      values, Fingerprint::No,
      [watch = weak_from_this(), names = std::move(names), site](const Outcomes& outcomes) {
        const auto bad = llvm::find_if(outcomes, [](auto& one) { return !one.seen.is_finite(); });
        if (const auto alive = watch.lock(); alive && bad != outcomes.end()) {
          alive->report_weight(names[bad - outcomes.begin()], bad->seen,
                               " after a step with finite gradients",
                               site == kNoSite ? Monitor::sites().here().id : site);
        }
      });
}

void Watch::finish() {
  const std::vector<Weight> weights = trainee_->weights();
  std::vector<size_t> frozen;
  std::vector<at::Tensor> values;
  for (size_t i = 0; i < tracked_.size(); ++i) {
    const auto& [entry, history] = tracked_[i];
    if (history.fingerprint &&
        (entry.is_declared_frozen || (history.bits & kSteppedWhileFrozen) != 0)) {
      frozen.push_back(i);
      values.push_back(weights[i].value);
    }
  }
  const Outcomes outcomes = read(values, Fingerprint::Yes);
  for (const auto& [i, outcome] : std::views::zip(frozen, outcomes))
    review(tracked_[i], weights[i], outcome);
  if (!has_reported_since_step_) check_buffers(read(trainee_->buffers(), Fingerprint::No));
}

void Watch::check_output(const std::string& name, const at::Tensor& output, Interval allowed,
                         const std::string& module_path) {
  const auto judge = [watch = weak_from_this(), name, allowed, module_path,
                      site = Monitor::sites().here().id,
                      clock = monitor_->ledger.clock()](const Outcomes& outcomes) {
    const Summary& seen = outcomes[0].seen;
    const double low = seen.minus_inf ? -kInf : seen.finite.low;
    const double high = seen.plus_inf ? kInf : seen.finite.high;
    const auto alive = watch.lock();
    if (!alive || (low >= allowed.low && high <= allowed.high)) return;
    Finding finding{.rule = rule_named("range/output"),
                    .verdict = Verdict::Confirmed,
                    .message = format("{0} reaches {1}, outside its range [{2}, {3}]", name,
                                      short_number(low < allowed.low ? low : high),
                                      short_number(allowed.low), short_number(allowed.high)),
                    .location = Monitor::sites().locate(site)};
    finding.location.module_path = module_path;
    alive->trainee_->stop({.finding = std::move(finding), .clock = clock});
  };
  monitor_->ledger.expect(output, Fingerprint::No, judge);
}

void Watch::loss_is_spoiled(const Outcome& loss, SiteId site) {
  const Origin* root = loss.origin ? &loss.origin->root() : nullptr;
  // GradScaler will skip the step and lower its scale.
  if (root != nullptr && root->kind == Kind::Born && root->event.site.caller == Caller::GradScaler)
    return;
  report(format("the loss is {0}", spell(loss.seen)), loss.origin, site, "nan/forward", "");
}

void Watch::scale_was_updated(const at::Tensor& scale, const at::Tensor& skip_flag) {
  const bool was_read = std::exchange(has_read_since_scaling_, false);
  monitor_->ledger.expect({scale, skip_flag}, Fingerprint::No,
                          [watch = weak_from_this()](const Outcomes& outcomes) {
                            const double now = outcomes[0].seen.finite.high;
                            const auto alive = watch.lock();
                            if (alive && now < kHopelessScale && !is_zero(outcomes[1].seen))
                              alive->report_collapse(now);
                          });
  if (was_read) return;
  monitor_->ledger.settle();
  trainee_->meet();
}

Outcomes Watch::read(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint) {
  const auto outcomes = std::make_shared<Outcomes>();
  monitor_->ledger.expect(tensors, fingerprint,
                          [outcomes](const Outcomes& found) { *outcomes = found; });
  monitor_->ledger.settle();
  return std::move(*outcomes);
}

void Watch::review(Tracked& tracked, const Weight& weight, const Outcome& outcome) {
  auto& [entry, history] = tracked;
  // An empty shard, or a tensor subclass that hides its elements, shows nothing.
  if (history.fingerprint && outcome.seen != Summary{}) {
    progress_[entry.name] |= history.bits |
                             (outcome.fingerprint != history.fingerprint ? kChanged : 0) |
                             (entry.optimizers.empty() ? 0 : kInOptimizer) |
                             (entry.is_declared_frozen ? kDeclaredFrozen : 0) |
                             (history.steps < patience_ ? kTooSoon : 0);
  }
  // A mask may be kept as a parameter that needs no gradient.
  const bool may_be_infinite =
      !weight.requires_grad && (!history.fingerprint || history.may_be_infinite);
  history = {.fingerprint = outcome.fingerprint,
             .version = version_of(weight.value),
             .may_be_infinite = may_be_infinite && outcome.seen.has_inf()};
  if (outcome.seen.nan || (outcome.seen.has_inf() && !may_be_infinite))
    report_weight(entry.name, outcome.seen, "", Monitor::sites().here().id);
}

void Watch::check_buffers(c10::ArrayRef<Outcome> outcomes) {
  std::vector<std::string> names;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const auto& [seen, fingerprint, origin] = outcomes[i];
    if (seen.is_finite()) continue;
    if (names.empty()) names = trainee_->buffer_names();
    const std::string& name = names.at(i);
    if (origin && origin->kind == Kind::Written && !origin->has_spread) continue;
    // One that first appears with an infinity is a mask that is built on demand.
    const auto start = buffers_at_start_.find(name);
    const bool is_known = start != buffers_at_start_.end();
    if (seen.nan ? origin || !is_known || !start->second.nan
                 : is_known && start->second.is_finite()) {
      return report(format("the buffer `{0}` is {1}", name, spell(seen)), origin,
                    Monitor::sites().here().id, "nan/state", name);
    }
  }
}

bool Watch::check_weights(SiteId site) {
  std::vector<at::Tensor> values;
  for (const Weight& weight : trainee_->weights()) values.push_back(weight.value);
  const Outcomes outcomes = read(values, Fingerprint::No);
  for (const auto& [tracked, outcome] : std::views::zip(tracked_, outcomes)) {
    if (outcome.seen.nan || (outcome.seen.has_inf() && !tracked.history.may_be_infinite)) {
      report_weight(tracked.entry.name, outcome.seen, "", site);
      return true;
    }
  }
  return false;
}

void Watch::report_gradient(const std::string& name, const Outcome& outcome,
                            const OriginPtr& last_in_backward, const std::string& consequence) {
  const bool is_traced = !last_in_backward || (outcome.origin && outcome.origin->is_made_here());
  report(format("the gradient of `{0}` is {1}{2}", name, spell(outcome.seen), consequence),
         is_traced ? outcome.origin : last_in_backward, Monitor::sites().here().id, "nan/gradient",
         name);
}

void Watch::report_collapse(double scale) {
  const std::string damage =
      format("GradScaler keeps skipping steps, with its scale down to {0}", short_number(scale));
  std::vector<at::Tensor> gradients;
  std::vector<std::string> names;
  const std::vector<Weight> weights = trainee_->weights();
  for (const auto& [tracked, weight] : std::views::zip(tracked_, weights)) {
    if (!weight.gradient.defined()) continue;
    gradients.push_back(weight.gradient);
    names.push_back(tracked.entry.name);
  }
  const Outcomes outcomes = read(gradients, Fingerprint::No);
  const OriginPtr last_in_backward = monitor_->ledger.take_last_in_backward();
  for (const auto& [name, outcome] : std::views::zip(names, outcomes)) {
    if (!outcome.seen.is_finite())
      return report_gradient(name, outcome, last_in_backward, ": " + damage);
  }
  // Another rank's shard has it, or the gradients are gone by the time that a device is read.
  report(damage, last_in_backward, Monitor::sites().here().id, "nan/gradient", "");
}

void Watch::report(const std::string& damage, const OriginPtr& origin, SiteId site,
                   const char* rule, const std::string& tensor) {
  has_reported_since_step_ = true;
  // What no operator made may be a parameter that was ruined between steps.
  const auto is_outside = [](const OriginPtr& one) {
    return one->kind == Kind::Arrived || one->kind == Kind::Uninitialised;
  };
  if ((!origin || is_outside(origin) || (origin->fed_by && is_outside(origin->fed_by))) &&
      check_weights(site))
    return;
  Incident incident = account_of_damage(damage, origin.get(), site, Monitor::sites());
  if (incident.op.empty()) incident.finding.rule = rule_named(rule);
  if (!tensor.empty()) incident.finding.tensors = {tensor};
  trainee_->stop(std::move(incident));
}

void Watch::report_weight(const std::string& name, const Summary& seen, const char* when,
                          SiteId site) {
  trainee_->stop(
      {.finding = {.rule = rule_named("nan/state"),
                   .verdict = Verdict::Confirmed,
                   .message = format("the parameter `{0}` is {1}{2}", name, spell(seen), when),
                   .location = Monitor::sites().locate(site),
                   .tensors = {name}},
       .clock = UINT64_MAX,
       .distance = -1});
}

}  // namespace torchvet::monitor
