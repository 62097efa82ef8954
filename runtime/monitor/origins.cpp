#include "runtime/monitor/origins.h"

#include <llvm/ADT/STLExtras.h>

#include <ranges>

namespace torchvet::monitor {
namespace {

using Kind = Origin::Kind;

constexpr size_t kSweepEvery = 64;

bool tells_more(const Origin& one, const Origin& other) {
  return std::pair(one.kind, one.event.clock) < std::pair(other.kind, other.event.clock);
}

bool feeds(const Sighting& operand, const Sighting& result) {
  return operand.index == result.index || operand.index == Sighting::kNoIndex ||
         result.index == Sighting::kNoIndex;
}

OriginPtr begin_at(const Event& event, const Sighting& result, Kind kind, Bad bad,
                   OriginPtr fed_by = nullptr) {
  Origin origin{kind, bad, event, std::move(fed_by)};
  llvm::erase_if(origin.event.operands, [&](const Sighting& one) { return !feeds(one, result); });
  origin.event.results = {result};
  return std::make_shared<const Origin>(std::move(origin));
}

}  // namespace

OriginPtr Origins::of(const Sighting& tensor, Bad bad) const {
  const auto found = taints_.find(tensor.key());
  return found == taints_.end() ? nullptr : found->second.by_kind[static_cast<size_t>(bad)];
}

void Origins::set(const Sighting& tensor, Bad bad, OriginPtr origin) {
  if (tensor.key() == nullptr || (!origin && !(tensor.fills_storage && knows(tensor.key()))))
    return;
  auto& by_kind = taints_.try_emplace(tensor.key(), Taint{tensor.storage}).first->second.by_kind;
  by_kind[static_cast<size_t>(bad)] = std::move(origin);
  if (!by_kind[0] && !by_kind[1]) taints_.erase(tensor.key());
  is_empty_ = taints_.empty();
}

void Origins::mark_uninitialised(const Sighting& tensor) {
  static const auto kUninitialised = std::make_shared<const Origin>(Origin{Kind::Uninitialised});
  for (const Bad bad : {Bad::NaN, Bad::Inf}) set(tensor, bad, kUninitialised);
}

OriginPtr Origins::inherited(const Event& event, const Sighting& result, Bad bad) {
  OriginPtr best;
  for (const Sighting& operand : event.operands) {
    if (!feeds(operand, result) || (operand.seen && !holds(*operand.seen, bad))) continue;
    OriginPtr origin = of(operand, bad);
    if (!origin && operand.seen) {
      origin = begin_at(event, result, Kind::Arrived, bad);
      set(operand, bad, origin);
    }
    if (origin && (!best || tells_more(*origin, *best))) best = std::move(origin);
  }
  if (holds(event.literals, bad) && (!best || best->kind >= Kind::Written))
    return begin_at(event, result, Kind::Written, bad);
  return best;
}

OriginPtr Origins::explain(const Event& event, const Sighting& result, Bad bad) {
  if (result.seen && !holds(*result.seen, bad)) return nullptr;
  if (event.op->kind == Traits::Kind::Adopts && bad == Bad::Inf)
    return begin_at(event, result, Kind::Written, bad);
  if (OriginPtr origin = inherited(event, result, bad); origin || !result.seen) {
    const bool spreads = origin && origin->kind == Kind::Written && !origin->has_spread &&
                         event.computes && origin->event.clock != event.clock;
    if (!spreads) return origin;
    auto spread = std::make_shared<Origin>(*origin);
    spread->has_spread = true;
    return spread;
  }
  if (!event.computes || !(bad == Bad::NaN ? event.flags.made_nan : event.flags.made_inf))
    return begin_at(event, result, Kind::Arrived, bad);
  OriginPtr infinity = bad == Bad::NaN ? inherited(event, result, Bad::Inf) : nullptr;
  if (infinity && infinity->kind == Kind::Uninitialised) return infinity;
  return begin_at(event, result, Kind::Born, bad, std::move(infinity));
}

OriginPtr Origins::follow(const Event& event) {
  // A result may overwrite an operand that another result still has to be explained by.
  llvm::SmallVector<std::array<OriginPtr, 2>, 1> explained;
  for (const Sighting& result : event.results)
    explained.push_back({explain(event, result, Bad::NaN), explain(event, result, Bad::Inf)});
  for (const auto& [result, origins] : std::views::zip(event.results, explained)) {
    set(result, Bad::NaN, origins[0]);
    set(result, Bad::Inf, origins[1]);
  }
  for (const Bad bad : {Bad::NaN, Bad::Inf}) {
    for (const auto& origins : explained) {
      const OriginPtr& origin = origins[static_cast<size_t>(bad)];
      if (origin && origin->kind == Kind::Born && origin->event.clock == event.clock) return origin;
    }
  }
  return nullptr;
}

void Origins::sweep() {
  if (taints_.size() < next_sweep_) return;
  for (auto entry = taints_.begin(); entry != taints_.end(); ++entry) {
    if (entry->second.storage.expired()) taints_.erase(entry);
  }
  is_empty_ = taints_.empty();
  next_sweep_ = 2 * taints_.size() + kSweepEvery;
}

}  // namespace torchvet::monitor
