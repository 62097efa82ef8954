#pragma once

#include <pybind11/pybind11.h>

namespace torchvet::python {

/// ProbeQueue, for the tests and benchmarks that need torch's streams and graphs.
void bind_probes(pybind11::module_& module);

}  // namespace torchvet::python
