#include "runtime/checked_run.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <ranges>

#include "ir/error.h"
#include "ir/text.h"
#include "runtime/probe.h"

namespace torchvet {
namespace {

/// "`x[0, 2]` is 7", for the first element that `outside` marks.
std::string first_element(const Input& input, const at::Tensor& values, const at::Tensor& outside) {
  const int64_t flat = outside.flatten().to(at::kByte).argmax().item<int64_t>();
  std::vector<std::string> position(values.dim());
  for (int64_t dim = values.dim(), rest = flat; dim-- > 0; rest /= values.size(dim))
    position[dim] = std::to_string(rest % values.size(dim));
  return format("`{0}{1}` is {2}", input.name,
                position.empty() ? "" : "[" + llvm::join(position, ", ") + "]",
                short_number(values.flatten()[flat].item<double>()));
}

void check_input(const Input& input, const at::Tensor& given, const std::string& batch, bool spoils,
                 PassManager& passes, Findings& findings) {
  if (given.is_complex() || given.layout() != at::kStrided) return;
  const at::Tensor values = given.to(at::kDouble);
  const Summary seen = probe(values);
  const bool harms = spoils && !seen.is_finite();
  if (!harms && !input.declared) return;
  const at::Tensor outside =
      harms ? values.isfinite().logical_not()
            : values.ge(input.range.low()).logical_and(values.le(input.range.high())).logical_not();
  const auto count = outside.sum().item<int64_t>();
  if (count == 0) return;
  const std::string range = describe(input.range, input.value->type.dtype);
  Finding& finding = findings
                         .certain(passes.first_use(*input.value),
                                  harms ? format("`{0}` is not finite", input.name)
                                        : format("`{0}` leaves its range {1}", input.name, range))
                         .finding;
  finding.verdict = Verdict::Confirmed;
  finding.level = harms ? Level::Error : Level::Warning;
  finding.evidence = format("on {0}, {1} ({2} of {3} elements are outside)", batch,
                            first_element(input, values, outside), count, values.numel());
  finding.fix = harms ? "clean or drop such samples where the data is loaded"
                      : "scale the data, or declare the range that it really has";
}

}  // namespace

std::vector<std::string> run_batch(const std::string& name, std::deque<Suspicion>& suspicions,
                                   const Model& model, PassManager& passes,
                                   const RerunOptions& options) {
  if (const auto reason = Reruns::obstacle(model, passes))
    throw InputError("it cannot be run, since " + *reason);
  if (!llvm::all_of(model.example, has_data))
    throw InputError(name + " has tensors without data; save a real batch");
  Reruns reruns(suspicions, model, passes, options);
  if (!reruns.run_real({.inputs = model.example}, name)) throw InputError(reruns.notices.back());
  reruns.give_up();
  Findings findings(find_rule("range/input")->info, suspicions);
  for (const auto& [input, given] : std::views::zip(model.graph.inputs, model.example)) {
    check_input(input, given, name, reruns.spoiled_by_data, passes, findings);
  }
  return std::move(reruns.notices);
}

}  // namespace torchvet
