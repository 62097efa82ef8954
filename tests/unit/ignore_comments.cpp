#include <gtest/gtest.h>
#include <llvm/ADT/StringExtras.h>

#include "ir/text.h"
#include "reports/suppression.h"

namespace torchvet {
namespace {

/// Each comment as `FIRST-LAST RULES`, with `all` for none and `mistyped` for a problem.
std::string comments_in(llvm::StringRef source) {
  std::vector<std::string> lines;
  for (const llvm::StringRef line : llvm::split(source, '\n')) lines.push_back(line.str());
  const std::vector<std::string> rules{"nan/gradient", "range/missing-clamp"};
  std::vector<std::string> found;
  for (const IgnoreComment& comment : find_ignore_comments(lines, rules)) {
    const std::string named = comment.rules.empty() ? "all" : llvm::join(comment.rules, ",");
    found.push_back(format("{0}-{1} {2}", comment.first, comment.last,
                           comment.problem.empty() ? named : "mistyped"));
  }
  return llvm::join(found, "; ");
}

using Cases = std::vector<std::pair<std::string, std::string>>;

TEST(IgnoreComments, AreReadAsPeopleTypeThem) {
  for (const auto& [comment, rules] : Cases{
           {"# torchvet: ignore[nan/gradient]", "nan/gradient"},
           {"#torchvet:ignore[nan/gradient,range]\r", "nan/gradient,range"},
           {"#  TorchVet :  Ignore [ NaN/gradient ,\trange/* , ]", "nan/gradient,range/*"},
           {R"(# torchvet: ignore["nan", 'range'] -- x is positive)", "nan,range"},
           {"# torchvet: ignore[nan range", "nan,range"},
           {"# type: ignore[misc]  # torchvet: ignore[nan]  # noqa", "nan"},
           {"# it's safe here; torchvet: ignore[nan]", "nan"},
           {"# torchvet ignore[nan]", "nan"},
           {"# torchvet: ignore nan/gradient, range because of the mask", "nan/gradient,range"},
           {"# torchvet: ignore(nan/gradiant)", "nan/gradiant"},
           {"# torchvet: ignore=gradeint,nan for now", "gradeint,nan"},
           {"# torchvet: ignore: missing-clamp", "missing-clamp"},
           {"# torchvet: ignore", "all"},
           {"# torchvet-ignore", "all"},
           {"# torchvet: ignore (x is positive)", "all"},
           {"# torchvet: ignore  # nan is fine", "all"},
           {"# torchvet: ignore[]", "mistyped"},
           {"# torchvet: ingore", "mistyped"},
           {"# torchvet: disable=nan", "mistyped"},
           {"# torchvet: ignore-file", "mistyped"},
       }) {
    EXPECT_EQ(comments_in("y = x.log()  " + comment), "1-1 " + rules) << comment;
  }
}

TEST(IgnoreComments, AreNotFoundInStringsOrSentences) {
  for (const char* source : {
           R"(print("# torchvet: ignore"))",
           R"(print('it\'s # torchvet: ignore'))",
           "'''A docstring's text\n# torchvet: ignore\n'''",
           "text = \"one \\\n# torchvet: ignore\"",
           "# Write `# torchvet: ignore` to silence it.",
           "# Why does torchvet ignore this line?",
           "# torchvet: found this one",
           "# torchvet",
       }) {
    EXPECT_EQ(comments_in(source), "") << source;
  }
}

TEST(IgnoreComments, HoldForTheirStatement) {
  for (const auto& [source, reach] : Cases{
           {"a = '#(' + \"\\\\\"  # torchvet: ignore\nb = 2", "1-1"},
           {"a = 1\nb = f(  # torchvet: ignore\n  [1,\n  2])\nc = 3", "2-4"},
           {"a = f(\n  # torchvet: ignore\n  1,\n)\nc = 3", "1-4"},
           {"a = 1 + \\\r\n  2  # torchvet: ignore\r\nc = 3", "1-2"},
           {"a = f(\"\"\")\n\"\"\")  # torchvet: ignore\nc = 3", "1-2"},
           {"a = 1\n# torchvet: ignore\n# Since...\nb = (\n  2)\nc = 3", "2-5"},
           {"if a:  # torchvet: ignore\n  b = 2", "1-1"},
           {"with a:  # torchvet: ignore\n  b = 2\n\n  c = (\n3)\nd = 4", "1-5"},
           {"class A:\n  # torchvet: ignore\n  @wrap\n  def f():\n    a\n  def g():\n    b", "2-5"},
           {"with_mask = 1  # torchvet: ignore\nb = 2", "1-1"},
           {"a = 1\n# torchvet: ignore", "2-2"},
       }) {
    EXPECT_EQ(comments_in(source), reach + " all") << source;
  }
}

}  // namespace
}  // namespace torchvet
