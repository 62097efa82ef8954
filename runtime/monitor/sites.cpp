#include "runtime/monitor/sites.h"

#include <algorithm>
#include <array>
#include <atomic>

namespace torchvet::monitor {
namespace {

constexpr uint64_t kRemembered = 1 << 18;

/// Each entry is a node's key and its site, so that threads need no lock.
std::array<std::atomic<uint64_t>, kRemembered> ring;

uint32_t key_of(uint64_t thread, uint64_t node) { return node + thread * 0x9E3779B1; }

}  // namespace

void remember_forward_site(uint64_t thread, uint64_t first, uint64_t end, SiteId site) {
  for (uint64_t node = end - std::min(end - first, kRemembered); node < end; ++node) {
    const uint64_t key = key_of(thread, node);
    ring[key % kRemembered].store(key << 32 | site, std::memory_order_relaxed);
  }
}

SiteId forward_site(uint64_t thread, uint64_t node) {
  const uint32_t key = key_of(thread, node);
  const uint64_t entry = ring[key % kRemembered].load(std::memory_order_relaxed);
  return entry >> 32 == key ? static_cast<SiteId>(entry) : kNoSite;
}

}  // namespace torchvet::monitor
