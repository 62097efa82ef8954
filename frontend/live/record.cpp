#include "frontend/live/record.h"

#include "frontend/live/recorder.h"
#include "frontend/live/stand_in.h"
#include "ir/text.h"

namespace torchvet {

Model record(LiveModel& live, const InputOptions& options, Recording& recording) {
  Model model;
  const std::vector<HeldTensor> held = live.tensors();
  {
    Recorder recorder(live, held, model, recording);
    live.isolated(0, recorder, [&] {
      std::vector<at::Tensor> inputs;
      for (const auto& [name, tensor] : live.inputs)
        inputs.push_back(copy_of_input(tensor, tensor));
      recorder.run(held, inputs);
    });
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
  Recorder recorder(live, live.tensors(), model, unused, /*on_stand_in=*/true);
  try {
    live.isolated(0, recorder, [&] {
      std::vector<at::Tensor> inputs;
      for (const auto& [name, tensor] : live.inputs) inputs.push_back(tensor.detach().clone());
      {
        const Interception moving(&stand_in);
        live.move_to(StandIn::device());
        for (at::Tensor& input : inputs) input = input.to(StandIn::device());
      }
      recorder.run(live.tensors(), inputs);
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
