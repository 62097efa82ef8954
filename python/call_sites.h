#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <tuple>

#include "python/conversions.h"
#include "runtime/monitor/sites.h"

namespace torchvet::python {

/// Numbers the places that Python calls operators from. Python's lock guards it.
class CallSites final : public monitor::Sites {
 public:
  monitor::Site here() override;
  Location locate(monitor::SiteId site) override;

 private:
  /// What a function is to the walk up the stack.
  struct Role {
    py::object code;  ///< Keeps its address from being used again.
    bool is_users = false;
    bool calls_module = false;
    monitor::Caller caller = monitor::Caller::Other;
  };
  struct Place {
    py::object code;
    int instruction = 0;
    py::object module;     ///< A weak reference, or None.
    py::object outermost;  ///< Likewise, to the module whose call began it all.
  };

  const Role& role_of(PyFrameObject* frame);
  py::object outermost_module(py::object frame);

  std::unordered_map<PyObject*, Role> roles_;
  std::deque<Place> places_;
  llvm::DenseMap<std::tuple<PyObject*, int, PyObject*>, monitor::SiteId> ids_;
};

}  // namespace torchvet::python
