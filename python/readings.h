#pragma once

#include <pybind11/pybind11.h>

namespace torchvet::python {

/// The probe for Python code: of one tensor, and of many after each step.
void bind_readings(pybind11::module_& module);

}  // namespace torchvet::python
