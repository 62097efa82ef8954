#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>

#include "runtime/scan.h"

namespace torchvet {

/// The part of a ProbeQueue that is on one device.
class DeviceProbes {
 public:
  struct Request {
    at::Tensor tensor;  ///< Readable, and not empty.
    Element element;
    size_t reading;
  };

  DeviceProbes() = default;
  DeviceProbes(const DeviceProbes&) = delete;
  DeviceProbes& operator=(const DeviceProbes&) = delete;
  virtual ~DeviceProbes() = default;

  virtual void push(std::span<const Request> requests, Fingerprint fingerprint) = 0;
  virtual bool can_read() const { return true; }
  /// Waits, and fills in the readings that were requested.
  virtual void read(std::span<Reading> readings) = 0;
  /// Forgets the requests.
  virtual void clear() = 0;

 protected:
  struct Pending {
    Element element;
    size_t reading;
  };
};

/// Works on any device, in several passes over each tensor.
std::unique_ptr<DeviceProbes> aten_probes(c10::Device device);

}  // namespace torchvet
