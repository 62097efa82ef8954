// Sums, products and copies of finite numbers can fail only by overflowing, and the sizes of their
// operands show whether they did. On a GPU a watch uses that in place of a pass over the result.
#pragma once

#include <ATen/core/ivalue.h>

#include "runtime/monitor/event.h"

namespace torchvet::monitor {

/// The rule for an ATen operator, or null. `name` has no underscore for an in-place form.
const Growth* growth_of(std::string_view name);
const Growth* growth_of_copies();

/// Float16 is not, as healthy values come too near to its limit.
bool is_estimable(const at::Tensor& tensor);

/// What the operator's rule needs of its arguments. `operands` are those that the event will list.
Terms terms_of(const Traits& op, c10::ArrayRef<c10::IValue> arguments,
               c10::ArrayRef<at::Tensor> operands);

/// Holds every element of the event's one result. It is not finite if the rule cannot tell.
Summary estimate_result(const Event& event);

/// Whether the values can grow a good deal before the dtype overflows.
bool has_headroom(const Summary& values, c10::ScalarType dtype);

}  // namespace torchvet::monitor
