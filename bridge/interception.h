#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include "bridge/operators.h"

namespace c10 {
class OperatorHandle;
}

namespace torchvet {

/// Sees the operator calls of one thread, above autograd and autocast, so `linear` arrives whole.
class Interceptor {
 public:
  Interceptor() = default;
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() = default;

  /// Replaces the arguments in `stack` by the results. Calls that it makes are not intercepted.
  virtual void intercept(const c10::OperatorHandle& op, Stack& stack) = 0;
};

/// Sends this thread's calls to an interceptor, or with null to none, for as long as it lives.
class Interception {
 public:
  explicit Interception(Interceptor* interceptor);
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;
  ~Interception();

 private:
  Interceptor* outer_;
};

/// Whether LibTorch defines the operator through others.
bool is_composite(const c10::OperatorHandle& op);

/// Runs that definition, and has `interceptor` see the calls that it makes.
void call_in_parts(const c10::OperatorHandle& op, Stack& stack, Interceptor& interceptor);

}  // namespace torchvet
