#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "reports/sarif.h"
#include "reports/text.h"

namespace torchvet {
namespace {

using testing::HasSubstr;
using testing::Not;

const RuleInfo kRule{"range/missing-clamp", Level::Error, "Summary.", "Help."};

Location at(Frame frame) {
  return {std::make_shared<const CallStack>(CallStack{std::move(frame)})};
}

Report sample() {
  Finding finding{.rule = &kRule,
                  .verdict = Verdict::Confirmed,
                  .message = "log can receive 0 and return -inf"};
  finding.location = at({"my model.py", 18, "Net.forward", 10, 16, "    é = log(p)"});
  finding.labels.push_back(
      {at({"my model.py", 17, "Net.forward", 0, 0, "    p = softmax(x)"}), "softmax gives [0, 1]"});
  finding.evidence = "the output is NaN";
  finding.fix = "use log_softmax";
  finding.fix_is_proved = true;
  return {"net.pt", {finding}, {7, 6, {"my.op"}}, {"`x` is in [0, 1]"}};
}

TEST(TextReport, ReadsLikeACompilers) {
  Sources sources({});
  EXPECT_EQ(render_text(std::vector{sample()}, sources, false),
            R"(error[range/missing-clamp]: log can receive 0 and return -inf
  --> my model.py:18  in Net.forward
   |
17 | p = softmax(x)
   | -------------- softmax gives [0, 1]
18 | é = log(p)
   |     ^^^^^^
   = confirmed: the output is NaN
   = fix: use log_softmax (proved safe)

assuming:
  `x` is in [0, 1]

1 error; 6 of 7 risky operations proved safe; no model for `my.op`
)");
}

TEST(TextReport, KeepsUsersTextFromSteeringTheTerminal) {
  Report report = sample();
  report.findings[0].message = "`a\x1b[2J\nb\xff`";
  report.findings[0].location = at({"\x1b]0;x\a.py", 1, "f\r", 0, 0,
                                    "x\xc2\x9b"
                                    "31m"});
  Sources sources({});
  const std::string text = render_text(std::vector{report}, sources, false);
  EXPECT_THAT(text, HasSubstr("`a\\x1b[2J\\x0ab\xef\xbf\xbd`"));
  for (const char* control : {"\x1b", "\a", "\r", "\xc2\x9b"})
    EXPECT_THAT(text, Not(HasSubstr(control)));
}

TEST(Sarif, EncodesPathsAndCountsCharacters) {
  Report report = sample();
  report.findings[0].message = "[a](b) \xff";
  Sources sources({});
  const auto log =
      nlohmann::json::parse(render_sarif(std::vector{report}, {}, {"1", {&kRule}}, sources));
  const auto& result = log["runs"][0]["results"][0];
  const auto& place = result["locations"][0]["physicalLocation"];
  EXPECT_EQ(place["artifactLocation"]["uri"], "my%20model.py");
  EXPECT_EQ(
      place["region"],
      nlohmann::json({{"startLine", 18}, {"startColumn", 9}, {"endLine", 18}, {"endColumn", 15}}));
  EXPECT_EQ(result["properties"]["verdict"], "confirmed");
  EXPECT_THAT(result["message"]["text"].get<std::string>(), Not(HasSubstr("](")));
}

nlohmann::json run_of(const Report& report) {
  Sources sources({});
  return nlohmann::json::parse(
      render_sarif(std::span(&report, 1), {}, {"1", {&kRule}}, sources))["runs"][0];
}

TEST(Sarif, NamesOperatorsWithoutAModel) {
  EXPECT_THAT(run_of(sample())["invocations"][0]["toolExecutionNotifications"].dump(),
              HasSubstr("net.pt: no model for my.op"));
}

TEST(Sarif, SpellsAWindowsPathAsAUri) {
  Report report = sample();
  report.findings[0].location = at({R"(C:\my work\net.py)", 1});
  EXPECT_EQ(
      run_of(report)["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
      "file:///C:/my%20work/net.py");
}

TEST(Sarif, KeepsTheWorstOfMoreResultsThanCodeScanningTakes) {
  Report report{"net.pt", std::vector(25'000, Finding{.rule = &kRule, .level = Level::Note})};
  report.findings.push_back({.rule = &kRule});
  const auto run = run_of(report);
  EXPECT_EQ(run["results"].size(), 25'000);
  EXPECT_EQ(run["results"][0]["level"], "error");
  EXPECT_THAT(run["invocations"].dump(), HasSubstr("25000 of 25001"));
}

TEST(Sources, FindAWindowsPathAndShowNothingOutsideTheirFolders) {
  const std::filesystem::path tests = std::filesystem::path(IR_TESTS).parent_path();
  Sources sources({tests / "corpus"});
  const Frame windows{R"(D:\work\cases\log_of_softmax.py)", 1};
  EXPECT_EQ(sources.shown_path(windows), "cases/log_of_softmax.py");
  EXPECT_NE(sources.line(windows), "");
  for (const std::string& file : {(tests / "harness.py").string(), std::string("/a/../harness.py"),
                                  (tests / "corpus/README.md").string()}) {
    EXPECT_EQ(sources.line({file, 1}), "") << file;
  }
}

}  // namespace
}  // namespace torchvet
