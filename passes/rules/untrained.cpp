#include "passes/rules/untrained.h"

#include <map>

#include "ir/text.h"

namespace torchvet::rules {
namespace {

using Doubt = Judgement::Doubt;

void weigh(Doubt doubt, Reach reach, const std::optional<TrainingEvidence>& evidence,
           Finding& finding) {
  if (evidence) {
    finding.verdict = Verdict::Confirmed;
    finding.evidence =
        format("{0} gave {1}", counted(evidence->steps, "backward step"),
               reach == Reach::Zero ? "no gradient above rounding noise" : "no gradient");
  }
  if (doubt == Doubt::None || (doubt == Doubt::OtherPath && evidence)) return;
  finding.level = doubt == Doubt::LikelyOtherPath ? Level::Note : Level::Warning;
  if (doubt == Doubt::OnlySteps) return;
  finding.verdict =
      evidence && doubt == Doubt::LikelyOtherPath ? Verdict::Unconfirmed : Verdict::Possible;
  finding.notes.emplace_back(
      doubt == Doubt::CustomBackwardLost
          ? "an exported program keeps no custom backward"
          : "the code looks at data or draws random numbers, so another run may differ");
}

}  // namespace

void report_untrained(Reach reach, PassManager& passes, Findings& findings,
                      llvm::function_ref<void(const TensorGroup&, Finding&)> word) {
  std::map<Doubt, std::vector<TensorGroup>> groups;
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (!is_meant_to_train(tensor, passes.settings())) continue;
    const Judgement judgement = judge(tensor, passes);
    if (judgement.reach == reach) add_by_line(groups[judgement.doubt], judgement.node, tensor);
  }
  for (const auto& [doubt, by_line] : groups) {
    for (const TensorGroup& group : by_line) {
      Finding& finding = findings.certain(group.node, "").finding;
      finding.tensors = group.names;
      word(group, finding);
      weigh(doubt, reach, passes.evidence, finding);
    }
  }
}

}  // namespace torchvet::rules
