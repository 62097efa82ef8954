#include "runtime/oracle.h"

#include <ATen/ops/zeros.h>
#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "bridge/values.h"
#include "ir/op_table.h"
#include "runtime/probe.h"

namespace torchvet {
namespace {

constexpr int64_t kChunkBytes = 16 << 20;
constexpr int64_t kLargestFolded = 1 << 20;
constexpr int64_t kMostElementsFolded = 32 << 20;

void include(Range& range, double x) {
  if (x > 0 && x < kInf) {
    range.positive = range.positive.join({x, x});
  } else if (x < 0 && x > -kInf) {
    range.negative = range.negative.join({x, x});
  } else {
    range.zero |= x == 0;
    range.nan |= std::isnan(x);
    range.minus_inf |= x == -kInf;
    range.plus_inf |= x == kInf;
  }
}

/// Gershgorin's bound, if the matrix is symmetric.
double eigenvalue_floor(const double* matrix, int64_t n) {
  double floor = kInf;
  for (int64_t row = 0; row < n; ++row) {
    double others = 0;
    for (int64_t column = 0; column < n; ++column) {
      if (matrix[row * n + column] != matrix[column * n + row]) return -kInf;
      others += column == row ? 0 : std::abs(matrix[row * n + column]);
    }
    floor = std::min(floor, matrix[row * n + row] - others);
  }
  return std::isfinite(floor) ? floor : -kInf;
}

bool is_small_and_plain(const at::Tensor& tensor) {
  return tensor.numel() <= kLargestFolded && tensor.layout() == at::kStrided &&
         !tensor.is_complex() && !tensor.is_quantized();
}

/// With the gap around zero, and the largest and smallest element of each row.
Abstract summarise_exactly(const at::Tensor& tensor) {
  if (!is_small_and_plain(tensor))
    return {.range = probe(tensor).range().rounded(from_torch(tensor.scalar_type()))};
  const at::Tensor doubles = tensor.detach().to(at::kDouble).contiguous();
  const double* data = doubles.const_data_ptr<double>();
  const int64_t length = tensor.dim() == 0 ? 1 : tensor.size(-1);
  Abstract summary;
  Range largest;
  Range smallest;
  for (int64_t start = 0; start < tensor.numel(); start += length) {
    const llvm::ArrayRef<double> row(data + start, length);
    for (const double x : row) include(summary.range, x);
    const auto [low, high] = std::ranges::minmax(row);
    include(smallest, low);
    include(largest, high);
  }
  for (const Range& some : {largest, smallest}) {
    if (some != summary.range) summary.rows.push_back({kLastDim, some});
  }
  if (tensor.dim() == 2 && tensor.size(0) == length)
    summary.eigenvalue_floor = eigenvalue_floor(data, length);
  return summary;
}

}  // namespace

std::optional<Abstract> ModelOracle::summarise(size_t index) {
  const ModuleTensor& held = model_.graph.tensors[index];
  if (!has_data(model_.tensors[index])) return std::nullopt;
  const at::Tensor tensor = model_.tensors[index].detach();
  if (held.kind != ModuleTensor::Kind::Parameter && is_small_and_plain(tensor)) {
    known_[held.value] = tensor;
    return summarise_exactly(tensor);
  }
  Summary summary;
  if (tensor.layout() == at::kStrided && tensor.is_non_overlapping_and_dense()) {
    const int64_t step = kChunkBytes / static_cast<int64_t>(tensor.itemsize());
    for (int64_t start = 0; start < tensor.numel(); start += step) {
      const at::Tensor chunk = tensor.as_strided({std::min(step, tensor.numel() - start)}, {1},
                                                 tensor.storage_offset() + start);
      summary = summary.join(probe(chunk));
      model_.release(chunk.const_data_ptr(), chunk.nbytes());
    }
  } else {
    summary = probe(tensor);
  }
  return Abstract{.range = summary.range().rounded(held.value->type.dtype)};
}

std::optional<std::vector<Abstract>> ModelOracle::fold(const Node& node) {
  const TorchOperator* op = TorchOperator::find(node.op, node.overload);
  if (op == nullptr) return std::nullopt;
  for (const Value* result : node.results) {
    const int64_t count = result->type.count();
    if (!result->type.is_numeric() || count < 0 || count > kLargestFolded ||
        elements_folded_ > kMostElementsFolded) {
      return std::nullopt;
    }
    elements_folded_ += count;
  }
  bool complete = true;
  const auto lookup = [&](const Value& value) -> c10::IValue {
    if (value.type.kind == Type::Kind::Device) return c10::Device(c10::kCPU);
    if (known_.count(&value) != 0) return known_.lookup(&value);
    const auto position = llvm::find_if(
        node.arguments, [&](const Argument& a) { return a.operand.value() == &value; });
    complete &= position != node.arguments.end() &&
                node.spec->shape_operands.has(node, position - node.arguments.begin()) &&
                position->access != Access::Write;
    const Shape shape = value.type.shape.value_or(Shape{});
    return at::zeros({}, to_torch(value.type.dtype)).expand({shape.data(), shape.size()});
  };
  try {
    const ModeGuard mode(false, node.autocast);
    Stack stack = stack_for(*op, node.arguments, lookup, c10::kCPU);
    if (!complete) return std::nullopt;
    op->call(stack);
    stack = spread_results(std::move(stack), node);
    std::vector<Abstract> summaries;
    for (size_t i = 0; i < node.results.size(); ++i) {
      const c10::IValue& result = known_[node.results[i]] = stack.at(i);
      summaries.push_back(result.isTensor()
                              ? summarise_exactly(result.toTensor())
                              : Abstract{.range = Range::point(result.toScalar().toDouble())});
    }
    return summaries;
  } catch (const std::exception&) {  // The analysis then does without.
    return std::nullopt;
  }
}

}  // namespace torchvet
