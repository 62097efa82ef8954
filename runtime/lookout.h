#pragma once

#include <llvm/ADT/DenseMap.h>

#include <memory>

#include "runtime/aim.h"
#include "runtime/corners.h"
#include "runtime/probe_queue.h"

namespace torchvet {

/// The gradient of a run's distance to an aim.
struct Slope {
  double distance = kInf;  ///< Of the nearest element.
  double objective = kInf;
  std::vector<at::Tensor> inputs;   ///< For `graph.inputs`; undefined where there is none.
  std::vector<at::Tensor> tensors;  ///< For `graph.tensors`.
};

/// Watches the nodes of the open suspicions during one run. It ends the run after the last of them
/// if none was hit, and can take the slope toward an aim.
class Lookout final : public Observer {
 public:
  explicit Lookout(llvm::ArrayRef<const Suspicion*> open, const Graph& graph);

  /// Also take the slope: of all elements' mean distance, or else of the nearest one's. Flat
  /// operators among `levers.behind` let a little of it through.
  void steer(const Aim& aim, const Levers& levers, bool all_elements);

  bool watches(const Node& node) const override;
  void before(const Node& node, const std::vector<at::Tensor>& operands) override;
  bool after(const Node& node, const std::vector<at::Tensor>& results) override;
  bool differentiates() const override { return aim_.has_value(); }
  void finish(const std::vector<at::Tensor>& inputs,
              const std::vector<at::Tensor>& tensors) override;
  void restart() override;

  Slope slope;

 private:
  bool is_flat(const Node& node) const;
  std::optional<size_t> relaxed_input(const Node& node) const;
  void leak_through(const at::Tensor& operand);
  bool may_end_early() const { return last_ && !has_bounds_ && !hit_; }
  void take_slope(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& tensors);

  const Graph& graph_;

  llvm::DenseMap<unsigned, const Fault*> faults_;
  std::optional<unsigned> last_;  ///< The last of their nodes, if the run can end there.
  bool has_bounds_ = false;       ///< Which the whole run has to be seen for.
  /// A hit makes one of these not finite.
  ProbeQueue signs_;
  bool hit_ = false;

  std::optional<Aim> aim_;
  const Levers* levers_ = nullptr;
  bool all_elements_ = false;
  at::Tensor aimed_;
  std::map<size_t, at::Tensor> relaxed_;
  std::shared_ptr<bool> leaking_ = std::make_shared<bool>(false);
  std::shared_ptr<at::Tensor> leaked_;  ///< For the flat node that is running.
};

}  // namespace torchvet
