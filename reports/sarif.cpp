#include "reports/sarif.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <nlohmann/json.hpp>

#include <ranges>

#include "ir/text.h"
#include "passes/graph_slice.h"
#include "passes/tensor_census.h"
#include "reports/fingerprint.h"
#include "reports/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

/// GitHub code scanning rejects a run with more.
constexpr size_t kMostResults = 25'000;
constexpr const char* kRoot = "%SRCROOT%";

Json artifact(const fs::path& path) {
  std::string text = path.string();
  const bool has_drive = text.size() > 2 && llvm::isAlpha(text[0]) && text.substr(1, 2) == ":\\";
  if (has_drive) std::ranges::replace(text, '\\', '/');
  std::string uri = has_drive            ? "file:///" + text.substr(0, 2)
                    : path.is_absolute() ? "file://"
                                         : "";
  const bool is_relative = uri.empty();
  for (const char c : text.substr(has_drive ? 2 : 0)) {
    const bool plain = llvm::isAlnum(c) || llvm::StringRef("/-._~").contains(c);
    uri += plain ? std::string(1, c) : "%" + llvm::toHex(llvm::StringRef(&c, 1));
  }
  return is_relative ? Json{{"uri", uri}, {"uriBaseId", kRoot}} : Json{{"uri", uri}};
}

/// Plain text, never Markdown, since it holds users' names. Even there `[text](target)` is a link.
Json message(const std::string& text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '(' && escaped.ends_with(']')) escaped += ' ';
    escaped += c;
  }
  return {{"text", escaped}};
}

/// SARIF counts characters, and an excerpt bytes. A region is never empty.
Json region(unsigned line, const Excerpt& excerpt) {
  const auto column_at = [&](size_t offset) -> size_t {
    const auto begins_character = [](char c) { return (c & 0xC0) != 0x80; };
    return 1 + llvm::count_if(as_utf8(excerpt.line.substr(0, offset)), begins_character);
  };
  const size_t start = column_at(excerpt.begin);
  return {{"startLine", line},
          {"startColumn", start},
          {"endLine", line},
          {"endColumn", std::max(column_at(excerpt.end), start + 1)}};
}

Json descriptor_of(const RuleInfo& rule) {
  std::string reason = llvm::StringRef(rule.help).split("\n\n").first.str();
  std::ranges::replace(reason, '\n', ' ');
  const llvm::StringRef family = llvm::StringRef(rule.name).split('/').first;
  const std::string_view severity =
      rule.level == Level::Note ? "recommendation" : name_of(rule.level);
  return {{"id", rule.name},
          {"shortDescription", {{"text", rule.summary}}},
          {"fullDescription", {{"text", format("{0} {1}", rule.summary, reason)}}},
          {"help", {{"text", rule.help}, {"markdown", rule.help}}},
          {"defaultConfiguration", {{"level", name_of(rule.level)}}},
          {"properties",
           {{"tags", Json::array({"correctness", family.str()})}, {"problem.severity", severity}}}};
}

class SarifLog {
 public:
  SarifLog(const Tool& tool, Sources& sources) : tool_(tool), sources_(sources) {}

  void add(const Report& report) {
    for (const auto& [finding, name] :
         std::views::zip(report.findings, fingerprints(report, sources_)))
      results_.emplace_back(finding.level, result(finding, name, report));
    for (const std::string& text : report.assumptions)
      notify("note", report.target + ": assuming " + text);
    for (const std::string& text : report.notices) notify("warning", report.target + ": " + text);
    for (const std::string& op : report.coverage.unmodelled_operators) {
      notify("note", report.target + ": no model for " + op);
    }
    coverage_.push_back({{"target", report.target},
                         {"riskyOperations", report.coverage.risky_operations},
                         {"provedSafe", report.coverage.proved_safe},
                         {"inBaseline", report.in_baseline},
                         {"ignoredByComment", report.ignored_by_comment},
                         {"unmodelledOperators", report.coverage.unmodelled_operators}});
  }

  void notify(const char* level, const std::string& text) {
    notifications_.push_back({{"level", level}, {"message", message(text)}});
  }

  std::string finish(bool successful) && {
    if (results_.size() > kMostResults) {
      notify("warning", format("only the worst {0} of {1} findings are listed", kMostResults,
                               results_.size()));
      std::ranges::stable_sort(results_, std::greater(), &std::pair<Level, Json>::first);
      results_.resize(kMostResults);
    }
    Json rules = Json::array();
    for (const RuleInfo* rule : tool_.rules) rules.push_back(descriptor_of(*rule));
    const Json invocation{{"executionSuccessful", successful},
                          {"toolExecutionNotifications", notifications_}};
    // Without the root's own URI, so that every checkout gives the same log.
    const Json root{{"description", message("The root of the repository.")}};
    Json run{{"tool",
              {{"driver", {{"name", "torchvet"}, {"version", tool_.version}, {"rules", rules}}}}},
             {"invocations", Json::array({invocation})},
             {"originalUriBaseIds", {{kRoot, root}}},
             {"columnKind", "unicodeCodePoints"},
             {"properties", {{"coverage", coverage_}}},
             {"results", Json::array()}};
    for (auto& [level, result] : results_) run["results"].push_back(std::move(result));
    Json log{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"}, {"version", "2.1.0"}};
    log["runs"].push_back(std::move(run));
    return log.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
  }

 private:
  Json physical(const Frame& frame) {
    return {{"artifactLocation", artifact(sources_.repository_path(frame))},
            {"region", region(frame.line, sources_.excerpt(frame))}};
  }

  Json remark(const Frame& frame, const std::string& text) {
    return {{"physicalLocation", physical(frame)}, {"message", message(text)}};
  }

  /// The archive, or the file in `train.py:build`. Empty for a module in memory.
  fs::path file_of(const std::string& target) const {
    for (const std::string& path : {target, target.substr(0, target.rfind(':'))}) {
      std::error_code absent;
      if (fs::is_regular_file(path, absent)) return sources_.repository_path(path);
    }
    return {};
  }

  /// Code scanning drops a result that has no file or no region.
  Json place_of(const Finding& finding, const Report& report) {
    if (const Frame* frame = sources_.reviewed_frame(finding.location)) return physical(*frame);
    const fs::path file = file_of(report.target);
    const Frame* first =
        report.census ? sources_.reviewed_frame(report.census->first_line) : nullptr;
    if (file.empty() && first != nullptr) return physical(*first);
    return {{"artifactLocation", artifact(file.empty() ? fs::path(report.target) : file)},
            {"region", region(1, {})}};
  }

  Json related_to(const Finding& finding) {
    Json related = Json::array();
    const auto add = [&](const Frame* frame, const std::string& text) {
      if (frame == nullptr) return;
      related.push_back(remark(*frame, text));
      related.back()["id"] = related.size() - 1;
    };
    for (const Label& label : finding.labels) add(label.location.user_frame(), label.text);
    if (finding.location.user_frame() != sources_.reviewed_frame(finding.location))
      add(finding.location.user_frame(), finding.message);
    return related;
  }

  /// The steps from the input or tensor to the fault. Empty if there is only one.
  Json flow_to(const Finding& finding) {
    Json flow = Json::array();
    if (!finding.slice) return flow;
    for (const size_t index : finding.slice->path) {
      const GraphSlice::Step& step = finding.slice->steps[index];
      const Frame* frame = step.location.user_frame();
      if (frame == nullptr) continue;
      const bool is_operation = step.kind == "operation";
      std::string text = is_operation        ? step.name
                         : step.name.empty() ? "a " + step.kind
                                             : format("{0} `{1}`", step.kind, step.name);
      if (step.range)
        text += (is_operation ? " gives " : " in ") + describe(*step.range, step.type.dtype);
      flow.push_back({{"location", remark(*frame, index == 0 ? finding.message : text)}});
    }
    return flow.size() > 1 ? flow : Json::array();
  }

  Json result(const Finding& finding, const std::string& fingerprint, const Report& report) {
    Json location{{"physicalLocation", place_of(finding, report)}};
    for (const std::string& name : finding.tensors) {
      location["logicalLocations"].push_back({{"fullyQualifiedName", name}, {"kind", "member"}});
    }

    std::string text = finding.message + ".";
    const Frame* frame = finding.location.user_frame();
    if (frame != sources_.reviewed_frame(finding.location))
      text +=
          format(" It happens at {0}:{1}.", fs::path(frame->file).filename().string(), frame->line);
    for (const std::string& note : finding.notes) text += " Note: " + note + ".";
    if (!finding.evidence.empty())
      text += format(" It is {0}: {1}.", name_of(finding.verdict), finding.evidence);
    Json properties{{"verdict", name_of(finding.verdict)}};
    if (finding.runs > 0) properties["runs"] = finding.runs;
    if (!finding.witness.empty()) properties["witness"] = finding.witness;
    if (!finding.fix.empty()) {
      text += " Fix: " + finding.fix + (finding.fix_is_proved ? " (proved safe)." : ".");
      properties["fix"] = finding.fix;
      properties["fixProvedSafe"] = finding.fix_is_proved;
    }

    const fs::path target = file_of(report.target);
    Json entry{{"ruleId", finding.rule->name},
               {"ruleIndex", llvm::find(tool_.rules, finding.rule) - tool_.rules.begin()},
               {"level", name_of(finding.level)},
               {"message", message(text)},
               {"analysisTarget", artifact(target.empty() ? fs::path(report.target) : target)},
               {"locations", Json::array({location})},
               // Code scanning reads the first key alone.
               {"partialFingerprints",
                {{"primaryLocationLineHash", fingerprint}, {"torchvet/v1", fingerprint}}},
               {"properties", properties}};
    if (Json related = related_to(finding); !related.empty())
      entry["relatedLocations"] = std::move(related);
    if (Json flow = flow_to(finding); !flow.empty())
      entry["codeFlows"][0]["threadFlows"][0]["locations"] = std::move(flow);
    return entry;
  }

  const Tool& tool_;
  Sources& sources_;
  std::vector<std::pair<Level, Json>> results_;
  Json notifications_ = Json::array();
  Json coverage_ = Json::array();
};

}  // namespace

std::string render_sarif(std::span<const Report> reports, std::span<const std::string> failures,
                         const Tool& tool, Sources& sources) {
  SarifLog log(tool, sources);
  for (const Report& report : reports) log.add(report);
  for (const std::string& failure : failures) log.notify("error", failure);
  return std::move(log).finish(failures.empty());
}

}  // namespace torchvet
