#include "reports/sarif.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <nlohmann/json.hpp>

#include "ir/text.h"

namespace torchvet {
namespace {

using Json = nlohmann::ordered_json;

std::string uri_of(const std::filesystem::path& path) {
  std::string uri = path.is_absolute() ? "file://" : "";
  for (const char c : path.string()) {
    const bool plain = llvm::isAlnum(c) || llvm::StringRef("/-._~").contains(c);
    uri += plain ? std::string(1, c) : "%" + llvm::toHex(llvm::StringRef(&c, 1));
  }
  return uri;
}

/// In a SARIF message, `[text](target)` is a link.
Json message(const std::string& text) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' && i > 0 && text[i - 1] == ']') escaped += ' ';
    escaped += text[i];
  }
  return {{"text", escaped}};
}

/// SARIF counts characters, and a frame bytes.
size_t column_of(const std::string& line, size_t byte_column) {
  const auto before = llvm::StringRef(line).take_front(byte_column - 1);
  return byte_column - llvm::count_if(before, [](char c) { return (c & 0xC0) == 0x80; });
}

class SarifLog {
 public:
  SarifLog(const Tool& tool, Sources& sources) : tool_(tool), sources_(sources) {}

  void add(const Report& report) {
    for (const Finding& finding : report.findings) results_.push_back(result(finding, report));
    for (const std::string& text : report.assumptions)
      notify("note", report.target + ": assuming " + text);
    for (const std::string& text : report.notices) notify("warning", report.target + ": " + text);
    for (const std::string& op : report.coverage.unmodelled_operators) {
      notify("note", report.target + ": no model for " + op);
    }
    coverage_.push_back({{"target", report.target},
                         {"riskyOperations", report.coverage.risky_operations},
                         {"provedSafe", report.coverage.proved_safe},
                         {"unmodelledOperators", report.coverage.unmodelled_operators}});
  }

  void notify(const char* level, const std::string& text) {
    notifications_.push_back({{"level", level}, {"message", message(text)}});
  }

  std::string finish(bool successful) const {
    Json rules = Json::array();
    for (const RuleInfo* rule : tool_.rules) {
      rules.push_back({{"id", rule->name},
                       {"shortDescription", {{"text", rule->summary}}},
                       {"help", {{"text", rule->help}, {"markdown", rule->help}}},
                       {"defaultConfiguration", {{"level", name_of(rule->level)}}}});
    }
    const Json invocation{{"executionSuccessful", successful},
                          {"toolExecutionNotifications", notifications_}};
    const Json run{
        {"tool",
         {{"driver", {{"name", "torchvet"}, {"version", tool_.version}, {"rules", rules}}}}},
        {"invocations", Json::array({invocation})},
        {"columnKind", "unicodeCodePoints"},
        {"results", results_},
        {"properties", {{"coverage", coverage_}}}};
    const Json log{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                   {"version", "2.1.0"},
                   {"runs", Json::array({run})}};
    return log.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  }

 private:
  Json artifact(const std::string& file) const {
    return {{"uri", uri_of(sources_.shown_path(file))}};
  }

  Json physical(const Frame& frame) const {
    Json region{{"startLine", frame.line}};
    if (frame.column > 0) region["startColumn"] = column_of(frame.text, frame.column);
    if (frame.end_column > frame.column)
      region["endColumn"] = column_of(frame.text, frame.end_column);
    return {{"artifactLocation", artifact(frame.file)}, {"region", region}};
  }

  Json result(const Finding& finding, const Report& report) const {
    const Frame* frame = finding.location.user_frame();
    Json location{{"physicalLocation", frame == nullptr
                                           ? Json{{"artifactLocation", artifact(report.target)}}
                                           : physical(*frame)}};
    for (const std::string& name : finding.tensors) {
      location["logicalLocations"].push_back({{"fullyQualifiedName", name}, {"kind", "member"}});
    }

    std::string text = finding.message + ".";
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

    Json entry{{"ruleId", finding.rule->name},
               {"ruleIndex", llvm::find(tool_.rules, finding.rule) - tool_.rules.begin()},
               {"level", name_of(finding.level)},
               {"message", message(text)},
               {"analysisTarget", artifact(report.target)},
               {"locations", Json::array({location})},
               {"properties", properties}};
    for (const Label& label : finding.labels) {
      const Frame* other = label.location.user_frame();
      if (other == nullptr) continue;
      Json& related = entry["relatedLocations"];
      related.push_back({{"id", related.size()},
                         {"physicalLocation", physical(*other)},
                         {"message", message(label.text)}});
    }
    return entry;
  }

  const Tool& tool_;
  Sources& sources_;
  Json results_ = Json::array();
  Json notifications_ = Json::array();
  Json coverage_ = Json::array();
};

}  // namespace

std::string render_sarif(std::span<const Report> reports, std::span<const std::string> failures,
                         const Tool& tool, Sources& sources) {
  SarifLog log(tool, sources);
  for (const Report& report : reports) log.add(report);
  for (const std::string& failure : failures) log.notify("error", failure);
  return log.finish(failures.empty());
}

}  // namespace torchvet
