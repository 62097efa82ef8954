#include "python/readings.h"

#include <c10/util/hash.h>
#include <pybind11/stl.h>

#include <limits>

#include "python/conversions.h"
#include "runtime/elements.h"
#include "runtime/probe.h"
#include "runtime/probe_queue.h"

namespace torchvet::python {
namespace {

bool hides_numbers(const at::Tensor& tensor) {
  return !has_numbers(tensor) && tensor.sym_numel() != 0;
}

/// Least and greatest with the infinities, and whether there is a NaN.
using Extremes = std::tuple<double, double, bool>;

std::optional<Extremes> extremes_of(const at::Tensor& tensor) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  if (hides_numbers(tensor)) return std::nullopt;
  const Summary summary = probe(tensor);
  Interval all = summary.finite;
  if (summary.minus_inf) all = all.join({-kInf, -kInf});
  if (summary.plus_inf) all = all.join({kInf, kInf});
  if (all.empty()) return Extremes{kInf, -kInf, summary.nan};
  return Extremes{all.low, all.high, summary.nan};
}

/// Tensors that must or must not change from one look to the next, and may have to stay finite.
class TensorDemands {
 public:
  /// The index, whether it changed or stayed against the demand, a forbidden NaN, a forbidden inf.
  using Breach = std::tuple<size_t, bool, bool, bool>;

  /// `unwrap` gives the numbers of a tensor that has none in memory of its own, or None.
  explicit TensorDemands(py::function unwrap) : unwrap_(std::move(unwrap)) {}

  /// Adds to the demands on the tensor at `index`, which is one past the last for a new tensor.
  void add(size_t index, py::object tensor, std::optional<bool> must_change, bool forbids_nan,
           bool forbids_inf) {
    if (index == demands_.size()) demands_.push_back({std::move(tensor)});
    Demand& demand = demands_.at(index);
    demand.forbids_nan |= forbids_nan;
    demand.forbids_inf |= forbids_inf;
    if (!must_change) return;
    if (!demand.must_change) {
      const at::Tensor numbers = numbers_of(demand);
      demand.last = mark_of(numbers, read(numbers, Fingerprint::Yes)[0]);
    }
    demand.must_change = must_change;
    fingerprint_ = Fingerprint::Yes;
  }

  std::vector<Breach> breaches() {
    llvm::SmallVector<at::Tensor, 16> tensors;
    for (const Demand& demand : demands_) tensors.push_back(numbers_of(demand));
    const std::vector<Reading> readings = read({tensors.data(), tensors.size()}, fingerprint_);

    std::vector<Breach> found;
    for (size_t i = 0; i < tensors.size(); ++i) {
      Demand& demand = demands_[i];
      const Summary& summary = readings[i].summary;
      const std::optional<Mark> now = mark_of(tensors[i], readings[i]);
      // Fingerprints in two dtypes cannot be compared. A NaN equals nothing, so it is a change.
      const bool defied =
          demand.must_change && now && demand.last && now->dtype == demand.last->dtype &&
          (summary.nan || now->fingerprint != demand.last->fingerprint) != *demand.must_change;
      if (!defied) demand.last = now;
      const bool nan = summary.nan && demand.forbids_nan;
      const bool inf = summary.has_inf() && demand.forbids_inf;
      if (defied || nan || inf) found.emplace_back(i, defied, nan, inf);
    }
    return found;
  }

 private:
  struct Mark {
    at::ScalarType dtype;
    uint64_t fingerprint;  ///< Of the shape and the values.
  };

  struct Demand {
    py::object tensor;  ///< `swap_tensors` may give it another at::Tensor.
    std::optional<bool> must_change;
    bool forbids_nan = false;
    bool forbids_inf = false;
    std::optional<Mark> last;
  };

  static std::optional<Mark> mark_of(const at::Tensor& tensor, Reading reading) {
    if (!tensor.defined()) return std::nullopt;
    for (const int64_t size : tensor.sizes())
      reading.fingerprint = c10::hash_combine(reading.fingerprint, size);
    return Mark{tensor.scalar_type(), reading.fingerprint};
  }

  std::vector<Reading> read(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint) {
    // Taken out while other threads run, and put back for the device buffers that it keeps.
    ProbeQueue queue = std::exchange(queue_, {});
    std::vector<Reading> readings;
    {
      const py::gil_scoped_release others;
      queue.push(tensors, fingerprint);
      readings = queue.read();
    }
    queue_ = std::move(queue);
    return readings;
  }

  /// Undefined if there are none.
  at::Tensor numbers_of(const Demand& demand) const {
    at::Tensor tensor = tensor_of(demand.tensor);
    if (!hides_numbers(tensor)) return tensor;
    const py::object numbers = unwrap_(demand.tensor);
    if (numbers.is_none()) return {};
    tensor = tensor_of(numbers);
    return hides_numbers(tensor) ? at::Tensor() : tensor;
  }

  py::function unwrap_;
  std::vector<Demand> demands_;
  Fingerprint fingerprint_ = Fingerprint::No;
  ProbeQueue queue_;
};

}  // namespace

void bind_readings(py::module_& module) {
  module.def("extremes", [](py::handle tensor) { return extremes_of(tensor_of(tensor)); });
  module.def("is_within", [](py::handle object, double low, double high) {
    const at::Tensor tensor = tensor_of(object);
    if (!tensor.is_floating_point()) return false;
    const auto [least, greatest, nan] = extremes_of(tensor).value_or(Extremes{0, 0, true});
    return !nan && low <= least && greatest <= high;
  });
  py::class_<TensorDemands>(module, "TensorDemands")
      .def(py::init<py::function>())
      .def("add", &TensorDemands::add)
      .def("breaches", &TensorDemands::breaches);
}

}  // namespace torchvet::python
