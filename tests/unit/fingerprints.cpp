#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "reports/fingerprint.h"

namespace torchvet {
namespace {

const RuleInfo kClamp{"range/missing-clamp"};
const RuleInfo kUnused{"gradient/unused-parameter"};

Finding at(Frame frame, std::string message = "log can receive 0") {
  return {.rule = &kClamp,
          .message = std::move(message),
          .location = {std::make_shared<const CallStack>(CallStack{std::move(frame)})}};
}

std::vector<std::string> of(std::vector<Finding> findings, std::string target = "out/net.pt") {
  Sources sources({});
  return fingerprints({std::move(target), std::move(findings)}, sources);
}

TEST(Fingerprints, AreThoseThatEarlierReleasesStored) {
  EXPECT_THAT(of({at({"/a/model.py", 18, "Net.forward", 9, 15, "    y = log(p)"}),
                  {.rule = &kUnused, .tensors = {"fc.weight", "fc.bias"}}}),
              testing::ElementsAre("0b56f4b192ab70f9:1", "3bc03cba193e1ad8:1"));
}

TEST(Fingerprints, SurviveMovingAndFormatting) {
  EXPECT_EQ(of({at({"/a/model.py", 18, "f", 9, 15, "  y = log(d['#'])"})}),
            of({at({"C:\\b\\model.py", 40, "f", 3, 9, "\ty=log( d[\"#\"] )  # it's new\r"},
                   "log can receive -1")},
               "elsewhere/renamed.pt"));
}

TEST(Fingerprints, TellFindingsApart) {
  const auto all = of({at({"m.py", 1, "f", 0, 0, "log(d['#a'])"}),
                       at({"m.py", 2, "f", 0, 0, "log(d['#b'])"}),
                       at({"m.py", 3, "g", 0, 0, "log(d['#a'])"}),
                       at({"n.py", 1, "f", 0, 0, "log(d['#a'])"}),
                       {.rule = &kClamp, .message = "`x` leaves its range"},
                       {.rule = &kClamp, .message = "`y` leaves its range"},
                       {.rule = &kUnused, .tensors = {"x"}}});
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
  EXPECT_THAT(all, testing::Each(testing::EndsWith(":1")));
}

TEST(Fingerprints, NumberEqualLinesInTheOrderOfTheSource) {
  EXPECT_THAT(of({at({"m.py", 9, "f", 0, 0, "log(p)"}), at({"m.py", 2, "f", 0, 0, "log(p)"})}),
              testing::ElementsAre(testing::EndsWith(":2"), testing::EndsWith(":1")));
}

}  // namespace
}  // namespace torchvet
