// Answers the soundness tests' questions about textual IR, one JSON line for each:
//   {"ask": "table"}                               the table's names
//   {"ask": "call", "graph": G, "gradients": bits} the outcome of G's only node
//   {"ask": "each", "graph": G, "gradients": bits, "count": n}
//       the same for n intervals of G's first input; they follow as raw doubles, as do the answers
//   {"ask": "graph", "graph": G}                   every node's results, and the faults

#include <iostream>
#include <nlohmann/json.hpp>

#include "ir/op_table.h"
#include "ir/parser.h"
#include "passes/explicit_writes.h"
#include "passes/range/faults.h"

namespace torchvet {
namespace {

using nlohmann::json;
using Packed = std::array<double, 5>;

/// The ends of both intervals, and a bit for each flag. JSON has no infinity to mark an empty one.
Packed pack(const Range& range) {
  const auto ends = [](Interval part) { return part.empty() ? Interval{1, -1} : part; };
  const int flags = (range.zero ? 1 : 0) | (range.nan ? 2 : 0) | (range.minus_inf ? 4 : 0) |
                    (range.plus_inf ? 8 : 0);
  return {ends(range.negative).low, ends(range.negative).high, ends(range.positive).low,
          ends(range.positive).high, static_cast<double>(flags)};
}

json show(const Abstract& value) {
  json rows = json::array();
  for (const Row& row : value.rows) {
    rows.push_back({{"dims", row.dims}, {"some", pack(row.some)}, {"total", row.total}});
  }
  return {{"range", pack(value.range)}, {"rows", rows}, {"deliberate_inf", value.deliberate_inf}};
}

json show(llvm::ArrayRef<Hazard> hazards) {
  json all = json::array();
  for (const Hazard& hazard : hazards) {
    all.push_back({{"operand", hazard.operand},
                   {"region", pack(hazard.region)},
                   {"yields", pack(hazard.yields)}});
  }
  return all;
}

Facts inputs_of(const Graph& graph) {
  Facts facts(graph.value_count());
  for (const Input& input : graph.inputs) facts[*input.value] = {.range = input.range};
  return facts;
}

json answer_call(const Graph& graph, uint64_t gradients) {
  const Node& node = *graph.body.nodes.at(0);
  const Outcome outcome = evaluate(node, inputs_of(graph).operands_of(node), gradients);
  json results = json::array();
  for (const Abstract& result : outcome.results) results.push_back(show(result));
  return {{"results", results},
          {"forward", show(outcome.hazards)},
          {"backward", show(outcome.gradient_hazards)}};
}

/// For each interval: the result, what the hazards yield, and where the gradient is not finite.
void answer_each(const Graph& graph, uint64_t gradients, size_t count) {
  std::vector<Interval> intervals(count);
  std::cin.read(reinterpret_cast<char*>(intervals.data()),
                static_cast<std::streamsize>(count * sizeof(Interval)));
  const Node& node = *graph.body.nodes.at(0);
  Operands operands = inputs_of(graph).operands_of(node);
  std::vector<Packed> answers;
  for (const Interval x : intervals) {
    operands[0].range = x.empty() ? Range::point(kNaN) : Range::between(x.low, x.high);
    const Outcome outcome = evaluate(node, operands, gradients);
    Range yields;
    Range poles;
    for (const Hazard& hazard : outcome.hazards) yields |= hazard.yields;
    for (const Hazard& hazard : outcome.gradient_hazards) poles |= hazard.region;
    answers.insert(answers.end(), {pack(outcome.results[0].range), pack(yields), pack(poles)});
  }
  std::cout.write(reinterpret_cast<const char*>(answers.data()),
                  static_cast<std::streamsize>(answers.size() * sizeof(Packed)));
}

json answer_graph(Graph& graph) {
  const std::vector<Node*> written = graph.body.nodes;
  make_writes_explicit(graph);
  const Constants constants(graph, nullptr);
  const GradientFlow gradients(graph);
  const RangeAnalysis ranges(graph, constants, gradients, /*weights_move=*/false);
  json results = json::array();
  for (const Node* node : written) results.push_back(show(ranges.facts()[*node->results.front()]));
  json faults = json::array();
  for (const Fault& fault : find_faults(graph, ranges, gradients)) faults.push_back(fault.node->op);
  return {{"results", results}, {"faults", faults}};
}

json answer_table() {
  json elementwise = json::object();
  for (const std::string& name : table_names()) {
    const size_t dot = std::min(name.find('.', name.find('.') + 1), name.size());
    const OpSpec* spec = find_op(name.substr(0, dot), name.substr(std::min(dot + 1, name.size())));
    elementwise[name] = spec->form == Form::Elementwise;
  }
  return {{"operators", modelled_operators()}, {"elementwise", elementwise}};
}

void answer(const json& request) {
  const std::string ask = request.at("ask");
  if (ask == "table") {
    std::cout << answer_table() << '\n';
    return;
  }
  Graph graph = std::move(parse_graphs(request.at("graph").get<std::string>(), "").at(0));
  if (ask == "each") {
    answer_each(graph, request.at("gradients"), request.at("count"));
  } else if (ask == "call") {
    std::cout << answer_call(graph, request.at("gradients")) << '\n';
  } else {
    std::cout << answer_graph(graph) << '\n';
  }
}

}  // namespace
}  // namespace torchvet

int main() {
  std::ios::sync_with_stdio(false);
  std::string line;
  try {
    while (std::getline(std::cin, line)) {
      torchvet::answer(nlohmann::json::parse(line));
      std::cout.flush();
    }
  } catch (const std::exception& error) {
    std::cerr << "analyse_ir: " << error.what() << "\n  in " << line << '\n';
    return 1;
  }
}
