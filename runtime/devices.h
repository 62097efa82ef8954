#pragma once

#include <c10/core/Device.h>

#include <string>

namespace torchvet {

/// The device that `--device` names, with its index. `auto` is CUDA, MPS or the CPU, whichever
/// comes first. Loads LibTorch's library for it, so this has to come before any other use of
/// LibTorch. Throws InputError, with the reason, if there is no such device.
c10::Device choose_device(const std::string& name);

/// False once an error, such as a kernel's assertion, has left the device unusable.
bool still_works(c10::Device device);

}  // namespace torchvet
