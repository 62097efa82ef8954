#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/error.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/explicit_writes.h"
#include "passes/instrument.h"

namespace torchvet {
namespace {

using testing::HasSubstr;
using testing::Not;

Graph parse(const std::string& body) {
  return std::move(
      parse_graphs("graph \"g\" {\n%x = input \"x\" : float32[2] in [0, 1]\n" + body + "\n}",
                   "g.tvir")
          .at(0));
}

auto refused_with(const std::string& text) {
  return testing::ThrowsMessage<InputError>(HasSubstr(text));
}

TEST(Parser, KeepsEveryKindOfOperandAndLocation) {
  const std::string call =
      R"(aten.f.g(a=view %0, b=[1, 2.0, [none]], true, -inf, "q\22\0A\\", float16, device("cuda:1"), complex(1, -2)) )"
      R"(: int64[?, data], scalar bool no_grad autocast(bfloat16) module("a.b") at("m.py":3:5 "f", "n.py":4:0 "g"))";
  std::string body = "%a, %b = " + call + "\nreturn(%a)";
  body.replace(body.find("%0"), 2, "%x");
  EXPECT_THAT(to_text(parse(body)), HasSubstr(call));
}

TEST(Parser, NamesTheLineOfAMistake) {
  EXPECT_THAT([] { parse("%y = aten.neg(%z) : float32\nreturn(%y)"); },
              refused_with("g.tvir:3: expected a value defined above"));
  EXPECT_THAT([] { parse("%x = aten.neg(%x) : float32\nreturn(%x)"); },
              refused_with("one definition of %x"));
  EXPECT_THAT([] { parse("%y = aten.neg(%x) : float33"); }, refused_with("expected a dtype"));
  EXPECT_THAT([] { parse("aten.f(" + std::string(10000, '[')); }, refused_with("less nesting"));
}

TEST(Verifier, RefusesAValueOutsideItsBlock) {
  const Graph graph =
      parse("ir.if(true) {\n%y = aten.neg(%x) : float32\nyield()\n} {\nyield()\n}\nreturn(%y)");
  EXPECT_THAT([&] { verify(graph); }, refused_with("outside its scope"));
}

TEST(Verifier, RefusesMismatchedBlocks) {
  const Graph branch =
      parse("%y = ir.if(true) : float32 {\nyield(%x)\n} {\nyield()\n}\nreturn(%y)");
  EXPECT_THAT([&] { verify(branch); }, refused_with("one value for each result"));
  const Graph loop = parse("%y = ir.loop(3, true, %x) : float32 {\nyield(true, %x)\n}\nreturn(%y)");
  EXPECT_THAT([&] { verify(loop); }, refused_with("do not match"));
}

TEST(Instrumentation, ProbesTheEndsAndWhatIsNotProved) {
  const Graph graph = parse(
      "%a = aten.exp(%x) : float32[2]\n%b = aten.neg(%a) : float32[2]\n%c = aten.log(%x) : "
      "float32[2]\n"
      "%d = aten.add(%b, %c) : float32[2]\nreturn(%d)");
  PassManager passes(graph, {}, nullptr);
  const auto probed = [&](ProbeScope scope) {
    const Instrumented instrumented(passes, scope);
    std::vector<std::string> names;
    walk(instrumented.graph().body, [&](const Node& node) {
      const Node* producer = node.op == op::kProbe ? node.input(0)->producer : nullptr;
      if (node.op == op::kProbe) names.push_back(producer == nullptr ? "x" : producer->op);
    });
    return names;
  };
  EXPECT_THAT(probed(ProbeScope::Unproved), testing::ElementsAre("x", "aten.log", "aten.add"));
  EXPECT_EQ(probed(ProbeScope::All).size(), 5);
  EXPECT_THAT(to_text(graph), Not(HasSubstr("probe")));
}

}  // namespace
}  // namespace torchvet
