#include "passes/range/parts.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"

namespace torchvet {
namespace {

using Box = Parts::Box;

/// How many nodes one question may look at.
constexpr int kBudget = 32;
constexpr int kMostCuts = 16;

std::optional<Box> whole(const Value& value) {
  if (!value.type.is_tensor() || !value.type.shape || value.type.count() <= 0) return std::nullopt;
  Box box;
  for (const int64_t size : *value.type.shape) box.push_back({0, size});
  return box;
}

std::optional<size_t> dimension(const Operand& dim, size_t rank) {
  const auto signed_rank = static_cast<int64_t>(rank);
  if (!dim.is_none() && dim.as<int64_t>() == nullptr) return std::nullopt;
  const int64_t given = dim.is_none() ? 0 : *dim.as<int64_t>();
  if (given < -signed_rank || given >= signed_rank) return std::nullopt;
  return given < 0 ? given + signed_rank : given;
}

/// Where a box of a slice lies in the tensor that it was cut from.
std::optional<Box> in_operand(const Value& value, Box box) {
  const Node* node = value.producer;
  const bool is_cut = node != nullptr && node->is_any_of("slice narrow select");
  const bool is_split = node != nullptr && node->is_any_of("split split_with_sizes chunk unbind");
  if ((!is_cut && !is_split) || node->input(0) == nullptr) return std::nullopt;
  const auto outer = whole(*node->input(0));
  if (!outer) return std::nullopt;
  const bool drops_dim = node->is_any_of("select unbind");
  const auto dim = dimension(node->operand(is_cut || drops_dim ? 1 : 2), outer->size());
  if (!dim || box.size() + (drops_dim ? 1 : 0) != outer->size()) return std::nullopt;

  int64_t offset = 0;
  if (is_split) {
    for (const Value* earlier : node->results) {
      if (earlier == &value) break;
      const int64_t length = drops_dim ? 1 : earlier->type.size(static_cast<int64_t>(*dim));
      if (length < 0 || length > (*outer)[*dim].end - offset) return std::nullopt;
      offset += length;
    }
  } else if (!node->operand(2).is_none()) {
    const auto* start = node->operand(2).as<int64_t>();
    if (start == nullptr) return std::nullopt;
    offset = *start < 0 ? std::max<int64_t>(0, *start + (*outer)[*dim].end) : *start;
  }
  if (!node->operand(4).is_none() && node->operand(4).number() != 1) return std::nullopt;
  if (drops_dim) box.insert(box.begin() + *dim, {0, 1});
  // The shapes that an archive states need not fit together.
  if (offset > (*outer)[*dim].end - box[*dim].end) return std::nullopt;
  box[*dim] = {box[*dim].begin + offset, box[*dim].end + offset};
  return box;
}

}  // namespace

/// The value that first held this one's memory.
const Value* Parts::before_writes(const Value* value) {
  llvm::SmallVector<const Value*> later;
  while (value->producer != nullptr) {
    const Node& node = *value->producer;
    const bool in_place = !node.arguments.empty() && node.arguments[0].access == Access::Write;
    if ((!in_place && node.op != op::kUpdated) || node.input(0) == nullptr) break;
    later.push_back(value);
    const Value* known = first_holders_.lookup(value);
    value = known == nullptr ? node.input(0) : known;
  }
  for (const Value* version : later) first_holders_[version] = value;
  return value;
}

/// Where the written view lies in the tensor that is updated, if that is known.
const std::optional<Box>& Parts::written_by(const Node& update) {
  const auto [entry, is_new] = written_.try_emplace(&update);
  if (!is_new) return entry->second;
  const Value* base = before_writes(update.input(0));
  const Value* view = before_writes(update.input(1));
  std::optional<Box> box = whole(*view);
  for (int cuts = 0; box && view != base; ++cuts) {
    box = cuts < kMostCuts ? in_operand(*view, *box) : std::nullopt;
    if (box) view = before_writes(view->producer->input(0));
  }
  return entry->second = box;
}

Range Parts::within(const Value& value, const Box& box) {
  const Range known = facts_[value].range;
  const Node* node = value.producer;
  if (node == nullptr || node->spec == nullptr || known.is_point() || --budget_ < 0) return known;
  if (const auto outer = in_operand(value, box)) return known.meet(within(*node->input(0), *outer));
  if (node->is_any_of("cat concat concatenate stack")) return known.meet(joined(*node, box));
  if (node->op == op::kUpdated) return known.meet(updated(*node, box));
  if (node->spec->form == Form::Elementwise || node->is_any_of("to clone contiguous detach")) {
    return known.meet(mapped(*node, box));
  }
  return known;
}

Range Parts::joined(const Node& node, const Box& box) {
  const auto* parts = node.operand(0).as<Operand::List>();
  const auto dim = dimension(node.operand(1), box.size());
  const Range known = facts_[*node.results[0]].range;
  if (parts == nullptr || !dim) return known;
  const bool stacks = node.is_any_of("stack");
  Range result;
  int64_t offset = 0;
  for (const Operand& part : *parts) {
    const auto own = part.value() == nullptr ? std::nullopt : whole(*part.value());
    if (!own || own->size() + (stacks ? 1 : 0) != box.size()) return known;
    const int64_t length = stacks ? 1 : (*own)[*dim].end;
    if (length > INT64_MAX - offset) return known;
    Box inner = box;
    inner[*dim] = {std::max<int64_t>(box[*dim].begin - offset, 0),
                   std::min(box[*dim].end - offset, length)};
    offset += length;
    if (inner[*dim].begin >= inner[*dim].end) continue;
    if (stacks) inner.erase(inner.begin() + *dim);
    result |= within(*part.value(), inner).rounded(node.results[0]->type.dtype);
  }
  return result;
}

Range Parts::updated(const Node& node, const Box& box) {
  const std::optional<Box>& written = written_by(node);
  if (!written || written->size() != box.size()) return facts_[*node.results[0]].range;
  bool overlaps = true;
  bool covered = true;
  for (size_t i = 0; i < box.size(); ++i) {
    overlaps &= box[i].begin < (*written)[i].end && (*written)[i].begin < box[i].end;
    covered &= (*written)[i].begin <= box[i].begin && box[i].end <= (*written)[i].end;
  }
  const Range fresh = overlaps ? facts_[*node.input(1)].range : Range{};
  return covered ? fresh : fresh.join(within(*node.input(0), box));
}

Range Parts::mapped(const Node& node, const Box& box) {
  const Value& result = *node.results[0];
  Operands operands;
  for (unsigned i = 0; i < node.arguments.size(); ++i) {
    const Value* input = node.input(i);
    if (input == nullptr || input->type.shape != result.type.shape) continue;
    const Range part = within(*input, box);
    if (part == facts_[*input].range) continue;
    if (operands.empty()) operands = facts_.operands_of(node);
    operands[i] = {.range = part};
  }
  return operands.empty() ? facts_[result].range : evaluate(node, operands).results[0].range;
}

Range Parts::range_of(const Value& value) {
  const auto box = whole(value);
  const bool is_part = box && (in_operand(value, *box) || value.producer->op == op::kUpdated);
  budget_ = kBudget;
  return is_part ? within(value, *box) : facts_[value].range;
}

}  // namespace torchvet
