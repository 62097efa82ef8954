// The probe against a plain read of the same 256 MB, on the same threads, taken in turns.

#include "runtime/probe.h"

#include <ATen/Parallel.h>
#include <ATen/ops/randn.h>
#include <benchmark/benchmark.h>

#include <chrono>

#include "runtime/probe_queue.h"

namespace torchvet {
namespace {

constexpr int64_t kBytes = 256 << 20;

/// The least that one can do with every byte, in the widest vectors that the CPU has.
#if defined(__x86_64__)
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
uint64_t fold_words(const uint64_t* words, int64_t count) {
  uint64_t folded = 0;
#pragma omp simd reduction(| : folded)
  for (int64_t i = 0; i < count; ++i) folded |= words[i];
  return folded;
}

void read_plainly(const at::Tensor& tensor) {
  const auto* words = static_cast<const uint64_t*>(tensor.const_data_ptr());
  at::parallel_for(0, kBytes / 8, 1 << 16, [&](int64_t begin, int64_t end) {
    benchmark::DoNotOptimize(fold_words(words + begin, end - begin));
  });
}

template <typename Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void probe_256_mb(benchmark::State& state, at::ScalarType dtype, bool transposed, bool masked,
                  Fingerprint fingerprint = Fingerprint::No) {
  at::Tensor tensor =
      at::randn({kBytes / static_cast<int64_t>(at::elementSize(dtype)) / 1024, 1024}).to(dtype);
  if (masked) tensor.slice(1, 512).fill_(-kInf);
  const at::Tensor view = transposed ? tensor.t() : tensor;
  ProbeQueue queue;
  double plain = 0;
  double probed = 0;
  for ([[maybe_unused]] auto turn : state) {
    plain += seconds_of([&] { read_plainly(tensor); });
    const double seconds = seconds_of([&] {
      queue.push(view, fingerprint);
      benchmark::DoNotOptimize(queue.read());
    });
    state.SetIterationTime(seconds);
    probed += seconds;
  }
  state.SetBytesProcessed(state.iterations() * kBytes);
  state.counters["percent_of_plain_read"] = 100 * plain / probed;
}

void probe_small(benchmark::State& state, at::ScalarType dtype) {
  const at::Tensor tensor = at::randn({state.range(0)}).to(dtype);
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(probe(tensor));
}

void in_turns(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(100)->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(probe_256_mb, float16, at::kHalf, false, false)->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, bfloat16, at::kBFloat16, false, false)->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, float32, at::kFloat, false, false)->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, float64, at::kDouble, false, false)->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, float32_transposed, at::kFloat, true, false)->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, float32_half_masked, at::kFloat, false, true)->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, bfloat16_fingerprint, at::kBFloat16, false, false, Fingerprint::Yes)
    ->Apply(in_turns);
BENCHMARK_CAPTURE(probe_256_mb, float32_fingerprint, at::kFloat, false, false, Fingerprint::Yes)
    ->Apply(in_turns);
BENCHMARK_CAPTURE(probe_small, float32, at::kFloat)->Arg(10)->Arg(100)->Arg(1000);
BENCHMARK_CAPTURE(probe_small, bfloat16, at::kBFloat16)->Arg(10)->Arg(100)->Arg(1000);

}  // namespace
}  // namespace torchvet
