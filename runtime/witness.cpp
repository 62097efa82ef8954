#include "runtime/witness.h"

#include <ATen/core/jit_type.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include <ranges>

#include "bridge/values.h"

namespace torchvet {
namespace {

constexpr int64_t kWitnessVersion = 1;

c10::impl::GenericDict new_dict() {
  return c10::impl::GenericDict(c10::StringType::get(), c10::AnyType::get());
}

/// A view would be saved with all of its storage.
at::Tensor compact(const at::Tensor& tensor) {
  return tensor.detach().cpu().clone(at::MemoryFormat::Contiguous);
}

/// As `torch.save` writes it. TorchScript's type tags are left out: a safe load refuses them.
std::string saved(const c10::IValue& value) {
  std::string pickle;
  torch::jit::Pickler pickler([&](const char* data, size_t size) { pickle.append(data, size); },
                              nullptr, nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(value);
  pickler.stop();

  std::string file;
  caffe2::serialize::PyTorchStreamWriter writer([&](const void* data, size_t size) {
    file.append(static_cast<const char*>(data), size);
    return size;
  });
  writer.writeRecord("data.pkl", pickle.data(), pickle.size());
  size_t index = 0;
  for (const at::Tensor& tensor : pickler.tensorData()) {
    writer.writeRecord("data/" + std::to_string(index++), tensor.storage().data(),
                       tensor.storage().nbytes());
  }
  writer.writeEndOfFile();
  return file;
}

}  // namespace

std::string serialise_witness(const Model& model, const Trial& trial, const Run& run) {
  Stack positional;
  c10::impl::GenericDict keywords = new_dict();
  for (const ModelArgument& argument : model.arguments) {
    const c10::IValue value =
        map_leaves(argument.value, "", [&](const c10::IValue& leaf, const std::string&) {
          for (const auto& [example, tried] : std::views::zip(model.example, trial.inputs)) {
            if (leaf.isTensor() && leaf.toTensor().is_same(example))
              return c10::IValue(compact(tried));
          }
          return leaf.isTensor() ? c10::IValue(compact(leaf.toTensor())) : leaf;
        });
    if (argument.by_keyword) {
      keywords.insert(argument.name, value);
    } else {
      positional.push_back(value);
    }
  }
  c10::impl::GenericDict parameters = new_dict();
  for (const auto& [index, moved] : trial.parameters)
    parameters.insert(model.graph.tensors[index].names[0], compact(moved));

  c10::impl::GenericDict witness = new_dict();
  witness.insert("version", kWitnessVersion);
  witness.insert("inputs", c10::ivalue::Tuple::create(std::move(positional)));
  witness.insert("kwargs", keywords);
  witness.insert("parameters", parameters);
  witness.insert("training", model.graph.training);
  witness.insert("seed", static_cast<int64_t>(trial.seed));
  Stack grad_outputs;
  for (const at::Tensor& gradient : run.grad_outputs) grad_outputs.emplace_back(gradient.cpu());
  witness.insert("grad_outputs", c10::ivalue::Tuple::create(std::move(grad_outputs)));
  return saved(witness);
}

}  // namespace torchvet
