#include "runtime/monitor/operator_traits.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <deque>
#include <mutex>

#include "bridge/interception.h"
#include "ir/op_table.h"
#include "ir/text.h"

namespace torchvet::monitor {
namespace {

using Kind = Traits::Kind;

constexpr std::string_view kInertLibraries =
    "c10d _c10d_functional _c10d_functional_autograd _dtensor inductor prim profiler torchvet";
constexpr std::string_view kInert =
    "set set_data record_stream requires_grad resize resize_as retain_grad _backward _unsafe_view "
    "as_strided detach squeeze t transpose unsqueeze";
constexpr std::string_view kAllocating =
    "empty empty_like empty_permuted empty_strided new_empty new_empty_strided";
/// Besides those that the operator table calls movement.
constexpr std::string_view kCopying =
    "_amp_foreach_non_finite_check_and_unscale _to_copy abs amax amin chunk_cat clamp clamp_max "
    "clamp_min clone constant_pad_nd contiguous copy diagonal_backward embedding fill hardtanh "
    "hardtanh_backward masked_fill max max_pool2d maximum min minimum neg new_ones new_zeros ones "
    "ones_like relu relu6 select_backward slice_backward split_with_sizes_copy threshold_backward "
    "to type_as where zero zeros zeros_like";
/// Their in-place forms do not read what they overwrite.
constexpr std::string_view kOverwriting =
    "bernoulli cauchy copy exponential fill geometric log_normal normal random uniform zero";
constexpr std::string_view kOwnArithmetic =
    "add addcdiv addcmul batch_norm div lerp mul native_batch_norm_backward reciprocal rsub sub "
    "true_divide _fused_adam _fused_adamw _fused_sgd _fused_adagrad";
constexpr std::string_view kMatrixArithmetic =
    "addmm bmm conv1d conv2d conv3d convolution convolution_backward linear matmul mm";

Kind kind_of(const c10::OperatorHandle& op, llvm::StringRef library, llvm::StringRef base,
             bool writes) {
  const c10::FunctionSchema& schema = op.schema();
  if (has_word(kInertLibraries, library) || has_word(kInert, base)) return Kind::Inert;
  if (has_word(kAllocating, base)) return Kind::Allocates;
  if (base == "lift_fresh") return Kind::Adopts;
  const auto& results = schema.returns();
  if (!writes && !results.empty() && results[0].alias_info() != nullptr)
    return is_composite(op) ? Kind::Copies : Kind::Inert;  // `reshape` may copy.
  const OpSpec* spec = find_op((library + "." + base).str(), schema.overload_name());
  const bool moves = spec != nullptr && spec->form == Form::Movement;
  return moves || has_word(kCopying, base) ? Kind::Copies : Kind::Computes;
}

Traits describe(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const auto [library, name] = llvm::StringRef(schema.name()).split("::");
  llvm::StringRef base = name;
  if (!schema.name().ends_with("__")) base.consume_back("_");
  Traits traits{.name = library == "aten" ? name.str() : schema.name()};
  traits.is_per_index = base.consume_front("_foreach_") || traits.name.starts_with("_fused_") ||
                        traits.name.starts_with("_amp_foreach_");
  for (const c10::Argument& argument : schema.arguments()) {
    // The schemas of batch and instance normalisation do not say that they write these.
    const bool is_statistic =
        has_word("running_mean running_var", argument.name()) && !base.contains("backward");
    const bool is_written =
        is_statistic || (argument.alias_info() != nullptr && argument.alias_info()->isWrite());
    const bool is_replaced = argument.is_out() || (is_written && traits.arguments.empty() &&
                                                   has_word(kOverwriting, base));
    traits.arguments.push_back({!is_replaced, is_written});
  }
  const bool writes = llvm::any_of(traits.arguments, [](auto use) { return use.is_written; });
  traits.kind = kind_of(op, library, base, writes);
  if (traits.kind == Kind::Adopts) traits.name = "tensor";
  // A rounding division raises flags for a NaN that only passes through.
  if (library == "aten" && has_word(kOwnArithmetic, base) &&
      !schema.argumentIndexWithName("rounding_mode"))
    traits.arithmetic = Arithmetic::LibTorch;
  if (library == "aten" && has_word(kMatrixArithmetic, base))
    traits.arithmetic = Arithmetic::MatrixLibrary;
  traits.seeds_backward = schema.name() == "aten::ones_like";
  traits.updates_scale = schema.name() == "aten::_amp_update_scale_";
  return traits;
}

struct Entry {
  c10::OperatorName name;
  Traits traits;
  bool is_built_in;
};

const Entry& entry_for(const c10::OperatorHandle& op) {
  static std::mutex mutex;
  static auto& entries = *new std::deque<Entry>;  // Autograd's threads outlive static objects.
  const std::scoped_lock lock(mutex);
  const auto known = std::ranges::find(entries, op.operator_name(), &Entry::name);
  if (known != entries.end() && known->traits.arguments.size() == op.schema().arguments().size())
    return *known;
  return entries.emplace_front(
      Entry{op.operator_name(), describe(op), op.operator_name().name.starts_with("aten::")});
}

}  // namespace

const Traits& traits_of(const c10::OperatorHandle& op) {
  thread_local llvm::DenseMap<const void*, const Entry*> by_address;
  const Entry*& entry = by_address[&op.operator_name()];
  // A user's operator can be removed, and another one take its address.
  if (entry == nullptr ||
      (!entry->is_built_in && (entry->name != op.operator_name() ||
                               entry->traits.arguments.size() != op.schema().arguments().size())))
    entry = &entry_for(op);
  return entry->traits;
}

}  // namespace torchvet::monitor
