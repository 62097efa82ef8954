// The page gets the reports as JSON, and reports/page/page.js shows each string of it as text.

#include "reports/html.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Base64.h>
#include <llvm/Support/SHA256.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "ir/text.h"
#include "page_files.h"
#include "passes/graph_slice.h"
#include "passes/tensor_census.h"
#include "reports/text.h"

namespace torchvet {
namespace {

using Json = nlohmann::json;

constexpr unsigned kContextLines = 2;
constexpr size_t kLongestLine = 400;

std::string escaped(const std::string& text) {
  std::string html;
  llvm::raw_string_ostream stream(html);
  llvm::printHTMLEscaped(text, stream);
  return stream.str();
}

void make_printable(Json& data) {
  if (data.is_string()) data = printable(data.get_ref<const std::string&>());
  if (!data.is_structured()) return;
  for (Json& part : data) make_printable(part);
}

/// A `<` could end the script element that holds it.
std::string embedded(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', true)) text += c == '<' ? "\\u003c" : std::string(1, c);
  return text;
}

Json tensors_of(const TensorCensus& census) {
  constexpr std::array kTraining{"never", "unknown", "frozen", "state", "trains"};
  Json tensors = Json::array();
  for (const TensorCensus::Entry& tensor : census.tensors) {
    tensors.push_back({{"names", tensor.names},
                       {"kind", tensor.kind},
                       {"type", to_text(tensor.type)},
                       {"elements", std::max<int64_t>(tensor.type.count(), 0)},
                       {"training", kTraining[static_cast<size_t>(tensor.training)]},
                       {"device", tensor.device},
                       {"moves", tensor.moves}});
  }
  return tensors;
}

class PageData {
 public:
  explicit PageData(Sources& sources) : sources_(sources) {}

  Json of(const Report& report) {
    Json findings = Json::array();
    for (const Finding& finding : report.findings) findings.push_back(of(finding));
    return {{"target", report.target},
            {"findings", std::move(findings)},
            {"risky", report.coverage.risky_operations},
            {"proved", report.coverage.proved_safe},
            {"inBaseline", report.in_baseline},
            {"ignored", report.ignored_by_comment},
            {"unmodelled", report.coverage.unmodelled_operators},
            {"assumptions", report.assumptions},
            {"notices", report.notices},
            {"tensors", report.census ? tensors_of(*report.census) : Json::array()}};
  }

 private:
  Json of(const Frame* frame) {
    if (frame == nullptr) return nullptr;
    return {{"file", sources_.shown_path(*frame).string()},
            {"line", frame->line},
            {"function", frame->function}};
  }

  Json of(const Finding& finding) {
    Json calls = Json::array();
    if (finding.location.stack) {
      for (const Frame& frame : *finding.location.stack) {
        if (frame.line > 0 && !frame.is_inside_torch()) calls.push_back(of(&frame));
      }
    }
    return {{"rule", finding.rule->name},
            {"level", name_of(finding.level)},
            {"verdict", name_of(finding.verdict)},
            {"message", finding.message},
            {"place", of(finding.location.user_frame())},
            {"module", finding.location.module_path},
            {"calls", std::move(calls)},
            {"source", source_of(finding)},
            {"tensors", finding.tensors},
            {"notes", finding.notes},
            {"evidence", finding.evidence},
            {"witness", finding.witness},
            {"fix", finding.fix},
            {"fixIsProved", finding.fix_is_proved},
            {"graph", finding.slice ? of(*finding.slice) : Json()}};
  }

  Json of(const GraphSlice& slice) {
    Json steps = Json::array();
    for (const GraphSlice::Step& step : slice.steps) {
      steps.push_back({{"kind", step.kind},
                       {"name", step.name},
                       {"literals", step.literals},
                       {"type", step.type.is_numeric() ? to_text(step.type) : ""},
                       {"range", step.range ? describe(*step.range, step.type.dtype) : ""},
                       {"place", of(step.location.user_frame())},
                       {"module", step.location.module_path},
                       {"isCut", step.has_unshown_inputs}});
    }
    Json edges = Json::array();
    for (const GraphSlice::Edge& edge : slice.edges)
      edges.push_back({{"from", edge.from}, {"to", edge.to}, {"skipped", edge.skipped}});
    return {{"steps", std::move(steps)}, {"edges", std::move(edges)}, {"path", slice.path}};
  }

  /// For each file, its marked lines and those around them. The finding's own file comes last.
  Json source_of(const Finding& finding) {
    std::vector<std::pair<std::string, std::map<unsigned, Json>>> files;
    const auto mark = [&](const Frame* frame, const std::string& label) {
      if (frame == nullptr) return;
      const std::string path = sources_.shown_path(*frame).string();
      if (files.empty() || files.back().first != path) files.emplace_back().first = path;
      add_lines(*frame, label, files.back().second);
    };
    for (const Label& label : finding.labels) mark(label.location.user_frame(), label.text);
    mark(finding.location.user_frame(), "");

    Json source = Json::array();
    for (auto& [path, lines] : files) {
      Json rows = Json::array();
      for (auto& [number, line] : lines) {
        line["number"] = number;
        rows.push_back(std::move(line));
      }
      source.push_back({{"file", path}, {"lines", std::move(rows)}});
    }
    return source;
  }

  /// A line is its parts, of which the second is marked. No label stands for the fault itself.
  void add_lines(const Frame& frame, const std::string& label, std::map<unsigned, Json>& lines) {
    const Excerpt excerpt = sources_.excerpt(frame);
    if (excerpt.is_in_file) {
      const std::vector<std::string>& file = sources_.lines(frame);
      const size_t last = std::min<size_t>(frame.line + kContextLines, file.size());
      for (unsigned n = std::max(frame.line, kContextLines + 1) - kContextLines; n <= last; ++n)
        lines.try_emplace(n, Json{{"parts", Json::array({file[n - 1].substr(0, kLongestLine)})}});
    }
    const llvm::StringRef text = llvm::StringRef(excerpt.line).take_front(kLongestLine);
    Json& line = lines[frame.line];
    line["parts"] = {text.take_front(excerpt.begin).str(),
                     text.slice(excerpt.begin, excerpt.end).str(), text.substr(excerpt.end).str()};
    if (label.empty()) {
      line["isFault"] = true;
    } else {
      line["labels"].push_back(label);
    }
  }

  Sources& sources_;
};

}  // namespace

std::string render_html(std::span<const Report> reports, std::span<const std::string> failures,
                        const Tool& tool, Sources& sources) {
  Json data{{"version", tool.version},
            {"models", Json::array()},
            {"failures", std::vector(failures.begin(), failures.end())}};
  for (const Report& report : reports) data["models"].push_back(PageData(sources).of(report));
  make_printable(data);
  for (const Report& report : reports) {
    for (const Finding& finding : report.findings) {
      const RuleInfo& rule = *finding.rule;
      data["rules"][std::string(rule.name)] = format("{0}\n\n{1}", rule.summary, rule.help);
    }
  }

  std::string text = render_text(reports, sources, false);
  for (const std::string& failure : failures) text += "not checked: " + printable(failure) + '\n';
  const std::string script =
      format("/*\n{0}*/\n{1}\n{2}", page::kDagreLicense, page::kDagre, page::kScript);
  const auto hash = llvm::SHA256::hash(llvm::arrayRefFromStringRef(script));
  const std::string title =
      reports.size() == 1 ? printable(reports[0].target) : counted(reports.size(), "model");
  return format(page::kFrame, llvm::encodeBase64(hash), escaped(title), page::kStyle, escaped(text),
                embedded(data), script);
}

}  // namespace torchvet
