// The hot path: what happens around each operator of a monitored thread.

#include "runtime/monitor/observe.h"

#include <ATen/SequenceNumber.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/library.h>

#include <ranges>

#include "bridge/operators.h"
#include "runtime/monitor/account.h"
#include "runtime/monitor/monitor.h"
#include "runtime/probe.h"

namespace torchvet::monitor {
namespace {

using Kind = Traits::Kind;
using Node = torch::autograd::Node;

/// These compute nothing, and are half of a small model's calls.
constexpr std::array kUnobserved{"alias",   "detach",      "item",          "_local_scalar_dense",
                                 "permute", "t",           "transpose.int", "unsqueeze",
                                 "view",    "_unsafe_view"};

/// What this thread last saw of autograd.
struct Progress {
  uint64_t next_node = 0;
  const Node* open_derivative = nullptr;
  int task_with_callback = -1;
};
thread_local Progress progress;

struct Tensors {
  c10::SmallVector<at::Tensor, 6> all;
  c10::SmallVector<int, 6> indices;

  void add(const at::Tensor& tensor, int index) {
    all.push_back(tensor);
    indices.push_back(index);
  }
  bool share_storage_with(const at::Tensor& tensor) const {
    const c10::StorageImpl* storage = storage_of(tensor);
    return llvm::any_of(all, [&](const at::Tensor& one) {
      return one.is_same(tensor) || (storage != nullptr && storage_of(one) == storage);
    });
  }
};

template <typename Visit>
void for_each_leaf(const c10::IValue& value, bool is_per_index, Visit visit) {
  if (!value.isList()) return visit(value, Sighting::kNoIndex);
  int index = 0;
  for (const c10::IValue& element : value.toListRef())
    visit(element, is_per_index ? index++ : Sighting::kNoIndex);
}

void end_derivative(Monitor& monitor) {
  if (std::exchange(progress.open_derivative, nullptr) != nullptr) monitor.ledger.end_derivative();
}

class Call {
 public:
  Call(const std::shared_ptr<Monitor>& monitor, const Traits& op, const Node* node)
      : monitor_(monitor), ledger_(monitor->ledger), op_(op), node_(node) {}

  /// Returns false if a tensor subclass takes the call, and will make it again on plain tensors.
  bool take_arguments(c10::ArrayRef<c10::IValue> arguments) {
    bool is_plain = true;
    for (size_t i = 0; i < arguments.size(); ++i) {
      for_each_leaf(arguments[i], op_.is_per_index, [&](const c10::IValue& value, int index) {
        if (value.isDouble()) note_literal(value.toDouble());
        if (!value.isTensor()) return;
        const at::Tensor& tensor = value.toTensor();
        is_plain &= !tensor.key_set().has(c10::DispatchKey::Python);
        has_hidden_operand_ |= tensor.defined() && tensor.is_nested();
        if (!is_watchable(tensor) || op_.kind == Kind::Adopts) return;
        if (tensor.unsafeGetTensorImpl()->is_wrapped_number() && !tensor.is_complex())
          return note_literal(*tensor.const_data_ptr<double>());
        if (op_.arguments[i].is_read) operands_.add(tensor, index);
        if (op_.arguments[i].is_written) results_.add(tensor, index);
      });
    }
    return is_plain;
  }

  void before() {
    if (op_.seeds_backward && monitor_->is_watched()) check_loss();
    is_suspect_ =
        !literals_.is_finite() || ledger_.suspects(operands_.all) || ledger_.suspects(results_.all);
    if (op_.kind != Kind::Computes) return;
    uses_flags_ = can_use_flags();
    if (uses_flags_) {
      FloatFlags::take();
    } else if (!results_.all.empty()) {
      overwritten_.resize(operands_.all.size());
      for (size_t i = 0; i < operands_.all.size(); ++i) {
        if (results_.share_storage_with(operands_.all[i]))
          overwritten_[i] = ledger_.look(operands_.all[i], operands_.indices[i], true);
      }
    }
  }

  /// An operator that refuses a NaN raises in its place.
  void explain(c10::Error& error) {
    const auto has_nan = [](const at::Tensor& one) { return !is_deferred(one) && probe(one).nan; };
    const auto operand = llvm::find_if(operands_.all, has_nan);
    if (operand == operands_.all.end()) return;
    if (const OriginPtr origin = ledger_.nan_origin(*operand))
      error.add_context("torchvet: " + origin_in_brief(*origin, Monitor::sites()));
  }

  void after(c10::ArrayRef<c10::IValue> returned) {
    const size_t written = results_.all.size();
    take_results(returned);
    if (results_.all.empty()) return;
    if (op_.kind == Kind::Allocates) return ledger_.mark_uninitialised(results_.all[0]);
    // Autocast may have given the result another dtype.
    const bool has_flags = uses_flags_ && llvm::all_of(results_.all, FloatFlags::cover);
    const FloatFlags flags = has_flags ? FloatFlags::take() : FloatFlags{};
    const bool on_device = llvm::any_of(results_.all, is_deferred);
    if (on_device && is_capturing(results_.all[0])) return note_compiled_code();
    // A copy from a device may not have arrived yet.
    const bool deferred = on_device || llvm::any_of(operands_.all, is_deferred);
    const bool computes =
        on_device == deferred && !has_hidden_operand_ && (op_.kind == Kind::Computes || narrows());
    if (!deferred && !is_suspect_ && op_.kind != Kind::Adopts) {
      const auto is_finite = [](const at::Tensor& result) { return probe(result).is_finite(); };
      if (!computes || !flags.any() || llvm::all_of(results_.all, is_finite)) return;
    }
    if (deferred && written > 0) ledger_.forget_readings(results_.all);
    enter(computes, flags, deferred);
  }

  void report_scale() {
    if (!op_.updates_scale || operands_.all.size() != 2) return;
    if (const auto listener = monitor_->listener())
      listener->scale_was_updated(operands_.all[0], operands_.all[1]);
  }

  /// Backward finds its forward line by the numbers of the nodes that each call made.
  void note_new_nodes() {
    const uint64_t next = at::sequence_number::peek();
    if (next == progress.next_node) return;
    const SiteId id = site().caller == Caller::Engine ? site_of_node() : site().id;
    remember_forward_site(at::RecordFunction::currentThreadId(),
                          std::exchange(progress.next_node, next), next, id);
  }

 private:
  void note_literal(double number) {
    literals_.nan |= std::isnan(number);
    (number < 0 ? literals_.minus_inf : literals_.plus_inf) |= std::isinf(number);
  }

  void note_compiled_code() {
    ++monitor_->compiled_calls;
    ledger_.distrust_readings();
  }

  const Site& site() {
    if (!site_) {
      site_ = Monitor::sites().here();
      if (site_->caller == Caller::Compiled) note_compiled_code();
    }
    return *site_;
  }

  SiteId site_of_node() const {
    return node_ == nullptr ? kNoSite : forward_site(node_->thread_id(), node_->sequence_nr());
  }

  /// Checkpointing runs forward code inside a node.
  bool is_derivative() {
    return node_ != nullptr && (!at::GradMode::is_enabled() || site().caller == Caller::Engine);
  }

  void take_results(c10::ArrayRef<c10::IValue> returned) {
    const bool writes = !results_.all.empty();
    for (const c10::IValue& result : returned) {
      for_each_leaf(result, op_.is_per_index, [&](const c10::IValue& value, int index) {
        if (!value.isTensor() || !is_watchable(value.toTensor())) return;
        if (!(writes ? results_ : operands_).share_storage_with(value.toTensor()))
          results_.add(value.toTensor(), index);
      });
    }
  }

  /// A copy into a dtype with a smaller range can overflow.
  bool narrows() const {
    const c10::ScalarType to = results_.all[0].scalar_type();
    return to != at::kDouble && llvm::any_of(operands_.all, [&](const at::Tensor& operand) {
             return operand.scalar_type() != to && operand.scalar_type() != at::kHalf &&
                    (to != at::kFloat || operand.scalar_type() != at::kBFloat16);
           });
  }

  bool can_use_flags() {
    const auto is_large = [](const at::Tensor& one) { return one.numel() >= kWorthFlags; };
    if (op_.arithmetic == Arithmetic::Unknown || is_suspect_ ||
        llvm::none_of(operands_.all, is_large) || !llvm::all_of(operands_.all, FloatFlags::cover) ||
        !llvm::all_of(results_.all, FloatFlags::cover) || !FloatFlags::are_kept(op_.arithmetic))
      return false;
    // A NaN raises no flag in passing, so a watch has to meet bad data where it comes in.
    const bool may_bring_data = monitor_->is_watched() && node_ == nullptr;
    return !may_bring_data || llvm::all_of(operands_.all, [&](const at::Tensor& operand) {
      return operand.requires_grad() || (!is_large(operand) && probe(operand).is_finite());
    });
  }

  void check_loss() {
    if (operands_.all.empty()) return;
    const at::Tensor& loss = operands_.all[0];
    if (loss.numel() != 1 || !loss.requires_grad() ||
        (!is_deferred(loss) && probe(loss).is_finite()) || site().caller != Caller::BackwardStart)
      return;
    ledger_.expect(loss, Fingerprint::No,
                   [listener = std::weak_ptr(monitor_->listener()),
                    id = site().id](const std::vector<Outcome>& outcomes) {
                     const auto alive = listener.lock();
                     if (alive && !outcomes[0].seen.is_finite())
                       alive->loss_is_spoiled(outcomes[0], id);
                   });
  }

  void enter(bool computes, FloatFlags flags, bool deferred) {
    Event event{&op_, computes, flags, literals_};
    event.trap = monitor_->trap();
    event.is_in_backward = torch::autograd::get_current_graph_task_id() != -1;
    const bool derivative = is_derivative();
    if (derivative) event.derivative = node_->name();
    event.forward_site = site_of_node();
    // On a device this runs for every call, and most of backward has no line of its own.
    if (!deferred || !derivative) event.site = site();

    const bool probes_results = computes || !deferred || op_.kind == Kind::Adopts ||
                                (derivative && event.trap != Trap::Nothing);
    bool is_bad = deferred;
    for (const auto& [result, index] : std::views::zip(results_.all, results_.indices)) {
      event.results.push_back(probes_results ? ledger_.look(result, index, false)
                                             : Sighting(result, index));
      is_bad = is_bad || !event.results.back().seen->is_finite();
    }
    for (size_t i = 0; is_bad && i < operands_.all.size(); ++i) {
      const at::Tensor& operand = operands_.all[i];
      const int index = operands_.indices[i];
      if (i < overwritten_.size() && overwritten_[i]) {
        event.operands.push_back(*overwritten_[i]);
      } else if (computes && !results_.share_storage_with(operand)) {
        event.operands.push_back(ledger_.look(operand, index, true));
      } else {
        event.operands.emplace_back(operand, index);
      }
    }
    if (ledger_.enter(std::move(event), deferred)) keep_derivative_open();
  }

  void keep_derivative_open() {
    progress.open_derivative = node_;
    const int task = torch::autograd::get_current_graph_task_id();
    if (std::exchange(progress.task_with_callback, task) == task) return;
    torch::autograd::Engine::get_default_engine().queue_callback(
        [monitor = monitor_] { end_derivative(*monitor); });
  }

  const std::shared_ptr<Monitor>& monitor_;
  Ledger& ledger_;
  const Traits& op_;
  const Node* node_;
  Tensors operands_;
  Tensors results_;
  std::vector<std::optional<Sighting>> overwritten_;
  Summary literals_;
  std::optional<Site> site_;
  bool is_suspect_ = false;
  bool has_hidden_operand_ = false;
  bool uses_flags_ = false;
};

/// A thread of autograd's serves the thread that made the node, or that it served last.
const std::shared_ptr<Monitor>& monitor_for(const Node* node) {
  const std::shared_ptr<Monitor>& own = Monitor::of_this_thread();
  if (own->is_active() || node == nullptr) return own;
  thread_local std::shared_ptr<Monitor> served = own;
  std::shared_ptr<Monitor> maker = Monitor::of_thread(node->thread_id());
  if (maker && maker->is_active()) served = std::move(maker);
  return served;
}

void observe(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const auto run = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kMonitorKey),
                       stack);
  };
  const auto node = torch::autograd::get_current_node();
  const std::shared_ptr<Monitor>& monitor = monitor_for(node.get());
  // Under torch.func, the call comes again with its tensors unwrapped.
  if (!monitor->is_active() || keys.has(c10::DispatchKey::FuncTorchDynamicLayerFrontMode))
    return run();
  const Traits& traits = traits_of(op);
  Call call(monitor, traits, node.get());
  const bool is_inert = traits.kind == Kind::Inert;
  if (!is_inert && !call.take_arguments(torch::jit::last(*stack, traits.arguments.size())))
    return run();

  const Unmonitored inner_calls;
  if (node) monitor->has_seen_backward.store(true, std::memory_order_relaxed);
  if (progress.open_derivative != node.get()) end_derivative(*monitor);
  // The user's own dispatch modes must not see the probes.
  std::optional<c10::impl::ExcludeDispatchKeyGuard> plain(std::in_place, c10::python_ks);
  if (!is_inert) call.before();
  plain.reset();
  try {
    run();
  } catch (c10::Error& error) {
    call.explain(error);
    throw;
  }
  plain.emplace(c10::python_ks);
  call.note_new_nodes();
  if (!is_inert) call.after(torch::jit::last(*stack, op.schema().returns().size()));
  call.report_scale();
}

}  // namespace

void register_observer() {
  static const auto kRegistrations = [] {
    const auto library = [](const char* name) {
      return torch::Library(torch::Library::IMPL, name, kMonitorKey, __FILE__, __LINE__);
    };
    std::array libraries{library("_"), library("aten"), library("profiler")};
    auto& [all, aten, profiler] = libraries;
    all.fallback(torch::CppFunction::makeFromBoxedFunction<&observe>());
    for (const char* name : kUnobserved) aten.impl(name, torch::CppFunction::makeFallthrough());
    for (const char* name : {"_record_function_enter_new", "_record_function_exit._RecordFunction"})
      profiler.impl(name, torch::CppFunction::makeFallthrough());
    return libraries;
  }();
}

}  // namespace torchvet::monitor
