#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// An argument of `forward`, nested as the caller nests it.
struct ModelArgument {
  std::string name;
  c10::IValue value;  ///< Its tensors are elements of `Model::example`.
  bool by_keyword = false;
};

/// A graph with the tensors that it needs to run. A tensor on the meta device has no data.
struct Model {
  Graph graph;
  std::vector<at::Tensor> tensors;  ///< For `graph.tensors`; undefined where the archive has none.
  std::vector<at::Tensor> example;  ///< For `graph.inputs`; undefined where no shape is known.
  std::vector<ModelArgument> arguments;
  std::vector<std::string> notices;
  /// Says that some bytes of `tensors` will not be read again soon, so that they can leave memory.
  std::function<void(const void*, size_t)> release = [](const void*, size_t) {};
};

/// Fills in where and how a tensor lies.
Storage storage_of(const at::Tensor& tensor);

inline bool has_data(const at::Tensor& tensor) { return tensor.defined() && !tensor.is_meta(); }

}  // namespace torchvet
