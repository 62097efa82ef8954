#include "runtime/aim.h"

#include "bridge/values.h"
#include "ir/op_table.h"

namespace torchvet {
namespace {

std::optional<Aim> aim_of(const Fault& fault) {
  const Hazard& hazard = fault.hazard;
  const Range& region = hazard.region;
  const Node& node = *fault.node;
  if (hazard.kind == Hazard::Kind::Undefined || hazard.kind == Hazard::Kind::Inherited)
    return std::nullopt;
  const bool outgrows_dtype = hazard.kind == Hazard::Kind::Overflow && !node.spec->is_risky;
  if (outgrows_dtype) {
    const Range& yields = hazard.yields;
    return Aim{&node, std::nullopt, 0,
               yields.plus_inf && yields.minus_inf ? 2
               : yields.plus_inf                   ? 1
                                                   : -1};
  }
  if (node.input(hazard.operand) == nullptr || !region.has_finite()) return std::nullopt;
  if (region.is_point()) return Aim{&node, hazard.operand, region.low()};
  // A quotient overflows next to its pole, and an exponential far out.
  const bool near_pole = hazard.kind == Hazard::Kind::Overflow
                             ? !node.spec->names.contains("exp") && region.least_magnitude() < 1e-18
                             : region.zero && region.low() >= 0;
  if (near_pole || (region.zero && region.low() < 0 && region.high() > 0))
    return Aim{&node, hazard.operand, 0};
  return Aim{&node, hazard.operand, 0, region.low() >= 0 ? 1 : region.high() <= 0 ? -1 : 2};
}

}  // namespace

at::Tensor Aim::distances(const at::Tensor& tensor) const {
  // An element that has overflowed is further out than any other.
  const double beyond = std::min(2 * limits(from_torch(tensor.scalar_type())).highest, 1e300);
  const at::Tensor values = tensor.to(at::kDouble).flatten().nan_to_num(kNaN, beyond, -beyond);
  if (outward == 0) return values.sub(point).abs();
  return outward == 2 ? values.abs().neg() : values.mul(-outward);
}

std::optional<Aim> aim_of(const Suspicion& suspicion, const Facts& facts) {
  if (!suspicion.faults.empty()) return aim_of(suspicion.faults.front());
  const Bound& bound = suspicion.bounds.front();
  const Node* producer = bound.value->producer;
  if (producer == nullptr || producer->results[0] != bound.value) return std::nullopt;
  return Aim{producer, std::nullopt, 0,
             facts[*bound.value].range.high() > bound.allowed.high ? 1 : -1};
}

}  // namespace torchvet
