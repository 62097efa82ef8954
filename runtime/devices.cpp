#include "runtime/devices.h"

#include <ATen/ops/zeros.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <dlfcn.h>

#include "bridge/operators.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

/// The first takes no time to miss, whereas LibTorch's CUDA libraries take a second to load.
std::string why_no_cuda() {
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr && !c10::impl::hasDeviceGuardImpl(at::kCUDA))
    return "this machine has no NVIDIA driver (libcuda.so.1)";
  if (!c10::impl::hasDeviceGuardImpl(at::kCUDA) && dlopen("libtorch_cuda.so", RTLD_LAZY) == nullptr)
    return format("this torch was built without CUDA ({0})", dlerror());
  return "";
}

/// Empty if the device is there.
std::string why_absent(c10::Device device) {
  if (device.is_cpu()) return "";
  if (std::string reason = device.is_cuda() ? why_no_cuda() : ""; !reason.empty()) return reason;
  const std::string kind = c10::DeviceTypeName(device.type());
  if (!c10::impl::hasDeviceGuardImpl(device.type())) return "this torch was built without " + kind;
  const c10::DeviceIndex count = c10::impl::getDeviceGuardImpl(device.type())->deviceCount();
  if (count == 0) return format("torch finds no {0} device", kind);
  if (device.index() < count) return "";
  return format("torch finds only {0}", counted(static_cast<uint8_t>(count), kind + " device"));
}

c10::Device parse(const std::string& name) {
  try {
    // An index is kept in one byte, so cuda:256 would be taken for cuda:0.
    if (const c10::Device device(name); device.str() == name && !device.is_meta()) return device;
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): reported below
  }
  throw InputError(format("`{0}` is no device; write auto, cpu, cuda, cuda:1 or mps", name));
}

c10::Device with_index(c10::Device device) {
  if (device.is_cpu()) return at::kCPU;
  return device.has_index() ? device : c10::impl::getDeviceGuardImpl(device.type())->getDevice();
}

}  // namespace

c10::Device choose_device(const std::string& name) {
  if (name == "auto") {
    for (const c10::Device device : {c10::Device(at::kCUDA), c10::Device(at::kMPS)}) {
      if (why_absent(device).empty()) return with_index(device);
    }
    return at::kCPU;
  }
  const c10::Device device = parse(name);
  if (const std::string reason = why_absent(device); !reason.empty())
    throw InputError(format("cannot run on {0}: {1}; use --device cpu", name, reason));
  return with_index(device);
}

bool still_works(c10::Device device) {
  try {
    return at::zeros({1}, device).cpu().defined();
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace torchvet
