#include "frontend/live/record.h"

#include <llvm/ADT/STLExtras.h>

#include "frontend/live/recorder.h"
#include "frontend/live/stand_in.h"
#include "ir/text.h"

namespace torchvet {
namespace {

bool spans_devices(const Graph& graph) {
  const std::string main = main_device(graph);
  return llvm::any_of(graph.tensors, [&](const ModuleTensor& tensor) {
    return tensor.is_registered() && tensor.storage.device != main;
  });
}

}  // namespace

Model record(LiveModel& live, const InputOptions& options, Recording& recording) {
  Model model;
  const std::vector<HeldTensor> held = live.tensors();
  try {
    Recorder recorder(live, held, model, recording);
    live.isolated(0, recorder, [&] {
      std::vector<at::Tensor> inputs;
      inputs.reserve(live.inputs.size());
      for (const auto& [name, tensor] : live.inputs)
        inputs.push_back(copy_of_input(tensor, tensor));
      recorder.run(held, inputs);
    });
  } catch (const ModelError& error) {
    // Such a model seldom runs, and device/mixed names the tensors that PyTorch's error does not.
    if (!spans_devices(model.graph)) throw;
    for (ModuleTensor& tensor : model.graph.tensors) tensor.may_be_used = true;
    model.notices.push_back(
        format("the model is checked only up to where it raises: {0}", error.what()));
  }
  for (ModelArgument argument : live.arguments) {
    argument.value =
        map_leaves(argument.value, "", [&](const c10::IValue& leaf, const std::string&) {
          for (size_t i = 0; leaf.isTensor() && i < live.inputs.size(); ++i) {
            if (leaf.toTensor().is_same(live.inputs[i].second))
              return c10::IValue(model.example[i]);
          }
          return leaf;
        });
    model.arguments.push_back(std::move(argument));
  }
  assume_input_ranges(model, options);
  return model;
}

Model record_on_stand_in(LiveModel& live) {
  Model model;
  Recording unused;
  StandIn stand_in;
  std::vector<HeldTensor> held = live.tensors();
  Recorder recorder(live, held, model, unused, /*on_stand_in=*/true);
  // A real move changes a parameter in place, so any other reference to it comes along.
  std::erase_if(held,
                [](const HeldTensor& one) { return one.kind != ModuleTensor::Kind::Parameter; });
  try {
    live.isolated(0, recorder, [&] {
      std::vector<at::Tensor> inputs;
      inputs.reserve(live.inputs.size());
      for (const auto& [name, tensor] : live.inputs) inputs.push_back(tensor.detach().clone());
      {
        const Interception moving(&stand_in);
        live.move_to(StandIn::device());
        for (at::Tensor& input : inputs) input = input.to(StandIn::device());
      }
      llvm::append_range(held, live.tensors());
      recorder.run(held, inputs);
    });
  } catch (const ModelError& error) {
    model.notices.push_back(
        format("devices are checked only up to where the model raises on a stand-in device: {0}",
               error.what()));
  }
  return model;
}

Model tensors_of(const std::vector<HeldTensor>& held) {
  Model model;
  Builder builder(model);
  for (const HeldTensor& one : held) builder.module_tensor(one.tensor, one.kind, one.name);
  return model;
}

}  // namespace torchvet
