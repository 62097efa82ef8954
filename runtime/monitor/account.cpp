#include "runtime/monitor/account.h"

#include <llvm/ADT/StringExtras.h>

#include "bridge/values.h"
#include "ir/text.h"
#include "passes/rule.h"

namespace torchvet::monitor {
namespace {

using Kind = Origin::Kind;

constexpr size_t kMostOperands = 4;

std::string value_of(const Origin& origin) {
  if (origin.bad == Bad::NaN) return "NaN";
  const Event& event = origin.event;
  const Summary& seen = event.results[0].seen.value_or(event.literals);
  return seen.minus_inf == seen.plus_inf ? "infinity" : seen.minus_inf ? "-inf" : "inf";
}

/// "`log`", or "the derivative `SqrtBackward0`".
std::string actor_of(const Event& event) {
  if (event.derivative.empty()) return format("`{0}`", event.op->name);
  const llvm::StringRef node = event.derivative;
  return format("the derivative `{0}`", node.substr(node.rfind(':') + 1));
}

std::string deed_of(const Origin& origin) {
  constexpr std::array kDeeds{"{0} gave {1}", "{0} got {1} that no watched operator had made",
                              "{0} was told to write {1}"};
  return format(kDeeds.at(static_cast<size_t>(origin.kind)), actor_of(origin.event),
                value_of(origin));
}

Location place_of(const Event& event, Sites& sites) {
  const bool is_forward = event.derivative.empty() || event.forward_site == kNoSite;
  return sites.locate(is_forward ? event.site.id : event.forward_site);
}

std::string describe_operand(const Sighting& operand) {
  const DType dtype = from_torch(operand.dtype);
  const std::string type =
      to_text(Type::tensor(dtype, Shape(operand.sizes.begin(), operand.sizes.end())));
  return operand.seen ? format("{0} in {1}", type, describe(operand.seen->range(), dtype)) : type;
}

void add_operands(const Origin& origin, Finding& finding) {
  std::vector<std::string> operands;
  for (const Sighting& operand :
       llvm::ArrayRef<Sighting>(origin.event.operands).take_front(kMostOperands))
    operands.push_back(describe_operand(operand));
  if (operands.empty()) return;
  finding.notes.push_back(
      format(origin.event.derivative.empty() ? "`{0}` got {1}" : "its `{0}` got {1}",
             origin.event.op->name, llvm::join(operands, " and ")));
}

Incident blame(const Origin& origin, Sites& sites) {
  const Event& event = origin.event;
  const bool is_backward = !event.derivative.empty();
  Incident incident{
      .finding = {.rule = rule_named(event.is_in_backward ? "nan/gradient" : "nan/forward"),
                  .verdict = Verdict::Confirmed,
                  .message = deed_of(origin),
                  .location = place_of(event, sites)},
      .op = is_backward ? event.derivative : event.op->name,
      .clock = event.clock};
  incident.distance = !event.is_in_backward ? 0 : origin.is_made_here() ? 1 : 2;
  if (is_backward && event.site.id != kNoSite && event.site.caller != Caller::Engine)
    incident.finding.labels.push_back({sites.locate(event.site.id), "computed here in backward"});
  add_operands(origin, incident.finding);
  return incident;
}

void add_label(const Origin& origin, const char* pattern, Finding& finding, Sites& sites) {
  finding.labels.push_back({place_of(origin.event, sites), format(pattern, deed_of(origin))});
}

}  // namespace

const RuleInfo* rule_named(std::string_view name) { return &find_rule(name)->info; }

const char* spell(const Summary& summary) { return summary.nan ? "NaN" : "infinite"; }

Incident account_of_birth(const Origin& birth, Sites& sites) {
  Incident incident = blame(birth, sites);
  if (birth.fed_by) add_label(*birth.fed_by, "before that, {0}", incident.finding, sites);
  if (birth.fed_by && birth.fed_by->kind == Kind::Born)
    add_operands(*birth.fed_by, incident.finding);
  return incident;
}

Incident account_of_damage(const std::string& damage, const Origin* origin, SiteId site,
                           Sites& sites) {
  if (origin == nullptr || origin->kind == Kind::Uninitialised) {
    return {.finding = {.rule = rule_named("nan/forward"),
                        .verdict = Verdict::Confirmed,
                        .message = damage,
                        .location = sites.locate(site),
                        .notes = {origin == nullptr
                                      ? "no watched operator made it: it came from compiled code, "
                                        "a custom kernel, another thread or another rank"
                                      : "it was in memory from torch.empty that no watched "
                                        "operator had filled"}},
            .clock = UINT64_MAX,
            .distance = 3};
  }
  const Origin& root = origin->root();
  Incident incident = account_of_birth(root, sites);
  if (&root != origin) add_label(*origin, "from that, {0}", incident.finding, sites);
  incident.finding.message += ", and " + damage;
  return incident;
}

std::string origin_in_brief(const Origin& origin, Sites& sites) {
  if (origin.kind == Kind::Uninitialised) return "an operand holds memory from torch.empty";
  const Location location = place_of(origin.root().event, sites);
  const Frame* frame = location.user_frame();
  return format("an operand holds NaN, since {0}{1}", deed_of(origin.root()),
                frame == nullptr ? "" : format(" at {0}:{1}", frame->file, frame->line));
}

}  // namespace torchvet::monitor
