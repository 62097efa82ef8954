#include "python/conversions.h"

#include <ATen/core/jit_type.h>
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "reports/sources.h"

namespace torchvet::python {

at::Tensor tensor_of(py::handle object) {
  if (!THPVariable_Check(object.ptr())) throw py::type_error("expected a tensor");
  return THPVariable_Unpack(object.ptr());
}

std::vector<at::Tensor> tensors_of(py::handle iterable) {
  std::vector<at::Tensor> tensors;
  for (const py::handle object : iterable) tensors.push_back(tensor_of(object));
  return tensors;
}

py::object object_of(const at::Tensor& tensor) {
  return py::reinterpret_steal<py::object>(THPVariable_Wrap(tensor));
}

c10::IValue ivalue_of(py::handle object) {
  if (THPVariable_Check(object.ptr())) return tensor_of(object);
  if (py::isinstance<py::bool_>(object)) return object.cast<bool>();
  if (py::isinstance<py::int_>(object)) return object.cast<int64_t>();
  if (py::isinstance<py::float_>(object)) return object.cast<double>();
  if (py::isinstance<py::str>(object)) return object.cast<std::string>();
  if (py::isinstance<py::dict>(object)) {
    c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
    for (const auto& [key, value] : py::reinterpret_borrow<py::dict>(object))
      dict.insert(ivalue_of(key), ivalue_of(value));
    return dict;
  }
  if (!py::isinstance<py::list>(object) && !py::isinstance<py::tuple>(object)) return {};
  c10::impl::GenericList list(c10::AnyType::get());
  for (const py::handle element : object) list.push_back(ivalue_of(element));
  return py::isinstance<py::list>(object) ? c10::IValue(list)
                                          : c10::ivalue::Tuple::create(list.vec());
}

std::vector<std::string> all_as_utf8(std::vector<std::string> texts) {
  for (std::string& text : texts) text = as_utf8(text);
  return texts;
}

py::dict fields_of(const Finding& finding) {
  using namespace py::literals;
  const Frame* frame = finding.location.user_frame();
  const auto or_none = [](const std::string& text) {
    return text.empty() ? py::none() : py::cast(as_utf8(text));
  };
  return py::dict("rule"_a = finding.rule->name, "level"_a = name_of(finding.level),
                  "verdict"_a = name_of(finding.verdict), "message"_a = as_utf8(finding.message),
                  "file"_a = or_none(frame == nullptr ? "" : frame->file),
                  "line"_a = frame == nullptr ? py::none() : py::cast(frame->line),
                  "module"_a = as_utf8(finding.location.module_path),
                  "tensors"_a = py::tuple(py::cast(all_as_utf8(finding.tensors))),
                  "fix"_a = as_utf8(finding.fix), "fix_is_proved"_a = finding.fix_is_proved,
                  "witness"_a = or_none(finding.witness));
}

Frame frame_of(py::handle frame) {
  const auto text = [&](const char* field) {
    return frame.attr(field).attr("encode")("utf-8", "replace").cast<std::string>();
  };
  return {text("file"),
          frame.attr("line").cast<unsigned>(),
          text("function"),
          frame.attr("column").cast<unsigned>(),
          frame.attr("end_column").cast<unsigned>(),
          text("text"),
          frame.attr("asks_for_check").cast<bool>()};
}

std::vector<HeldTensor> held_tensors_of(py::handle records) {
  using enum ModuleTensor::Kind;
  std::vector<HeldTensor> held;
  for (const py::handle record : records) {
    const auto kind = record.attr("kind").cast<std::string>();
    held.push_back({.name = record.attr("path").cast<std::string>(),
                    .kind = kind == name_of(Parameter) ? Parameter
                            : kind == name_of(Buffer)  ? Buffer
                                                       : Attribute,
                    .tensor = tensor_of(record.attr("tensor")),
                    .optimized = record.attr("optimized").cast<std::optional<bool>>(),
                    .is_weight = record.attr("is_weight").cast<bool>()});
  }
  return held;
}

}  // namespace torchvet::python
