#include "python/probes.h"

#include "python/conversions.h"
#include "runtime/probe_queue.h"

namespace torchvet::python {
namespace {

py::list tuples_of(const std::vector<Reading>& readings) {
  py::list tuples;
  for (const auto& [seen, fingerprint] : readings) {
    tuples.append(py::make_tuple(seen.finite.low, seen.finite.high, seen.nan, seen.minus_inf,
                                 seen.plus_inf, fingerprint));
  }
  return tuples;
}

}  // namespace

void bind_probes(py::module_& module) {
  py::class_<ProbeQueue>(module, "ProbeQueue")
      .def(py::init())
      .def("push",
           [](ProbeQueue& queue, const py::list& tensors, bool fingerprint) {
             return queue.push(tensors_of(tensors), static_cast<Fingerprint>(fingerprint));
           })
      .def("read", [](ProbeQueue& queue) { return tuples_of(queue.read()); })
      .def("read_replay", [](ProbeQueue& queue) { return tuples_of(queue.read_replay()); });
}

}  // namespace torchvet::python
