#include "python/live_module.h"

#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/Exceptions.h>

#include "ir/text.h"

namespace torchvet::python {

LiveModule::LiveModule(py::object subject)
    : subject_(std::move(subject)), module_call_(subject_.attr("module_call")) {
  name = subject_.attr("name").cast<std::string>();
  training = subject_.attr("training").cast<bool>();
  for (const auto& [path, tensor] : py::dict(subject_.attr("inputs")))
    inputs.emplace_back(path.cast<std::string>(), tensor_of(tensor));
  for (const py::handle argument : subject_.attr("plain_arguments")()) {
    const auto fields = py::reinterpret_borrow<py::tuple>(argument);
    arguments.push_back(
        {fields[0].cast<std::string>(), ivalue_of(fields[1]), fields[2].cast<bool>()});
  }
}

LiveModule::~LiveModule() {
  const PyGILState_STATE state = PyGILState_Ensure();
  for (py::object* held : std::initializer_list<py::object*>{&subject_, &module_call_, &codes_})
    Py_XDECREF(held->release().ptr());
  PyGILState_Release(state);
}

template <typename Call>
auto LiveModule::in_model(Call call) {
  const py::gil_scoped_acquire gil;
  try {
    return call();
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_Exception))
      throw Interrupted{std::move(error)};  // NOLINT(*-exception-baseclass)
    last_error = std::move(error);
    throw ModelError(first_line(last_error->what()));
  }
}

std::vector<HeldTensor> LiveModule::tensors() {
  return in_model([&] { return held_tensors_of(subject_.attr("held")()); });
}

void LiveModule::isolated(uint64_t seed, LiveEvents& events, llvm::function_ref<void()> body) {
  in_model(
      [&] { subject_.attr("enter")(seed, py::cast(&events, py::return_value_policy::reference)); });
  std::exception_ptr thrown;
  try {
    body();
  } catch (...) {
    thrown = std::current_exception();
  }
  in_model([&] {
    // A Ctrl-C that came during backward would otherwise be raised in place of the clean-up.
    std::optional<py::error_already_set> signalled;
    if (PyErr_CheckSignals() != 0) signalled.emplace();
    subject_.attr("leave")();
    if (signalled) throw py::error_already_set(*signalled);
  });
  if (thrown) std::rethrow_exception(thrown);
}

void LiveModule::move_to(c10::Device device) {
  in_model([&] { subject_.attr("move_to")(device.str()); });
}

std::vector<at::Tensor> LiveModule::forward(const std::vector<at::Tensor>& given) {
  return in_model([&] {
    entry_frame_ = PyEval_GetFrame();
    py::list objects;
    for (const at::Tensor& tensor : given) objects.append(object_of(tensor));
    return tensors_of(subject_.attr("forward")(objects));
  });
}

void LiveModule::pass_on_interrupt() {
  const py::gil_scoped_acquire gil;
  try {
    try {
      throw;
    } catch (python_error& error) {  // As autograd carries what a hook or a backward raises.
      error.restore();
      if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    }
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_Exception))
      throw Interrupted{std::move(error)};  // NOLINT(*-exception-baseclass)
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller deals with it.
  }
}

bool LiveModule::is_parameter(const at::Tensor& tensor) {
  const py::gil_scoped_acquire gil;
  return py::isinstance(object_of(tensor), py::module_::import("torch.nn").attr("Parameter"));
}

Location LiveModule::here() {
  const py::gil_scoped_acquire gil;
  const py::str back("f_back");
  const py::str instruction("f_lasti");
  Location location;
  bool in_module = false;
  std::vector<std::pair<py::object, int>> frames;
  std::vector<Position> positions;
  for (auto frame =
           py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
       frame && !frame.is_none() && frame.ptr() != entry_frame_; frame = frame.attr(back)) {
    const auto code = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(
        PyFrame_GetCode(reinterpret_cast<PyFrameObject*>(frame.ptr()))));
    if (code.is(module_call_)) {
      if (!std::exchange(in_module, true))
        location.module_path = subject_.attr("path_in")(frame).cast<std::string>();
      continue;
    }
    positions.emplace_back(code.ptr(),
                           frames.emplace_back(code, frame.attr(instruction).cast<int>()).second);
  }
  auto& stack = stacks_[positions];
  if (!stack) stack = describe(frames);
  location.stack = stack;
  return location;
}

std::shared_ptr<const CallStack> LiveModule::describe(
    const std::vector<std::pair<py::object, int>>& frames) {
  py::list outermost_first;
  for (const auto& [code, instruction] : llvm::reverse(frames)) {
    codes_.append(code);
    outermost_first.append(py::make_tuple(code, instruction));
  }
  CallStack stack;
  for (const py::handle frame : subject_.attr("describe")(outermost_first))
    stack.push_back(frame_of(frame));
  return std::make_shared<const CallStack>(std::move(stack));
}

}  // namespace torchvet::python
