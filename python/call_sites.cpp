#include "python/call_sites.h"

#include <pybind11/stl.h>

namespace torchvet::python {
namespace {

using monitor::Caller;

PyFrameObject* as_frame(const py::object& frame) {
  return reinterpret_cast<PyFrameObject*>(frame.ptr());
}

py::object caller_of(const py::object& frame) {
  return py::reinterpret_steal<py::object>(
      reinterpret_cast<PyObject*>(PyFrame_GetBack(as_frame(frame))));
}

py::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

py::object module_in(const py::object& frame) {
  static const py::handle kLocals = interned("f_locals");
  static const py::handle kSelf = interned("self");
  return frame.attr(kLocals)[kSelf];
}

py::object weak(const py::object& module) {
  return module ? py::object(py::weakref(module)) : py::none();
}

py::object helpers() { return py::module_::import("torchvet._sites"); }

}  // namespace

const CallSites::Role& CallSites::role_of(PyFrameObject* frame) {
  auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (const auto known = roles_.find(code.ptr()); known != roles_.end()) return known->second;
  const auto [is_library, calls_module, caller] =
      helpers()
          .attr("role_of")(py::handle(reinterpret_cast<PyObject*>(frame)))
          .cast<std::tuple<bool, bool, Caller>>();
  const Frame place{
      code.attr("co_filename").attr("encode")("utf-8", "replace").cast<std::string>()};
  return roles_[code.ptr()] = {code, !is_library && !place.is_inside_torch(), calls_module, caller};
}

py::object CallSites::outermost_module(py::object frame) {
  py::object outermost;
  for (; frame; frame = caller_of(frame)) {
    if (role_of(as_frame(frame)).calls_module) outermost = frame;
  }
  return outermost ? module_in(outermost) : outermost;
}

monitor::Site CallSites::here() {
  const py::gil_scoped_acquire gil;
  static const py::handle kInstruction = interned("f_lasti");
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  // A thread of autograd's has no frames.
  if (!frame) return {monitor::kNoSite, Caller::Engine};

  Caller caller = Caller::Other;
  const Role* user = nullptr;
  int instruction = 0;
  py::object module;
  py::object module_frame;
  for (; frame && (user == nullptr || !module); frame = caller_of(frame)) {
    const Role& role = role_of(as_frame(frame));
    if (user == nullptr && caller == Caller::Other) caller = role.caller;
    if (user == nullptr && role.is_users) {
      user = &role;
      instruction = frame.attr(kInstruction).cast<int>();
    } else if (!module && role.calls_module) {
      module = module_in(module_frame = frame);
    }
  }
  if (user == nullptr) return {monitor::kNoSite, caller};

  const std::tuple key(user->code.ptr(), instruction, module.ptr());
  monitor::SiteId id = ids_.lookup(key);
  // Another module can come to live at the same address.
  if (id != monitor::kNoSite && (!module || places_[id - 1].module().is(module)))
    return {id, caller};
  Place place{user->code, instruction, weak(module), weak(outermost_module(module_frame))};
  if (id == monitor::kNoSite) {
    places_.emplace_back();
    id = ids_[key] = places_.size();
  }
  places_[id - 1] = std::move(place);
  return {id, caller};
}

Location CallSites::locate(monitor::SiteId site) {
  if (site == monitor::kNoSite) return {};
  const py::gil_scoped_acquire gil;
  const Place& place = places_[site - 1];
  const py::tuple found =
      helpers().attr("locate")(place.code, place.instruction, place.module, place.outermost);
  return {.stack = std::make_shared<const CallStack>(CallStack{frame_of(found[0])}),
          .module_path = found[1].cast<std::string>()};
}

}  // namespace torchvet::python
