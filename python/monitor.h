#pragma once

#include <pybind11/pybind11.h>

#include "runtime/monitor/unmonitored.h"

namespace torchvet::python {

/// What `torchvet.trap` and `torchvet.watch` stand on.
void bind_monitor(pybind11::module_& module);

}  // namespace torchvet::python
