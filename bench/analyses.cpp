// All analyses and rules on a stack of transformer blocks that are written out in small operators.

#include <benchmark/benchmark.h>

#include "ir/parser.h"
#include "ir/text.h"
#include "passes/coverage.h"
#include "passes/rule.h"

namespace torchvet {
namespace {

constexpr int64_t kNodesPerBlock = 20;

/// Block {0} reads the result of block {1}.
constexpr const char* kBlock = R"(
  %w{0} = parameter "layers.{0}.weight" : float32[64, 64] in [-1, 1] requires_grad
  %g{0} = parameter "layers.{0}.gain" : float32[64] in 1 requires_grad
  %a{0} = aten.pow(%t{1}, 2) : float32[2, 16, 64]
  %b{0} = aten.mean(%a{0}, dim=[-1], keepdim=true) : float32[2, 16, 1]
  %c{0} = aten.add(%b{0}, 1e-6) : float32[2, 16, 1]
  %d{0} = aten.rsqrt(%c{0}) : float32[2, 16, 1]
  %e{0} = aten.mul(%t{1}, %d{0}) : float32[2, 16, 64]
  %f{0} = aten.mul(%e{0}, %g{0}) : float32[2, 16, 64]
  %q{0} = aten.linear(%f{0}, %w{0}) : float32[2, 16, 64]
  %k{0} = aten.transpose(view %f{0}, 1, 2) : float32[2, 64, 16]
  %h{0} = aten.matmul(%q{0}, %k{0}) : float32[2, 16, 16]
  %i{0} = aten.div(%h{0}, 8.0) : float32[2, 16, 16]
  %j{0} = aten.masked_fill(%i{0}, %future, -inf) : float32[2, 16, 16]
  %p{0} = aten.softmax(%j{0}, -1) : float32[2, 16, 16]
  %l{0} = aten.dropout(%p{0}, p=0.1, train=true) : float32[2, 16, 16]
  %m{0} = aten.matmul(%l{0}, %f{0}) : float32[2, 16, 64]
  %n{0} = aten.add(%t{1}, %m{0}) : float32[2, 16, 64]
  %o{0} = aten.layer_norm(%n{0}, [64], weight=%g{0}, eps=1e-5) : float32[2, 16, 64]
  %r{0} = aten.linear(%o{0}, %w{0}) : float32[2, 16, 64]
  %s{0} = aten.silu(%r{0}) : float32[2, 16, 64]
  %u{0} = aten.mul(%s{0}, %o{0}) : float32[2, 16, 64]
  %t{0} = aten.add(%n{0}, %u{0}) : float32[2, 16, 64])";

Graph stack_of(int64_t blocks) {
  std::string text = R"(graph "stack" {
  %t0 = input "x" : float32[2, 16, 64] in [-10, 10]
  %ones = aten.new_ones(%t0, [16, 16]) : bool[16, 16]
  %future = aten.triu(%ones, 1) : bool[16, 16])";
  for (int64_t block = 1; block <= blocks; ++block) text += format(kBlock, block, block - 1);
  return std::move(parse_graphs(text + format("\nreturn(%t{0})\n", blocks) + "}", "").at(0));
}

void analyses(benchmark::State& state) {
  const Graph graph = stack_of(state.range(0) / kNodesPerBlock);
  for ([[maybe_unused]] auto turn : state) {
    PassManager passes(graph, {}, nullptr);
    state.counters["findings"] = static_cast<double>(run_rules(passes, all_rules()).size());
    state.counters["proved_safe"] = static_cast<double>(measure_coverage(passes).proved_safe);
  }
}

BENCHMARK(analyses)->Arg(100'000)->Arg(1'000'000)->Iterations(3)->UseRealTime()->Unit(
    benchmark::kMillisecond);

}  // namespace
}  // namespace torchvet
