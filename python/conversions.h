#pragma once

#include <ATen/core/ivalue.h>
#include <pybind11/pybind11.h>

#include <vector>

#include "bridge/live_model.h"
#include "passes/finding.h"

namespace torchvet::python {

namespace py = pybind11;

at::Tensor tensor_of(py::handle object);
std::vector<at::Tensor> tensors_of(py::handle iterable);
py::object object_of(const at::Tensor& tensor);

/// Tensors, numbers and strings in tuples, lists and dicts. Anything else becomes None.
c10::IValue ivalue_of(py::handle object);

/// An archive's names need not be UTF-8, which Python insists on.
std::vector<std::string> all_as_utf8(std::vector<std::string> texts);

/// The arguments of the package's `Finding`.
py::dict fields_of(const Finding& finding);

/// From the package's `Frame`.
Frame frame_of(py::handle frame);

/// From the package's `Held` records.
std::vector<HeldTensor> held_tensors_of(py::handle records);

}  // namespace torchvet::python
