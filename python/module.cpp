// torchvet._native. python/torchvet/_native.pyi describes it to type checkers.

#include <pybind11/stl.h>

#include "bridge/interception.h"
#include "driver/command_line.h"
#include "driver/configuration.h"
#include "driver/files.h"
#include "driver/pipeline.h"
#include "driver/review.h"
#include "frontend/live/record.h"
#include "python/function_apply.h"
#include "python/live_module.h"
#include "python/monitor.h"
#include "python/probes.h"
#include "python/readings.h"
#include "reports/html.h"
#include "reports/tensor_table.h"
#include "reports/text.h"
#include "runtime/checks.h"

namespace torchvet::python {
namespace {

/// A report with the rules that it was made with.
struct Checked {
  Report report;
  Tool tool;
  Level failing_level;
  mutable Sources sources;
};

Checked run_check(const py::object& model, const py::object& example, const Layer& given,
                  const std::optional<std::string>& config) {
  const auto live = py::isinstance<py::str>(model) ? nullptr : std::make_shared<LiveModule>(model);
  const Target target{live ? live->name : model.cast<std::string>(), live};
  const Configuration configuration(given, config, "");
  Choices choices = configuration.for_model(target.name, live || !example.is_none());
  // A kernel's assertion would leave CUDA unusable for the rest of the caller's process.
  choices.check.device = choices.check.device.value_or("cpu");
  if (!example.is_none())
    choices.check.give_example = [value = ivalue_of(example)](InputOptions& inputs) {
      inputs.example = value;
    };
  Review review(configuration.common(), {target.name});
  try {
    const py::gil_scoped_release others;
    Report report = check(target, choices.check);
    review.sift(report, choices, live != nullptr);
    review.save();
    return {std::move(report), describe_tool(choices.check), choices.failing_level,
            review.sources()};
  } catch (const InputError& error) {
    throw InputError(configuration.with_origin(error.what()));
  } catch (const ModelError&) {
    throw py::error_already_set(live->last_error.value());
  }
}

py::list findings_of(const Checked& checked) {
  py::list findings;
  for (const Finding& finding : checked.report.findings) findings.append(fields_of(finding));
  return findings;
}

std::string render(const Checked& checked, const std::string& kind) {
  Sources& sources = checked.sources;
  const std::span reports(&checked.report, 1);
  if (kind == "text") return render_text(reports, sources, false);
  return (kind == "html" ? render_html : render_sarif)(reports, {}, checked.tool, sources);
}

/// The table, each first path with its problems, and the modules that span devices.
py::tuple survey(const py::object& held) {
  const Model model = torchvet::tensors_of(held_tensors_of(held));
  const std::string device = main_device(model.graph);
  std::map<std::string, Strings> problems;
  for (const ModuleTensor& tensor : model.graph.tensors) {
    for (const std::string& name : tensor.names) problems[name] = problems_of(tensor, device);
  }
  return py::make_tuple(render_tensor_table(model.graph), problems,
                        modules_spanning_devices(model.graph));
}

/// As `os.fork`, which would warn of threads that torch's libraries keep and are able to fork with.
pid_t fork_interpreter() {
  const py::gil_scoped_acquire gil;
  PyOS_BeforeFork();
  const pid_t child = fork();
  (child == 0 ? PyOS_AfterFork_Child : PyOS_AfterFork_Parent)();
  return child;
}

int run_main(const Strings& arguments, const py::function& load,
             const py::function& describe_devices, const py::function& leave) {
  const auto leave_interpreter = [&] {
    const py::gil_scoped_acquire gil;
    leave();
  };
  const PythonHost host{.load = [&](const std::string& target) -> std::shared_ptr<LiveModel> {
                          const py::gil_scoped_acquire gil;
                          try {
                            return std::make_shared<LiveModule>(load(target));
                          } catch (py::error_already_set& error) {
                            if (!error.matches(PyExc_Exception))
                              throw Interrupted{std::move(error)};  // NOLINT(*-exception-baseclass)
                            throw InputError(py::str(error.value()));
                          }
                        },
                        .describe_devices =
                            [&] {
                              const py::gil_scoped_acquire gil;
                              return describe_devices().cast<std::string>();
                            },
                        .workers = {.fork = fork_interpreter, .leave = leave_interpreter}};
  const py::gil_scoped_release others;
  return run_command_line(arguments, host);
}

/// An event comes from inside the run, whose interceptor must not see what handling it calls.
template <typename... Arguments, typename Handler>
auto unobserved(Handler handler) {
  return [handler](LiveEvents& events, const Arguments&... arguments) {
    const Interception off(nullptr);
    handler(events, arguments...);
  };
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  register_checks();
  py::register_exception<InputError>(module, "InputError", PyExc_ValueError);
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (Interrupted& interrupted) {
      interrupted.error.restore();
    }
  });

  py::class_<LiveEvents>(module, "Events")
      .def("function_begins", &LiveEvents::function_begins)
      .def("function_ends",
           unobserved<py::list, py::list, bool>([](LiveEvents& events, const py::list& inputs,
                                                   const py::list& outputs, bool is_checkpoint) {
             events.function_ends(tensors_of(inputs), tensors_of(outputs), is_checkpoint);
           }))
      .def("escapes", unobserved<py::handle>([](LiveEvents& events, py::handle tensor) {
             events.escapes(tensor_of(tensor));
           }))
      .def("loss_begins", &LiveEvents::loss_begins)
      .def("drew_random", &LiveEvents::drew_random);

  py::class_<Checked>(module, "Checked")
      .def("findings", findings_of)
      .def("notices", [](const Checked& checked) { return all_as_utf8(checked.report.notices); })
      .def("failing_level", [](const Checked& checked) { return name_of(checked.failing_level); })
      .def("left_out",
           [](const Checked& checked) {
             return std::pair(checked.report.in_baseline, checked.report.ignored_by_comment);
           })
      .def("coverage",
           [](const Checked& checked) {
             const Coverage& coverage = checked.report.coverage;
             return std::tuple(coverage.risky_operations, coverage.proved_safe,
                               all_as_utf8(coverage.unmodelled_operators));
           })
      .def("render", render);

  bind_function_apply(module);
  bind_readings(module);
  bind_monitor(module);
  module.def("check", run_check, py::call_guard<monitor::Unmonitored>());
  bind_probes(module);
  module.def("survey", survey);
  module.def("main", run_main);
  module.def("format_for", format_for);
  module.def("write_file",
             [](const std::string& path, const std::string& text) { write_file(path, text); });
  module.attr("version") = describe_tool({}).version;
}

}  // namespace torchvet::python
