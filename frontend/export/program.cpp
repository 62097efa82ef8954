#include "frontend/export/program.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <ranges>

#include "frontend/builder.h"
#include "frontend/export/arguments.h"
#include "frontend/export/lowering.h"
#include "frontend/export/weights.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using pt2::Json;
using Kind = ModuleTensor::Kind;

constexpr int kSchemaMajor = 8;

std::string program_name(const Archive& archive) {
  std::vector<std::string> names;
  for (const std::string& record : archive.records()) {
    llvm::StringRef name = record;
    if (name.consume_front("models/") && name.consume_back(".json")) names.push_back(name.str());
  }
  if (names.size() == 1) return names[0];
  if (std::ranges::contains(names, "model")) return "model";
  throw InputError(format("it holds {0}; save one with torch.export.save",
                          counted(names.size(), "exported program")));
}

/// Export bakes the mode in, and shows it only in the flags of dropout and normalisation.
bool looks_like_training(const Graph& graph) {
  bool on = false;
  bool off = false;
  walk(graph.body, [&](const Node& node) {
    for (const char* flag : {"train", "training"}) {
      if (const auto set = node.operand(flag).number()) (*set != 0 ? on : off) = true;
    }
  });
  return on || !off;
}

class ProgramReader {
 public:
  ProgramReader(const Archive& archive, const std::string& name)
      : program_(pt2::parse(archive.read_to_parse("models/" + name + ".json").view)),
        builder_(model_) {
    if (program_.at("schema_version").at("major") != kSchemaMajor) {
      throw InputError(
          format("it was exported by torch {0}, whose format is not known; export it with a "
                 "supported version",
                 program_.value("torch_version", "?")));
    }
    data_ = pt2::read_tensors(archive, name);
    const std::string example = "data/sample_inputs/" + name + ".pt";
    if (archive.has(example)) saved_example_ = archive.read(example);
  }

  Model read(const InputOptions& options) && {
    const Json& module = program_.at("graph_module");
    const Json& graph = module.at("graph");
    const Json& specs = module.at("signature").at("input_specs");
    std::vector<Operand> inputs(specs.size());
    std::vector<const Json*> placeholders;
    std::vector<size_t> positions;
    for (size_t i = 0; i < specs.size(); ++i) {
      const auto [kind, spec] = pt2::variant_of(specs[i]);
      if (kind == "user_input" || kind == "constant_input") {
        placeholders.push_back(&graph.at("inputs").at(i));
        positions.push_back(i);
      } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        inputs[i] = {add_tensor(kind, spec, graph)};
      }
    }
    const auto arguments =
        pt2::add_arguments(model_, module, placeholders, saved_example_, options);
    for (const auto& [position, argument] : std::views::zip(positions, arguments))
      inputs[position] = argument;
    check_dynamic_sizes(graph, inputs);

    add_outputs(pt2::lower_graph(builder_, graph, inputs, device_type_),
                module["signature"].at("output_specs"));
    builder_.finish();
    model_.graph.capture = Capture::Export;
    model_.graph.training = looks_like_training(model_.graph);
    excuse_lost_ties();
    return std::move(model_);
  }

 private:
  Value* add_tensor(const std::string& role, const Json& spec, const Json& graph) {
    const std::string name = spec.at(role + "_name");
    const Kind kind = role == "parameter" ? Kind::Parameter
                      : role == "buffer"  ? Kind::Buffer
                                          : Kind::Attribute;
    const Json& meta = graph.at("tensor_values").at(spec.at("arg").at("name").get<std::string>());
    const Type type = pt2::type_of(meta, true);
    const bool requires_grad = meta.at("requires_grad") && !is_integral(type.dtype);
    if (kind == Kind::Parameter && meta.at("device").at("type") != "meta")
      device_type_ = meta["device"]["type"];
    const std::string shown = llvm::StringRef(name).contains("lifted_tensor_") ? "" : name;

    const auto data = data_.find(name);
    if (data == data_.end())
      return named_[name] = builder_.module_tensor(type, kind, shown, requires_grad);
    if (type_of(data->second) != type) {
      throw InputError(
          format("`{0}` is saved as {1}, but the graph needs {2}; export the model again", name,
                 to_text(type_of(data->second)), to_text(type)));
    }
    return named_[name] =
               builder_.module_tensor(data->second.requires_grad_(requires_grad), kind, shown);
  }

  /// The graph holds only for sizes within the exported bounds, and equal where they were declared
  /// so.
  void check_dynamic_sizes(const Json& graph, const std::vector<Operand>& placeholders) const {
    std::map<std::string, std::pair<int64_t, std::string>> seen;
    for (const Input& input : model_.graph.inputs) {
      if (!input.value->type.is_tensor()) continue;
      const size_t index = llvm::find(placeholders, Operand{input.value}) - placeholders.begin();
      const std::string name = graph.at("inputs").at(index).at("as_tensor").at("name");
      int64_t dim = 0;
      for (const Json& exported : graph.at("tensor_values").at(name).at("sizes")) {
        const int64_t size = input.value->type.size(dim++);
        const std::string symbol = pt2::symbol_of(exported);
        if (symbol.empty() || size < 0) continue;
        const auto& [first, owner] = seen.try_emplace(symbol, size, input.name).first->second;
        const Interval allowed = pt2::bounds_of(program_, symbol);
        if (size == first && size >= allowed.low && size <= allowed.high) continue;
        throw InputError(format(
            "dimension {0} of `{1}` is {2}, but the model was exported for {3}; give such an "
            "input, or export again",
            dim - 1, input.name, size,
            size != first
                ? format("the size in `{0}`, {1}", owner, first)
                : format("{0} to {1}", short_number(allowed.low), short_number(allowed.high))));
      }
    }
  }

  void add_outputs(const std::vector<Operand>& outputs, const Json& specs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto [kind, spec] = pt2::variant_of(specs.at(i));
      if (kind == "user_output" || kind == "loss_output") {
        outputs[i].for_each_value(
            [&](Value& value) { model_.graph.body.yields.push_back({&value}); });
      } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
        const std::string name =
            spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name");
        builder_.emit(op::kStore, {{named_.at(name)}, outputs[i]});
      }
    }
  }

  /// Without data, a second name for a tied weight looks like an unused parameter of its shape.
  void excuse_lost_ties() {
    llvm::DenseSet<const Value*> read;
    walk(model_.graph.body, [&](const Node& node) {
      node.for_each_input([&](const Value& value) { read.insert(&value); });
    });
    std::vector<ModuleTensor>& tensors = model_.graph.tensors;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (model_.tensors[i].defined() || read.contains(tensors[i].value)) continue;
      tensors[i].may_be_used = llvm::any_of(tensors, [&](const ModuleTensor& other) {
        return read.contains(other.value) && other.value->type == tensors[i].value->type;
      });
    }
  }

  Json program_;
  Model model_;
  Builder builder_;
  std::map<std::string, at::Tensor> data_;
  std::map<std::string, Value*> named_;
  std::optional<Bytes> saved_example_;
  std::string device_type_ = "cpu";
};

}  // namespace

Model read_exported_program(const Archive& archive, const InputOptions& inputs) {
  return ProgramReader(archive, program_name(archive)).read(inputs);
}

}  // namespace torchvet
