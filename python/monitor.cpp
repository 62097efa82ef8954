#include "python/monitor.h"

#include <pybind11/stl.h>

#include "driver/frozen.h"
#include "python/call_sites.h"
#include "reports/text.h"
#include "runtime/monitor/plain_step.h"
#include "runtime/monitor/watch.h"

namespace torchvet::python {
namespace {

using namespace monitor;
using Released = py::call_guard<py::gil_scoped_release, Unmonitored>;

/// This rank's shard of a DTensor, or the tensor itself.
at::Tensor local(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.key_set().has(c10::DispatchKey::Python)) return tensor;
  const py::object shard = py::getattr(object_of(tensor), "_local_tensor", py::none());
  return shard.is_none() ? tensor : local(tensor_of(shard));
}

class PythonTrainee final : public Trainee {
 public:
  PythonTrainee(py::function stop, py::function meet)
      : stop_(std::move(stop)), meet_(std::move(meet)) {}
  ~PythonTrainee() override {
    const PyGILState_STATE state = PyGILState_Ensure();
    for (py::object* held :
         std::initializer_list<py::object*>{&stop_, &meet_, &parameters, &registries})
      Py_XDECREF(held->release().ptr());
    PyGILState_Release(state);
  }

  std::vector<Weight> weights() override {
    const py::gil_scoped_acquire gil;
    std::vector<Weight> found;
    found.reserve(parameters.size());
    for (const at::Tensor& parameter : tensors_of(parameters))
      found.push_back({local(parameter), local(parameter.grad()), parameter.requires_grad()});
    return found;
  }

  std::vector<at::Tensor> buffers() override {
    std::vector<at::Tensor> found;
    for_each_buffer(
        [&](py::handle, py::handle, const at::Tensor& buffer) { found.push_back(buffer); });
    return found;
  }

  std::vector<std::string> buffer_names() override {
    std::vector<std::string> names;
    for_each_buffer([&](py::handle prefix, py::handle key, const at::Tensor&) {
      names.push_back(prefix.cast<std::string>() + key.cast<std::string>());
    });
    return names;
  }

  void stop(Incident incident) override {
    const py::gil_scoped_acquire gil;
    stop_(std::move(incident));
  }

  void meet() override {
    const py::gil_scoped_acquire gil;
    meet_();
  }

  py::list parameters;
  /// Each module's prefix and its table of buffers, whose entries a forward call may replace.
  py::list registries;

 private:
  template <typename Visit>
  void for_each_buffer(Visit visit) {
    const py::gil_scoped_acquire gil;
    for (const py::handle registry : registries) {
      const auto [prefix, table] = registry.cast<std::pair<py::object, py::dict>>();
      for (const auto& [key, buffer] : table) {
        const at::Tensor tensor = buffer.is_none() ? at::Tensor() : local(tensor_of(buffer));
        if (is_watchable(tensor)) visit(prefix, key, tensor);
      }
    }
  }

  py::function stop_;
  py::function meet_;
};

using Roster = std::vector<std::tuple<std::vector<std::string>, py::object, std::vector<size_t>>>;

void set_roster(Watch& watch, const Roster& roster, const py::list& registries,
                const std::vector<std::string>& frozen) {
  auto& trainee = static_cast<PythonTrainee&>(watch.trainee());
  trainee.parameters = py::list();
  trainee.registries = registries;
  const Settings settings{.frozen = frozen};
  std::vector<WeightEntry> entries;
  std::vector<ModuleTensor> tensors;
  for (const auto& [names, parameter, optimizers] : roster) {
    trainee.parameters.append(parameter);
    tensors.push_back({.names = names});
    entries.push_back({names.at(0), optimizers, settings.declares_frozen(tensors.back())});
  }
  if (!watch.has_entries()) require_frozen_tensors(tensors, settings);
  watch.set_entries(std::move(entries));
}

std::vector<Incident> judge(const ProgressByName& progress, int64_t steps) {
  std::vector<Incident> incidents;
  for (Finding& finding : judge_progress(progress, steps)) {
    finding.location = Monitor::sites().locate(Monitor::sites().here().id);
    incidents.push_back({std::move(finding)});
  }
  return incidents;
}

void raise_trapped(const Origin& birth) {
  Incident incident = account_of_birth(birth, Monitor::sites());
  const py::gil_scoped_acquire gil;
  py::module_::import("torchvet._trap").attr("raise_for")(std::move(incident));
}

void bind_incident(py::module_& module) {
  py::class_<Incident>(module, "Incident")
      .def_readonly("operator", &Incident::op)
      .def_readonly("clock", &Incident::clock)
      .def_readonly("distance", &Incident::distance)
      .def("add_note", [](Incident& incident,
                          std::string note) { incident.finding.notes.push_back(std::move(note)); })
      .def("set_witness",
           [](Incident& incident, std::string path) { incident.finding.witness = std::move(path); })
      .def("fields", [](const Incident& incident) { return fields_of(incident.finding); })
      .def("render", [](const Incident& incident) {
        Sources sources({std::filesystem::current_path()});
        return render_finding(incident.finding, sources, false);
      });
}

void bind_watch(py::module_& module) {
  py::class_<Watch, std::shared_ptr<Watch>>(module, "Watch")
      .def(py::init([](py::function stop, py::function meet, int64_t patience) {
        return std::make_shared<Watch>(
            std::make_unique<PythonTrainee>(std::move(stop), std::move(meet)), patience);
      }))
      .def("set_roster", set_roster)
      .def("set_running", &Watch::set_running)
      .def("before_step",
           [](Watch& watch, size_t optimizer, const py::object& skip_flag, bool is_repeat) {
             const at::Tensor flag = skip_flag.is_none() ? at::Tensor() : tensor_of(skip_flag);
             const Released::type released;
             watch.before_step(optimizer, flag, is_repeat);
           })
      .def("note_masks", &Watch::note_masks, Released())
      .def("begin_update", &Watch::begin_update, Released())
      .def("after_step", &Watch::after_step, Released())
      .def("finish", &Watch::finish, Released())
      .def("take_progress", &Watch::take_progress)
      .def("check_output",
           [](Watch& watch, const std::string& name, py::handle output, double low, double high,
              const std::string& module_path) {
             if (Unmonitored::is_in_force()) return;
             const at::Tensor tensor = local(tensor_of(output));
             const Released::type released;
             watch.check_output(name, tensor, {low, high}, module_path);
           })
      .def_property_readonly("clock", [](Watch& watch) { return watch.monitor().ledger.clock(); })
      .def_property_readonly("compiled_calls",
                             [](Watch& watch) { return watch.monitor().compiled_calls.load(); });
}

}  // namespace

void bind_monitor(py::module_& module) {
  // It holds Python objects, so it must not be destroyed after the interpreter.
  Monitor::install(*new CallSites, raise_trapped);
  py::enum_<Caller>(module, "Caller")
      .value("OTHER", Caller::Other)
      .value("BACKWARD_START", Caller::BackwardStart)
      .value("ENGINE", Caller::Engine)
      .value("GRAD_SCALER", Caller::GradScaler)
      .value("COMPILED", Caller::Compiled);
  bind_incident(module);
  bind_watch(module);
  module.def("judge_progress", judge);
  module.def("set_trap", [](int level) {
    return static_cast<int>(Monitor::of_this_thread()->set_trap(static_cast<Trap>(level)));
  });
  module.def("begin_plain_step", [](const py::list& weights) {
    const Unmonitored unmonitored;
    return begin_plain_step(*Monitor::of_this_thread(), tensors_of(weights));
  });
  module.def("end_plain_step", [](const py::list& weights) {
    const Unmonitored unmonitored;
    end_plain_step(*Monitor::of_this_thread(), tensors_of(weights));
  });
  module.def("settle", [] { Monitor::of_this_thread()->ledger.settle(); }, Released());
}

}  // namespace torchvet::python
