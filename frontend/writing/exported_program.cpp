#include <llvm/ADT/StringRef.h>

#include "frontend/export/schema.h"
#include "frontend/writing/rewrite.h"

namespace torchvet {
namespace {

using pt2::Json;

Json check_node(const Json& tensor, const Check& check, const Json& metadata) {
  const auto argument = [](const char* name, const Json& value) {
    return Json{{"name", name}, {"arg", value}, {"kind", 1}};
  };
  const auto bound = [](std::optional<double> x) {
    return x && std::isfinite(*x) ? Json{{"as_float", *x}} : Json{{"as_none", true}};
  };
  return {{"target", "torch.ops.torchvet.check.default"},
          {"inputs",
           {argument("x", {{"as_tensor", tensor}}), argument("site", {{"as_string", check.site}}),
            argument("flags", {{"as_int", check.flags}}), argument("low", bound(check.low)),
            argument("high", bound(check.high))}},
          {"outputs", Json::array()},
          {"metadata", metadata}};
}

std::vector<Json> tensors_in(const Json& arguments) {
  std::vector<Json> tensors;
  for (const Json& argument : arguments) {
    if (argument.contains("as_tensor")) tensors.push_back(argument["as_tensor"]);
    for (const Json& tensor : argument.value("as_tensors", Json::array()))
      tensors.push_back(tensor);
  }
  return tensors;
}

void check_results(Json& graph, const CheckPlan& plan) {
  Json nodes = Json::array();
  for (Json& node : graph.at("nodes")) {
    for (Json& input : node.at("inputs")) {
      if (input.at("arg").contains("as_graph"))
        check_results(input["arg"]["as_graph"].at("graph"), plan);
    }
    nodes.push_back(node);
    const std::vector<Json> results = tensors_in(node.at("outputs"));
    const auto found =
        results.empty() ? plan.results.end() : plan.results.find(Anchor{results[0].at("name")});
    if (found == plan.results.end()) continue;
    for (const Json& result : results)
      nodes.push_back(check_node(result, found->second, node.at("metadata")));
  }
  graph["nodes"] = std::move(nodes);
}

void check_ends(Json& module, const CheckPlan& plan) {
  Json& nodes = module.at("graph").at("nodes");
  // The verifier wants every node to say which module it is in.
  Json metadata = Json::object();
  for (const Json& node : nodes) {
    const std::string modules = node.at("metadata").value("nn_module_stack", "");
    if (!modules.empty() && metadata.empty())
      metadata["nn_module_stack"] = llvm::StringRef(modules).split(';').first.str();
  }
  const auto tensors_of = [&](const char* specs, const char* role) {
    Json arguments = Json::array();
    for (const Json& spec : module.at("signature").at(specs)) {
      if (spec.contains(role)) arguments.push_back(spec[role].at("arg"));
    }
    return tensors_in(arguments);
  };
  const std::vector<Json> inputs = tensors_of("input_specs", "user_input");
  for (size_t i = 0; inputs.size() == plan.inputs.size() && i < inputs.size(); ++i) {
    nodes.insert(nodes.begin() + i, check_node(inputs[i], plan.inputs[i].second, metadata));
  }
  for (const Json& output : tensors_of("output_specs", "user_output"))
    nodes.push_back(check_node(output, plan.outputs, metadata));
}

}  // namespace

Records check_exported_program(const Archive& archive, const CheckPlan& plan) {
  Records changed;
  for (const std::string& record : archive.records()) {
    if (!record.starts_with("models/") || !record.ends_with(".json")) continue;
    if (record != "models/model.json" && archive.has("models/model.json")) continue;
    Json program = Json::parse(archive.read(record).view);
    check_results(program.at("graph_module").at("graph"), plan);
    check_ends(program["graph_module"], plan);
    changed[record] = program.dump(-1, ' ', true, Json::error_handler_t::replace);
  }
  return changed;
}

}  // namespace torchvet
