// From torch 2.14 on, `round_ste = Rounds.apply` is bound straight to C++, and no attribute that
// Python could replace lies on its way. So the entry in the table of methods is replaced.

#include "python/function_apply.h"

namespace torchvet::python {
namespace {

namespace py = pybind11;

/// Python's lock guards it.
struct Apply {
  PyMethodDef* entry;
  PyMethodDef original;
  py::object wrapper = py::none();
};

Apply& apply() {
  static Apply& instance = *[] {
    const py::object method = py::module_::import("torch._C").attr("_FunctionBase").attr("apply");
    if (!PyCFunction_Check(method.ptr()) || !(PyCFunction_GetFlags(method.ptr()) & METH_VARARGS))
      throw std::runtime_error("torchvet cannot follow autograd functions in this torch");
    PyMethodDef* entry = reinterpret_cast<PyCFunctionObject*>(method.ptr())->m_ml;
    return new Apply{entry, *entry};
  }();
  return instance;
}

PyObject* call_wrapper(PyObject* cls, PyObject* args, PyObject* kwargs) {
  const auto original = py::reinterpret_steal<py::object>(PyCFunction_New(&apply().original, cls));
  if (!original) return nullptr;
  const py::object wrapper = apply().wrapper;  // The call may replace it.
  return PyObject_CallFunctionObjArgs(wrapper.ptr(), original.ptr(), cls, args,
                                      kwargs == nullptr ? py::dict().ptr() : kwargs, nullptr);
}

py::object wrap_function_apply(py::object wrapper) {
  PyMethodDef& entry = *apply().entry = apply().original;
  if (!wrapper.is_none()) {
    entry.ml_meth = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_wrapper));
    entry.ml_flags |= METH_KEYWORDS;
  }
  return std::exchange(apply().wrapper, std::move(wrapper));
}

}  // namespace

void bind_function_apply(py::module_& module) {
  module.def("wrap_function_apply", wrap_function_apply);
}

}  // namespace torchvet::python
