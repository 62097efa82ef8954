#pragma once

#include <ATen/core/ivalue.h>

#include <string>

#include "ir/error.h"

namespace torchvet {

/// An array whose dtype no tensor has.
class UnreadableArray : public InputError {
 public:
  using InputError::InputError;
};

/// Whether it is one of the classes and functions that NumPy pickles its arrays and numbers with.
bool is_numpy_part(const std::string& name);

/// What stands for a call of one. An argument may be an object whose only slot holds such a part.
c10::IValue numpy_part(const std::string& name, const c10::IValue& arguments);

/// The same once its state is set, which makes a tensor of an array.
c10::IValue numpy_part_with_state(const std::string& name, const c10::IValue& part,
                                  const c10::IValue& state);

}  // namespace torchvet
