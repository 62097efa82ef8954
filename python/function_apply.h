#pragma once

#include <pybind11/pybind11.h>

namespace torchvet::python {

/// Lets Python stand between a caller and `torch.autograd.Function.apply`.
void bind_function_apply(pybind11::module_& module);

}  // namespace torchvet::python
