#include "runtime/probe_queue.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>

#include <cstdlib>
#include <string_view>

#include "runtime/device_probes.h"
#include "runtime/elements.h"
#include "runtime/kernel_probes.h"
#include "runtime/probe.h"

namespace torchvet {
namespace {

bool uses_aten_everywhere() {
  static const bool chosen = [] {
    const char* setting = std::getenv("TORCHVET_PROBES");  // NOLINT(concurrency-mt-unsafe)
    return setting != nullptr && std::string_view(setting) == "aten";
  }();
  return chosen;
}

KernelDevice* kernel_for(c10::Device device) {
  return uses_aten_everywhere() ? nullptr : kernel_device(device);
}

void require_readable(const ProbeQueue& queue) {
  TORCH_CHECK(queue.can_read(),
              "torchvet cannot read its probes while a CUDA graph is being captured");
}

}  // namespace

bool is_capturing(const at::Tensor& tensor) {
  return has_numbers(tensor) && stream_is_capturing(tensor.device());
}

bool is_deferred(const at::Tensor& tensor) {
  return tensor.defined() && (tensor.is_cpu() ? uses_aten_everywhere() : !tensor.is_meta());
}

ProbeQueue::ProbeQueue() = default;
ProbeQueue::ProbeQueue(ProbeQueue&&) noexcept = default;
ProbeQueue& ProbeQueue::operator=(ProbeQueue&&) noexcept = default;
ProbeQueue::~ProbeQueue() = default;

DeviceProbes& ProbeQueue::probes_for(c10::Device device) {
  for (const auto& [own, probes] : devices_) {
    if (own == device) return *probes;
  }
  KernelDevice* kernel = kernel_for(device);
  return *devices_.emplace_back(device, kernel != nullptr ? kernel->probes() : aten_probes(device))
              .second;
}

size_t ProbeQueue::push(const at::Tensor& tensor, Fingerprint fingerprint) {
  if (fingerprint == Fingerprint::Yes || is_deferred(tensor))
    return push(c10::ArrayRef<at::Tensor>(tensor), fingerprint);
  readings_.push_back({probe(tensor)});
  return readings_.size() - 1;
}

size_t ProbeQueue::push(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint) {
  const size_t first = readings_.size();
  readings_.resize(first + tensors.size());
  if (!uses_aten_everywhere())
    probe_on_cpu(tensors, fingerprint, std::span(readings_).subspan(first));

  llvm::SmallVector<DeviceProbes::Request, 1> requests;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!is_deferred(tensors[i]) || !has_numbers(tensors[i])) continue;
    const at::Tensor tensor = readable(tensors[i]);
    const std::optional<Element> element = element_of(tensor);
    if (element && tensor.numel() > 0) requests.push_back({tensor, *element, first + i});
  }
  for (auto* rest = requests.begin(); rest != requests.end();) {
    const c10::Device device = rest->tensor.device();
    auto* others = std::partition(rest, requests.end(), [&](const auto& request) {
      return request.tensor.device() == device;
    });
    probes_for(device).push({std::exchange(rest, others), others}, fingerprint);
  }
  return first;
}

bool ProbeQueue::can_read() const {
  return llvm::all_of(devices_, [](const auto& device) { return device.second->can_read(); });
}

std::vector<Reading> ProbeQueue::read_replay() {
  require_readable(*this);
  for (const auto& [device, probes] : devices_) probes->read(readings_);
  return readings_;
}

std::vector<Reading> ProbeQueue::read() {
  require_readable(*this);
  const auto clear = llvm::make_scope_exit([&] {
    for (const auto& [device, probes] : devices_) probes->clear();
    readings_.clear();
  });
  return read_replay();
}

}  // namespace torchvet
