#include "runtime/probe.h"

#include <ATen/Parallel.h>

#include <array>
#include <mutex>

#include "runtime/elements.h"
#include "runtime/probe_queue.h"

namespace torchvet {
namespace {

constexpr int64_t kBytesPerThread = 1 << 19;
/// A run that is shorter is gathered with its neighbours instead of scanned on its own.
constexpr int64_t kShortestRun = 64;
constexpr size_t kGatherBytes = 8192;

/// A tensor's share of the bytes that the threads divide among themselves.
struct Job {
  at::Tensor tensor;
  Element element;
  Axes axes;
  size_t reading;
  int64_t first_byte;
  int64_t count;
  Tally tally{};
};

/// Scans the elements [begin, end), counted along the axes.
template <typename E>
Tally scan_elements(const Job& job, int64_t begin, int64_t end, Fingerprint fingerprint) {
  using Bits = typename E::Bits;
  const Axes& axes = job.axes;
  const auto* data = static_cast<const Bits*>(job.tensor.const_data_ptr());
  const Axis inner = axes[0];
  Positions positions{0, inner.step};
  llvm::SmallVector<int64_t, 6> index(axes.size());
  const auto advance = [&](size_t axis, int64_t by) {
    index[axis] += by;
    data += by * axes[axis].stride;
    positions.first += static_cast<uint32_t>(by) * axes[axis].step;
  };
  int64_t rest = begin;
  for (size_t i = 0; i < axes.size(); rest /= axes[i++].size) advance(i, rest % axes[i].size);

  Tally tally{};
  std::array<Bits, kGatherBytes / sizeof(Bits)> gathered;  // NOLINT(*-member-init)
  int64_t filled = 0;
  const bool ordered = fingerprint == Fingerprint::Yes;
  const bool in_place = inner.stride == 1 && (inner.size >= kShortestRun || axes.size() == 1);
  for (int64_t left = end - begin; left > 0;) {
    int64_t run = std::min(inner.size - index[0], left);
    if (in_place) {
      tally.merge(scan(data, run, job.element, ordered ? &positions : nullptr));
    } else {
      run = std::min(run, std::ssize(gathered) - filled);
      for (int64_t i = 0; i < run; ++i) gathered[filled + i] = data[i * inner.stride];
      for (uint32_t i = 0; ordered && i < run; ++i)
        tally.fingerprint +=
            fingerprint_term<E>(gathered[filled + i], positions.first + i * inner.step);
      filled += run;
      if (filled == std::ssize(gathered) || run == left)
        tally.merge(scan(gathered.data(), std::exchange(filled, 0), job.element));
    }
    left -= run;
    advance(0, run);
    for (size_t i = 0; i + 1 < axes.size() && index[i] == axes[i].size; ++i) {
      advance(i, -axes[i].size);
      advance(i + 1, 1);
    }
  }
  return tally;
}

/// Scans the job's elements that start in the bytes [begin, end).
Tally scan_bytes(const Job& job, int64_t begin, int64_t end, Fingerprint fingerprint) {
  return with_encoding(job.element, [&]<typename E>(E) {
    constexpr int64_t kSize = sizeof(typename E::Bits);
    const auto element_at = [&](int64_t byte) {
      return std::clamp<int64_t>((byte - job.first_byte + kSize - 1) / kSize, 0, job.count);
    };
    const int64_t first = element_at(begin);
    const int64_t last = element_at(end);
    return first == last ? Tally{} : scan_elements<E>(job, first, last, fingerprint);
  });
}

}  // namespace

void probe_on_cpu(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint,
                  std::span<Reading> readings) {
  llvm::SmallVector<Job, 1> jobs;
  jobs.reserve(tensors.size());
  int64_t bytes = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    readings[i] = {};
    if (!has_numbers(tensors[i]) || !tensors[i].is_cpu()) continue;
    const at::Tensor tensor = readable(tensors[i]);
    const std::optional<Element> element = element_of(tensor);
    if (!element || tensor.numel() == 0) continue;
    Job job{tensor, *element, axes_of(tensor, fingerprint), i, bytes, 1};
    for (const Axis axis : job.axes) job.count *= axis.size;
    bytes += job.count * tensor.element_size();
    jobs.push_back(std::move(job));
  }

  if (bytes <= kBytesPerThread) {
    for (Job& job : jobs) job.tally = scan_bytes(job, 0, bytes, fingerprint);
  } else {
    std::mutex mutex;
    at::parallel_for(0, bytes, kBytesPerThread, [&](int64_t begin, int64_t end) {
      for (Job& job : jobs) {
        const Tally part = scan_bytes(job, begin, end, fingerprint);
        if (part.flags == 0) continue;
        const std::scoped_lock lock(mutex);
        job.tally.merge(part);
      }
    });
  }
  for (const Job& job : jobs) readings[job.reading] = reading_of(job.tally, job.element);
}

Summary probe(const at::Tensor& tensor) {
  if (!has_numbers(tensor)) return {};
  if (!tensor.is_cpu()) {
    ProbeQueue queue;
    queue.push(tensor);
    return queue.read()[0].summary;
  }
  const std::optional<Element> element = element_of(tensor);
  if (element && tensor.nbytes() <= kBytesPerThread && tensor.is_non_overlapping_and_dense())
    return reading_of(scan(tensor.const_data_ptr(), tensor.numel(), *element), *element).summary;
  Reading reading;
  probe_on_cpu(tensor, Fingerprint::No, {&reading, 1});
  return reading.summary;
}

}  // namespace torchvet
