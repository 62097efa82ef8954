// How one launch divides tensors among its threads, and what each thread does. It is plain C++, so
// the tests run it on the CPU.
#pragma once

#include <cstring>

#include "runtime/tally.h"

namespace torchvet::gpu {

constexpr int kThreads = 256;
/// A piece is what one load reads. A thread has several on their way at once.
constexpr int kPieceBytes = 16;
constexpr int kPiecesInFlight = 4;
constexpr int kPiecesPerTile = kThreads * kPiecesInFlight;

/// One tensor. A row is a run along its first axis, and is cut into pieces. If that axis is dense
/// they are cut at addresses that one load can start at, so the two at its ends may be partial.
struct Job {
  const void* data;
  Tally* slot;
  int64_t pieces;
  int64_t pieces_per_row;
  uint32_t first_block;
  uint8_t first_axis;
  uint8_t axis_count;
  Element element;
};

/// The kernel's argument, which may not exceed 4 KB.
template <int kJobCount, int kAxisCount>
struct LaunchOf {
  static constexpr int kMostJobs = kJobCount;
  static constexpr int kMostAxes = kAxisCount;

  int job_count;
  int axis_count;
  int tiles_per_block;
  uint32_t block_count;
  Job jobs[kJobCount];    // NOLINT(*-avoid-c-arrays): std::array is not for device code
  Axis axes[kAxisCount];  // NOLINT(*-avoid-c-arrays)
};
using Launch = LaunchOf<56, 72>;
/// Most launches have one tensor, and a short argument is sent sooner.
using ShortLaunch = LaunchOf<1, 4>;
static_assert(sizeof(Launch) <= 4096);

/// Calls `body` with the launch in the shortest form that holds it.
template <typename Body>
void with_shortest(const Launch& launch, Body body) {
  if (launch.job_count > 1 || launch.axis_count > ShortLaunch::kMostAxes) return body(launch);
  ShortLaunch brief{
      1, launch.axis_count, launch.tiles_per_block, launch.block_count, {launch.jobs[0]}, {}};
  std::memcpy(brief.axes, launch.axes, launch.axis_count * sizeof(Axis));
  body(brief);
}

struct alignas(kPieceBytes) Piece {
  uint32_t words[4];  // NOLINT(*-avoid-c-arrays)

  static TORCHVET_SHARED Piece at(const void* address) {
#ifdef __CUDA_ARCH__
    const uint4 loaded = __ldg(static_cast<const uint4*>(address));
    return {{loaded.x, loaded.y, loaded.z, loaded.w}};
#else
    if (reinterpret_cast<uintptr_t>(address) % kPieceBytes != 0)
      __builtin_trap();  // As a GPU does.
    Piece piece;
    std::memcpy(&piece, address, sizeof(piece));
    return piece;
#endif
  }

  template <typename Bits>
  TORCHVET_SHARED Bits element(int index) const {
    if constexpr (sizeof(Bits) == 8) {
      return static_cast<Bits>(uint64_t{words[2 * index + 1]} << 32 | words[2 * index]);
    } else {
      constexpr int kPerWord = 4 / sizeof(Bits);
      return static_cast<Bits>(words[index / kPerWord] >> (index % kPerWord * (32 / kPerWord)));
    }
  }
};

/// One thread's part of one job.
template <typename E, Fingerprint kFingerprint>
class Reader {
 public:
  TORCHVET_SHARED Reader(const Job& job, const Axis* axes) : job_(job), axes_(axes) {}

  /// Reads every kThreads-th piece of the tile, from the thread's own on.
  TORCHVET_SHARED void read_tile(int64_t tile, int thread) {
    const int64_t first = tile * kPiecesPerTile;
    const auto* data = static_cast<const Bits*>(job_.data);
    const int64_t start = first * kWidth - skew_of(data);
    if (job_.axis_count == 1 && axes_[0].stride == 1 && start >= 0 &&
        start + int64_t{kPiecesPerTile} * kWidth <= axes_[0].size) {
      return read_whole_pieces(start + int64_t{thread} * kWidth);
    }
    const int64_t end = first + kPiecesPerTile < job_.pieces ? first + kPiecesPerTile : job_.pieces;
    for (int64_t piece = first + thread; piece < end; piece += kThreads) read_any_piece(piece);
  }

  TORCHVET_SHARED Tally tally() const { return seen_.tally(); }

 private:
  using Bits = typename E::Bits;
  using Key = typename E::Key;
  static constexpr int kWidth = kPieceBytes / sizeof(Bits);

  /// How many elements of the row's first piece lie before the row.
  TORCHVET_SHARED int skew_of(const Bits* row) const {
    if (axes_[0].stride != 1) return 0;
    return static_cast<int>(reinterpret_cast<uintptr_t>(row) % kPieceBytes / sizeof(Bits));
  }

  TORCHVET_SHARED void read_whole_pieces(int64_t start) {
    constexpr int64_t kApart = int64_t{kThreads} * kWidth;
    const Bits* data = static_cast<const Bits*>(job_.data) + start;
    Piece pieces[kPiecesInFlight];  // NOLINT(*-avoid-c-arrays)
    TORCHVET_UNROLL
    for (int i = 0; i < kPiecesInFlight; ++i) pieces[i] = Piece::at(data + i * kApart);
    TORCHVET_UNROLL
    for (int i = 0; i < kPiecesInFlight; ++i)
      add(pieces[i], static_cast<uint32_t>(start + i * kApart) * axes_[0].step);
  }

  TORCHVET_SHARED void read_any_piece(int64_t piece) {
    const auto* row = static_cast<const Bits*>(job_.data);
    uint32_t position = 0;
    int64_t rest = piece / job_.pieces_per_row;
    const int64_t in_row = piece - rest * job_.pieces_per_row;
    for (int i = 1; i < job_.axis_count; ++i) {
      const int64_t outer = rest / axes_[i].size;
      const int64_t index = rest - outer * axes_[i].size;
      row += index * axes_[i].stride;
      position += static_cast<uint32_t>(index) * axes_[i].step;
      rest = outer;
    }

    const Axis inner = axes_[0];
    const int64_t start = in_row * kWidth - skew_of(row);
    if (inner.stride == 1 && start >= 0 && start + kWidth <= inner.size)
      return add(Piece::at(row + start), position + static_cast<uint32_t>(start) * inner.step);
    const int64_t end = start + kWidth < inner.size ? start + kWidth : inner.size;
    for (int64_t i = start < 0 ? 0 : start; i < end; ++i) {
      const Bits bits = row[i * inner.stride];
      seen_.add(bits);
      if constexpr (kFingerprint == Fingerprint::Yes)
        seen_.fingerprint +=
            fingerprint_term<E>(bits, position + static_cast<uint32_t>(i) * inner.step);
    }
  }

  /// A piece's two extreme keys show whether all of it is finite.
  TORCHVET_SHARED void add(const Piece& piece, uint32_t position) {
    Key low = E::key(piece.element<Bits>(0));
    Key high = low;
    TORCHVET_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const Bits bits = piece.element<Bits>(i);
      const Key key = E::key(bits);
      low = key < low ? key : low;
      high = key > high ? key : high;
      if constexpr (kFingerprint == Fingerprint::Yes)
        seen_.fingerprint += fingerprint_term<E>(bits, position + i * axes_[0].step);
    }
    if (E::are_finite(low, high)) return seen_.include(low, high);
    TORCHVET_UNROLL
    for (int i = 0; i < kWidth; ++i) seen_.add(piece.element<Bits>(i));
  }

  const Job& job_;
  const Axis* axes_;
  Seen<E> seen_;
};

template <typename AnyLaunch>
TORCHVET_SHARED const Job& job_of(const AnyLaunch& launch, uint32_t block) {
  int low = 0;
  for (int high = launch.job_count; high - low > 1;) {
    const int middle = (low + high) / 2;
    if (launch.jobs[middle].first_block <= block) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return launch.jobs[low];
}

/// What one thread of one of the job's blocks sees.
template <Fingerprint kFingerprint, typename AnyLaunch>
TORCHVET_SHARED Tally share_of(const AnyLaunch& launch, const Job& job, uint32_t block,
                               int thread) {
  return with_encoding(job.element, [&](auto encoding) {
    Reader<decltype(encoding), kFingerprint> reader(job, launch.axes + job.first_axis);
    const int64_t first = int64_t{block - job.first_block} * launch.tiles_per_block;
    for (int i = 0; i < launch.tiles_per_block; ++i) reader.read_tile(first + i, thread);
    return reader.tally();
  });
}

}  // namespace torchvet::gpu
