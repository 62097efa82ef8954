#include "reports/text.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Unicode.h>

#include <array>

#include "ir/text.h"

namespace torchvet {
namespace {

constexpr size_t kLongestExcerpt = 200;

/// A source line with one of its expressions underlined.
struct Mark {
  const Frame* frame;
  char underline;
  std::string text;
};

class TextReport {
 public:
  TextReport(Sources& sources, bool colour) : sources_(sources), colour_(colour) {}

  void add(const Report& report, bool named) {
    if (!out_.empty()) out_ += '\n';
    if (named) out_ += painted("1", printable(report.target)) + "\n\n";
    std::array<size_t, 3> counts{};
    for (const Finding& finding : report.findings) {
      add(finding, report.target);
      out_ += '\n';
      ++counts[static_cast<size_t>(finding.level)];
    }
    for (const std::string& notice : report.notices) out_ += "notice: " + printable(notice) + '\n';
    out_ += "assuming:\n";
    for (const std::string& assumption : report.assumptions)
      out_ += "  " + printable(assumption) + '\n';

    std::vector<std::string> totals;
    for (const Level level : {Level::Error, Level::Warning, Level::Note}) {
      const size_t count = counts[static_cast<size_t>(level)];
      if (count > 0) totals.push_back(counted(count, name_of(level)));
    }
    if (totals.empty())
      totals.emplace_back(report.in_baseline > 0 ? "no new findings" : "no findings");
    if (report.in_baseline > 0) totals.push_back(format("{0} in the baseline", report.in_baseline));
    if (report.ignored_by_comment > 0)
      totals.push_back(format("{0} ignored by comment", report.ignored_by_comment));
    const Coverage& coverage = report.coverage;
    const auto& unmodelled = coverage.unmodelled_operators;
    out_ += format("\n{0}; {1} of {2} proved safe; {3}\n", painted("1", llvm::join(totals, ", ")),
                   coverage.proved_safe, counted(coverage.risky_operations, "risky operation"),
                   unmodelled.empty()
                       ? "every operator modelled"
                       : "no model for " + printable(listed(unmodelled, unmodelled.size())));
  }

  void add(const Finding& finding, const std::string& target) {
    constexpr std::array kColours{"1;36", "1;33", "1;31"};
    const char* colour = kColours[static_cast<size_t>(finding.level)];
    out_ += painted(colour, format("{0}[{1}]", name_of(finding.level), finding.rule->name));
    out_ += painted("1", ": " + printable(finding.message)) + '\n';

    const Frame* frame = finding.location.user_frame();
    std::vector<Mark> marks;
    for (const Label& label : finding.labels) {
      if (const Frame* other = label.location.user_frame())
        marks.push_back({other, '-', label.text});
    }
    if (frame != nullptr) marks.push_back({frame, '^', ""});
    gutter_ = 2;
    for (const Mark& mark : marks)
      gutter_ = std::max(gutter_, std::to_string(mark.frame->line).size());

    std::string where = frame == nullptr ? printable(target) : place(*frame);
    if (frame != nullptr && !frame->function.empty()) where += "  in " + printable(frame->function);
    if (!finding.location.module_path.empty()) {
      where += "  (module " + printable(finding.location.module_path) + ")";
    }
    if (!where.empty()) out_ += std::string(gutter_, ' ') + "--> " + where + '\n';
    add(marks, frame, colour);

    for (const std::string& note : finding.notes) remark("note", note);
    if (!finding.evidence.empty()) remark(name_of(finding.verdict), finding.evidence);
    if (!finding.witness.empty()) remark("witness", finding.witness);
    if (!finding.fix.empty())
      remark("fix", finding.fix + (finding.fix_is_proved ? " (proved safe)" : ""));
  }

  std::string finish() && { return std::move(out_); }

 private:
  std::string painted(const char* code, const std::string& text) const {
    return colour_ ? format("\x1b[{0}m{1}\x1b[0m", code, text) : text;
  }

  std::string place(const Frame& frame) const {
    return printable(format("{0}:{1}", sources_.shown_path(frame).string(), frame.line));
  }

  void add(const std::vector<Mark>& marks, const Frame* main, const char* colour) {
    const std::string margin = std::string(gutter_, ' ') + " | ";
    const Frame* shown = nullptr;
    std::string file = main == nullptr ? "" : main->file;
    for (const Mark& mark : marks) {
      const Frame& frame = *mark.frame;
      const std::string line = sources_.line(frame).substr(0, kLongestExcerpt);
      const llvm::StringRef code = llvm::StringRef(line).trim();
      if (code.empty()) {
        if (!mark.text.empty()) remark(place(frame), mark.text);
        continue;
      }
      if (frame.file != file) out_ += std::string(gutter_, ' ') + "::: " + place(frame) + '\n';
      file = frame.file;
      if (shown == nullptr) out_ += std::string(gutter_, ' ') + " |\n";
      if (shown == nullptr || shown->line != frame.line || shown->file != frame.file) {
        const std::string number = std::to_string(frame.line);
        out_ += std::string(gutter_ - number.size(), ' ') + number + " | " + printable(code) + '\n';
      }
      shown = &frame;

      const size_t indent = code.data() - line.data();
      const size_t begin = frame.column > indent ? frame.column - 1 - indent : 0;
      const size_t end =
          frame.end_column > frame.column ? frame.end_column - 1 - indent : code.size();
      const size_t length = std::max<size_t>(width_of(printable(code.slice(begin, end))), 1);
      out_ += margin + std::string(width_of(printable(code.take_front(begin))), ' ');
      out_ += painted(mark.underline == '^' ? colour : "34",
                      std::string(length, mark.underline) +
                          (mark.text.empty() ? "" : " " + printable(mark.text)));
      out_ += '\n';
    }
  }

  void remark(std::string_view heading, const std::string& text) {
    out_ += format("{0} = {1}: {2}\n", std::string(gutter_, ' '), heading, printable(text));
  }

  Sources& sources_;
  bool colour_;
  size_t gutter_ = 2;
  std::string out_;
};

}  // namespace

size_t width_of(const std::string& text) {
  const int width = llvm::sys::unicode::columnWidthUTF8(text);
  return width < 0 ? text.size() : width;
}

std::string printable(std::string_view text) {
  if (llvm::all_of(text, llvm::isPrint)) return std::string(text);
  const std::string valid = as_utf8(text);
  std::string result;
  for (size_t at = 0; at < valid.size();) {
    const std::string character = valid.substr(at, llvm::getNumBytesForUTF8(valid[at]));
    at += character.size();
    if (character == "\t") {
      result += "    ";
    } else if (llvm::sys::unicode::columnWidthUTF8(character) >= 0) {
      result += character;
    } else {
      for (const char byte : character)
        result += "\\x" + llvm::toHex(llvm::StringRef(&byte, 1), true);
    }
  }
  return result;
}

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const llvm::StringRef line : llvm::split(text, '\n')) lines.push_back(printable(line));
  return llvm::join(lines, "\n");
}

std::string render_text(std::span<const Report> reports, Sources& sources, bool colour) {
  TextReport text(sources, colour);
  for (const Report& report : reports) text.add(report, reports.size() > 1);
  return std::move(text).finish();
}

std::string render_finding(const Finding& finding, Sources& sources, bool colour) {
  TextReport text(sources, colour);
  text.add(finding, "");
  return std::move(text).finish();
}

}  // namespace torchvet
