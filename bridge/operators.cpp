#include "bridge/operators.h"

#include <ATen/core/grad_mode.h>
#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "ir/text.h"

#include "bridge/autocast.h"

namespace torchvet {
namespace {

constexpr std::string_view kAllowedNamespaces = "aten prim";
constexpr std::string_view kForbidden =
    "from_file save _print Print warn manual_seed set_grad_enabled backward _backward grad wait "
    "PythonOp AddStatValue TimePoint RaiseException rpc_async rpc_sync rpc_remote "
    "dist_backward get_gradients to_here";
/// Everything runs on the CPU, so these return their operand.
constexpr std::string_view kGpuMoves = "aten::cuda aten::pin_memory aten::_pin_memory";
constexpr size_t kLongestSequence = 1 << 22;

size_t length_of(const c10::IValue& value) {
  if (value.isList()) return value.toListRef().size();
  return value.isString() ? value.toStringRef().size() : 0;
}

/// A list or string that is repeated or doubled in a loop would soon fill the memory.
void refuse_huge_sequences(const c10::FunctionSchema& schema, const Stack& stack) {
  double length = 0;
  double repeats = 1;
  for (const c10::IValue& value : stack) {
    length += static_cast<double>(length_of(value));
    if (value.isInt() && schema.name().starts_with("aten::mul"))
      repeats = static_cast<double>(value.toInt());
  }
  TORCH_CHECK(length * repeats <= kLongestSequence, "a list or string grows past ",
              kLongestSequence, " elements");
}

/// LibTorch registers `tolist` without a schema.
std::shared_ptr<torch::jit::Operator> tolist_operator() {
  return std::make_shared<torch::jit::Operator>(
      "prim::tolist(Tensor self, int dimensions, int element) -> t[]",
      torch::jit::getAllOperatorsFor(c10::Symbol::prim("tolist")).at(0)->getOperation(),
      c10::AliasAnalysisKind::FROM_SCHEMA);
}

}  // namespace

const TorchOperator* TorchOperator::find(const std::string& op, const std::string& overload) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::string>, std::unique_ptr<TorchOperator>> known;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace({op, overload});
  const size_t dot = op.find('.');
  if (is_new && dot != std::string::npos && has_word(kAllowedNamespaces, op.substr(0, dot)) &&
      !has_word(kForbidden, op.substr(dot + 1))) {
    auto found = op == "prim.tolist"
                     ? tolist_operator()
                     : torch::jit::findOperatorFor(
                           {op.substr(0, dot) + "::" + op.substr(dot + 1), overload});
    if (found && found->hasOperation()) entry->second = std::make_unique<TorchOperator>(found);
  }
  return entry->second.get();
}

TorchOperator::TorchOperator(std::shared_ptr<torch::jit::Operator> op)
    : op_(std::move(op)),
      operation_([operation = op_->getOperation()](Stack& stack) mutable { operation(stack); }) {
  if (has_word(kGpuMoves, schema().name())) operation_ = [](Stack& stack) { stack.resize(1); };
}

const c10::FunctionSchema& TorchOperator::schema() const { return op_->schema(); }
bool TorchOperator::is_tensor_kernel() const { return op_->isC10Op(); }

bool TorchOperator::has_dynamic_shape() const {
  return std::ranges::contains(op_->getTags(), at::Tag::dynamic_output_shape);
}

void TorchOperator::call(Stack& stack) const {
  if (!is_tensor_kernel()) refuse_huge_sequences(schema(), stack);
  if (schema().is_vararg()) stack.emplace_back(static_cast<int64_t>(stack.size()));
  Stack written;
  for (size_t i = 0; schema().returns().empty() && i < schema().arguments().size(); ++i) {
    const c10::AliasInfo* alias = schema().arguments()[i].alias_info();
    if (alias != nullptr && alias->isWrite()) written.push_back(stack.at(i));
  }
  operation_(stack);
  llvm::append_range(stack, written);
}

std::string op_name(const c10::FunctionSchema& schema) {
  std::string name = schema.name();
  const size_t colons = name.find("::");
  return colons == std::string::npos ? name : name.replace(colons, 2, ".");
}

std::string reason_of(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return first_line(torch_error == nullptr ? error.what() : torch_error->what_without_backtrace());
}

ModeGuard::ModeGuard(bool grad_enabled, std::optional<DType> autocast)
    : outer_grad_(at::GradMode::is_enabled()),
      outer_autocast_(at::autocast::is_autocast_enabled(at::kCPU)),
      outer_dtype_(at::autocast::get_autocast_dtype(at::kCPU)) {
  at::GradMode::set_enabled(grad_enabled);
  at::autocast::set_autocast_enabled(at::kCPU, autocast.has_value());
  if (autocast) at::autocast::set_autocast_dtype(at::kCPU, static_cast<at::ScalarType>(*autocast));
}

ModeGuard::~ModeGuard() {
  if (at::autocast::is_autocast_enabled(at::kCPU)) at::autocast::clear_cache();
  at::GradMode::set_enabled(outer_grad_);
  at::autocast::set_autocast_enabled(at::kCPU, outer_autocast_);
  at::autocast::set_autocast_dtype(at::kCPU, outer_dtype_);
}

}  // namespace torchvet
