#pragma once

#include <llvm/ADT/DenseMap.h>

#include "passes/range/facts.h"

namespace torchvet {

/// Follows slices into a tensor whose parts differ: the result of `cat` or `stack`, or a tensor
/// that was written through a view.
class Parts {
 public:
  /// The indices [begin, end) along one dimension.
  struct Span {
    int64_t begin;
    int64_t end;
  };
  using Box = llvm::SmallVector<Span, 4>;

  explicit Parts(const Facts& facts) : facts_(facts) {}

  /// The range of a node's result that is cut from such a tensor. Otherwise the one it has already.
  Range range_of(const Value& value);

 private:
  Range within(const Value& value, const Box& box);
  Range joined(const Node& node, const Box& box);
  Range updated(const Node& node, const Box& box);
  Range mapped(const Node& node, const Box& box);
  const Value* before_writes(const Value* value);
  const std::optional<Box>& written_by(const Node& update);

  const Facts& facts_;
  int budget_ = 0;
  // A loop that fills a tensor asks about each write many times.
  llvm::DenseMap<const Value*, const Value*> first_holders_;
  llvm::DenseMap<const Node*, std::optional<Box>> written_;
};

}  // namespace torchvet
