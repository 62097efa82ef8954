#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

// From ATen/autocast_mode.h, which includes every operator's header.
namespace at::autocast {
TORCH_API bool is_autocast_enabled(at::DeviceType device_type);
TORCH_API void set_autocast_enabled(at::DeviceType device_type, bool enabled);
TORCH_API c10::ScalarType get_autocast_dtype(at::DeviceType device_type);
TORCH_API void set_autocast_dtype(at::DeviceType device_type, c10::ScalarType dtype);
TORCH_API void clear_cache();
}  // namespace at::autocast
