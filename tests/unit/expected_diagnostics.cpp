// Runs every graph in tests/ir. A comment such as `// expect-warning[nan/gradient]: text` says that
// its line has that finding, with the text in its message or fix; `// expect-range: [0, 1]` gives
// the range of the line's first value. Missing and surplus findings both fail.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <sstream>

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/explicit_writes.h"
#include "passes/instrument.h"
#include "passes/rule.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;
using ByLine = std::map<unsigned, std::pair<std::string, std::string>>;

class TextualIr : public testing::TestWithParam<fs::path> {
 protected:
  void SetUp() override {
    std::stringstream text;
    text << std::ifstream(GetParam()).rdbuf();
    graphs_ = parse_graphs(text.str(), GetParam().string());
    const std::regex expectation(R"(// expect-([^:]+): (.+))");
    unsigned number = 0;
    for (std::string line; std::getline(text, line);) {
      ++number;
      if (std::smatch match; std::regex_search(line, match, expectation))
        expected_[number] = {match[1], match[2]};
    }
    for (Graph& graph : graphs_) {
      verify(graph);
      make_writes_explicit(graph);
      verify(graph);
    }
  }

  void take(unsigned line, const std::string& kind, const std::string& text) {
    const auto found = expected_.find(line);
    if (found == expected_.end() || found->second.first != kind) {
      ADD_FAILURE() << "line " << line << " has a surplus " << kind << ": " << text;
      return;
    }
    EXPECT_THAT(text, testing::HasSubstr(found->second.second)) << "line " << line;
    expected_.erase(found);
  }

  std::vector<Graph> graphs_;
  ByLine expected_;
};

TEST_P(TextualIr, GivesTheExpectedDiagnostics) {
  ASSERT_FALSE(expected_.empty());
  for (const Graph& graph : graphs_) {
    PassManager passes(graph, {}, nullptr);
    for (const Suspicion& suspicion : run_rules(passes, all_rules())) {
      if (suspicion.standing == Standing::Silent) continue;
      const Finding& finding = suspicion.finding;
      const Frame* frame = finding.location.user_frame();
      take(frame == nullptr ? 0 : frame->line,
           format("{0}[{1}]", name_of(finding.level), finding.rule->name),
           finding.message + "; " + finding.fix + (finding.fix_is_proved ? " (proved safe)" : ""));
    }
    walk(graph.body, [&](const Node& node) {
      const Frame* frame = node.location.user_frame();
      const auto wanted = frame == nullptr ? expected_.end() : expected_.find(frame->line);
      if (wanted == expected_.end() || wanted->second.first != "range" || node.op == op::kUpdated)
        return;
      const Value& value = *node.results[0];
      EXPECT_EQ(describe(passes.ranges().facts()[value].range, value.type.dtype),
                wanted->second.second)
          << "line " << frame->line;
      expected_.erase(wanted);
    });
  }
  for (const auto& [line, missing] : expected_)
    ADD_FAILURE() << "line " << line << " lacks its " << missing.first;
}

TEST_P(TextualIr, PrintsWhatItParsesAlsoWithProbes) {
  for (const Graph& graph : graphs_) {
    PassManager passes(graph, {}, nullptr);
    const Instrumented instrumented(passes, ProbeScope::All);
    for (const Graph* original : {&graph, &instrumented.graph()}) {
      const std::string text = to_text(*original);
      const std::vector<Graph> again = parse_graphs(text, "");
      verify(again.at(0));
      EXPECT_EQ(to_text(again[0]), text);
    }
  }
}

std::vector<fs::path> files() {
  std::vector<fs::path> paths(fs::directory_iterator(IR_TESTS), {});
  std::ranges::sort(paths);
  return paths;
}

INSTANTIATE_TEST_SUITE_P(Files, TextualIr, testing::ValuesIn(files()),
                         [](const auto& file) { return file.param.stem().string(); });

}  // namespace
}  // namespace torchvet
