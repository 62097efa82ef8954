#include "frontend/export/lowering.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/SaveAndRestore.h>

#include <ranges>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::pt2 {
namespace {

constexpr int kDeepestSubgraph = 64;
constexpr size_t kMostSteps = 4'000'000;

/// The builtins that do what Python's operators do to symbolic numbers.
const llvm::StringMap<std::string> kPythonOperators{{"_operator.add", "aten.add"},
                                                    {"_operator.sub", "aten.sub"},
                                                    {"_operator.mul", "aten.mul"},
                                                    {"_operator.truediv", "aten.div"},
                                                    {"_operator.floordiv", "aten.floordiv"},
                                                    {"_operator.mod", "aten.remainder"},
                                                    {"_operator.neg", "aten.neg.Scalar"},
                                                    {"_operator.pow", "aten.pow.Scalar_Scalar"},
                                                    {"_operator.eq", "aten.eq"},
                                                    {"_operator.ne", "aten.ne"},
                                                    {"_operator.lt", "aten.lt"},
                                                    {"_operator.le", "aten.le"},
                                                    {"_operator.gt", "aten.gt"},
                                                    {"_operator.ge", "aten.ge"},
                                                    {"_operator.and_", "aten.__and__.bool"},
                                                    {"_operator.or_", "aten.__or__.bool"},
                                                    {"_operator.lshift", "aten.__lshift__.int"},
                                                    {"_operator.rshift", "aten.__rshift__.int"},
                                                    {"torch.sym_not", "aten.__not__"},
                                                    {"torch.sym_int", "aten.Int.Scalar"},
                                                    {"math.trunc", "aten.Int.Scalar"},
                                                    {"torch.sym_float", "aten.Float.Scalar"},
                                                    {"math.floor", "aten.floor.Scalar"},
                                                    {"math.ceil", "aten.ceil.Scalar"},
                                                    {"torch.sym_max", "prim.max"},
                                                    {"torch.sym_min", "prim.min"},
                                                    {"torch._sym_sqrt", "aten.sqrt.Scalar"}};

/// The name of the value in an argument such as `as_tensor` or `as_sym_int`, or null.
const Json* name_in(const Json& content) {
  for (const char* key : {"name", "as_name"}) {
    if (content.is_object() && content.contains(key)) return &content[key];
  }
  return nullptr;
}

/// What all the graphs of one program share.
struct Context {
  Builder& builder;
  std::string device_type;
  llvm::StringMap<std::shared_ptr<const CallStack>> stacks;
  int depth = 0;
  size_t steps = 0;  ///< A loop's condition is lowered twice, so nested loops multiply.
};

class Lowering {
 public:
  Lowering(Context& context, const Json& graph)
      : context_(context), builder_(context.builder), graph_(graph) {}

  std::vector<Operand> run(llvm::ArrayRef<Operand> inputs) {
    const llvm::SaveAndRestore<int> depth(context_.depth, context_.depth + 1);
    if (context_.depth > kDeepestSubgraph || inputs.size() != graph_.at("inputs").size()) {
      throw InputError("its subgraphs are malformed; export the model again");
    }
    for (size_t i = 0; i < inputs.size(); ++i) define(graph_["inputs"][i], inputs[i]);
    for (const Json& node : graph_.at("nodes")) lower(node);
    std::vector<Operand> outputs;
    for (const Json& output : graph_.at("outputs")) outputs.push_back(operand_of(output));
    return outputs;
  }

 private:
  Operand operand_of(const std::string& kind, const Json& content) {
    if (auto literal = literal_of(kind, content)) return *literal;
    if (content.is_array()) {
      std::string element = kind.substr(0, kind.size() - 1);
      if (element.ends_with("_list")) element = element.substr(0, element.size() - 5) + "s";
      if (element == "as_nested_tensor") element = "as_tensors";
      Operand::List list;
      for (const Json& one : content) list.push_back(operand_of(element, one));
      return {list};
    }
    if (kind == "as_graph" || kind == "as_string_to_argument") return {kind};
    const Json* name = name_in(content);
    if (name == nullptr) return operand_of(content);
    const auto found = values_.find(name->get_ref<const std::string&>());
    if (found == values_.end()) {
      throw InputError(
          format("its graph reads {0} before it is defined; export the model again", name->dump()));
    }
    return found->second;
  }

  Operand operand_of(const Json& argument) {
    const auto [kind, content] = variant_of(argument);
    return operand_of(kind, content);
  }

  void define_content(const Json& content, const Operand& operand) {
    if (const Json* name = name_in(content)) values_[name->get_ref<const std::string&>()] = operand;
    const auto* list = operand.as<Operand::List>();
    for (size_t i = 0;
         content.is_array() && list != nullptr && i < std::min(content.size(), list->size()); ++i) {
      define_content(content[i], (*list)[i]);
    }
  }

  void define(const Json& argument, const Operand& operand) {
    define_content(variant_of(argument).second, operand);
  }

  Type tensor_type(const Json& content) const {
    const Json& values = graph_.at("tensor_values");
    const auto meta = values.find(content.at("name").get_ref<const std::string&>());
    return meta == values.end() ? Type::tensor() : type_of(*meta, false);
  }

  Inferred expected_of(const Json& output) const {
    const auto [kind, content] = variant_of(output);
    if (kind == "as_tensor") return tensor_type(content);
    if (kind == "as_sym_int") return Type::scalar(DType::Int64);
    if (kind == "as_sym_float") return Type::scalar(DType::Float64);
    if (kind == "as_sym_bool") return Type::scalar(DType::Bool);
    if (kind != "as_tensors") return Type{};
    std::vector<Type> types;
    for (const Json& element : content) types.push_back(tensor_type(element));
    return types;
  }

  Location location_of(const Json& node) {
    const Json& metadata = node.at("metadata");
    const std::string traceback = metadata.value("stack_trace", "");
    auto& stack = context_.stacks[traceback];
    if (!stack) stack = std::make_shared<const CallStack>(call_stack_of(traceback));
    Location location{stack, module_path_of(metadata.value("nn_module_stack", ""))};
    if (!node.at("outputs").empty()) {
      const Json& first = variant_of(node["outputs"][0]).second;
      const Json* name = name_in(first.is_array() && !first.empty() ? first[0] : first);
      if (name != nullptr)
        location.anchor = std::make_shared<const Anchor>(Anchor{name->get<std::string>()});
    }
    return location;
  }

  void lower(const Json& node) {
    if (++context_.steps > kMostSteps) {
      throw InputError(
          format("its graph has more than {0} operations; check a part of the model", kMostSteps));
    }
    llvm::StringRef target = node.at("target").get_ref<const std::string&>();
    const llvm::SaveAndRestore<std::function<Location()>> locate(builder_.locate,
                                                                 [&] { return location_of(node); });
    std::vector<Inferred> expected;
    for (const Json& output : node.at("outputs")) expected.push_back(expected_of(output));

    std::vector<Operand> results;
    if (target.consume_front("torch.ops.higher_order.")) {
      results = lower_higher_order(target, node.at("inputs"), expected);
      // One list may stand for all the results.
      if (expected.size() == 1 && std::holds_alternative<std::vector<Type>>(expected[0]) &&
          (results.empty() || results[0].as<Operand::List>() == nullptr)) {
        results = {Operand{results}};
      }
    } else {
      const auto python = kPythonOperators.find(target);
      if (python != kPythonOperators.end()) target = python->second;
      target.consume_front("torch.ops.");
      results = lower_call(target, node.at("inputs"), expected);
    }
    for (size_t i = 0; i < std::min(results.size(), expected.size()); ++i)
      define(node["outputs"][i], results[i]);
  }

  std::vector<Operand> operands_of(const Json& inputs) {
    std::vector<Operand> operands;
    for (const Json& input : inputs) operands.push_back(operand_of(input.at("arg")));
    return operands;
  }

  std::vector<Operand> lower_call(llvm::StringRef target, const Json& inputs,
                                  std::vector<Inferred> expected) {
    const size_t dot = target.find('.', target.find('.') + 1);
    const std::string op = target.take_front(dot).str();
    std::string overload = target.substr(dot).substr(1).str();
    if (overload == "default") overload.clear();
    // It checks the devices of the machine that exported.
    if (op == "aten._assert_tensor_metadata" || op == "torchvet.check") return {};

    std::vector<Operand> operands = operands_of(inputs);
    const TorchOperator* kernel = TorchOperator::find(op, overload);
    if (kernel != nullptr && kernel->is_tensor_kernel()) {
      // Arguments at their default are left out, so they are bound by name.
      const std::vector<Operand> given = std::exchange(operands, {});
      for (const c10::Argument& formal : kernel->schema().arguments()) {
        const auto named = llvm::find_if(inputs, [&](const Json& input) {
          return input.at("name").get_ref<const std::string&>() == formal.name();
        });
        operands.push_back(
            named != inputs.end()
                ? given[named - inputs.begin()]
                : torchvet::literal_of(formal.default_value().value_or(c10::IValue()))
                      .value_or(Operand{}));
      }
    }
    // How `torch.tensor([...])` is spelled, before and after decomposition.
    if ((op == "aten.lift_fresh_copy" || op == "aten.clone") && operands[0].value() != nullptr) {
      ModuleTensor* literal = builder_.tensor_of(*operands[0].value());
      if (literal != nullptr && literal->names.empty())
        literal->kind = ModuleTensor::Kind::Constant;
    }
    return builder_.call(op, overload, std::move(operands), std::move(expected));
  }

  std::vector<Operand> inline_graph(const Json& input, llvm::ArrayRef<Operand> arguments) {
    return Lowering(context_, input.at("arg").at("as_graph").at("graph")).run(arguments);
  }

  /// Lowers a subgraph into a block of its own.
  Block block_of(const Json& input, llvm::ArrayRef<Operand> arguments) {
    Block block;
    const llvm::SaveAndRestore<Block*> inside(builder_.block, &block);
    block.yields = inline_graph(input, arguments);
    return block;
  }

  static std::vector<Operand> elements_of(const Operand& list) {
    return list.as<Operand::List>() == nullptr ? Operand::List{} : *list.as<Operand::List>();
  }

  static Type type_of_operand(const Operand& operand) {
    return operand.value() == nullptr ? Type::scalar(DType::Int64) : operand.value()->type;
  }

  Operand truth_of(const Operand& condition) {
    if (!type_of_operand(condition).is_tensor()) return condition;
    return builder_.call("aten.is_nonzero", "", {condition}, {Type::scalar(DType::Bool)})[0];
  }

  std::vector<Operand> lower_cond(const Json& inputs, const std::vector<Operand>& operands) {
    const Operand condition = truth_of(operands.at(0));
    const std::vector<Operand> arguments = elements_of(operands.at(3));
    if (const auto known = condition.number())
      return inline_graph(inputs.at(*known != 0 ? 1 : 2), arguments);
    std::vector<Block> branches{block_of(inputs.at(1), arguments),
                                block_of(inputs.at(2), arguments)};
    Node& node = builder_.emit(op::kIf, {condition});
    node.blocks = std::move(branches);
    std::vector<Operand> results;
    for (const auto& [a, b] : std::views::zip(node.blocks[0].yields, node.blocks[1].yields)) {
      results.push_back(
          {builder_.graph().add_result(node, type_of_operand(a).join(type_of_operand(b)))});
    }
    return results;
  }

  std::vector<Operand> lower_while(const Json& inputs, const std::vector<Operand>& operands) {
    const std::vector<Operand> initial = elements_of(operands.at(2));
    const auto with_closure = [&](std::vector<Operand> carried) {
      llvm::append_range(carried, elements_of(operands.at(3)));
      return carried;
    };
    const auto goes_on = [&](const std::vector<Operand>& carried) {
      return truth_of(inline_graph(inputs.at(0), with_closure(carried)).at(0));
    };
    std::vector<Operand> arguments{{INT64_MAX}, goes_on(initial)};
    llvm::append_range(arguments, initial);
    Node& node = builder_.emit(op::kLoop, arguments);
    Block& body = node.blocks.emplace_back();
    const llvm::SaveAndRestore<Block*> inside(builder_.block, &body);
    body.parameters.push_back(builder_.graph().new_value(Type::scalar(DType::Int64), &node));
    std::vector<Operand> carried;
    std::vector<Operand> results;
    for (const Operand& first : initial) {
      carried.push_back({body.parameters.emplace_back(
          builder_.graph().new_value(type_of_operand(first), &node))});
      results.push_back({builder_.graph().add_result(node, type_of_operand(first))});
    }
    carried = inline_graph(inputs.at(1), with_closure(carried));
    body.yields = {goes_on(carried)};
    llvm::append_range(body.yields, carried);
    return results;
  }

  std::vector<Operand> lower_higher_order(llvm::StringRef name, const Json& inputs,
                                          const std::vector<Inferred>& expected) {
    const std::vector<Operand> operands = operands_of(inputs);
    const auto inline_at = [&](size_t index) {
      const Json& subgraph = inputs.at(index);
      return inline_graph(subgraph, llvm::ArrayRef<Operand>(operands).drop_front(index + 1));
    };
    if (name == "wrap_with_set_grad_enabled") {
      const llvm::SaveAndRestore<bool> mode(builder_.grad_enabled, operands.at(0).number() != 0);
      return inline_at(1);
    }
    if (name == "wrap_with_autocast") {
      const llvm::SaveAndRestore<std::optional<DType>> mode(builder_.autocast);
      if (operands.at(0) == Operand{context_.device_type}) {
        const DType* given = operands.at(1).as<DType>();
        const DType usual = context_.device_type == "cpu" ? DType::BFloat16 : DType::Float16;
        builder_.autocast = given == nullptr ? usual : *given;
        if (operands.at(2).number() == 0) builder_.autocast.reset();
      }
      return inline_at(4);
    }
    if (name == "cond") return lower_cond(inputs, operands);
    if (name == "while_loop") return lower_while(inputs, operands);
    return builder_.call("higher_order." + name.str(), "", operands, expected);
  }

  Context& context_;
  Builder& builder_;
  const Json& graph_;
  llvm::StringMap<Operand> values_;
};

}  // namespace

std::vector<Operand> lower_graph(Builder& builder, const Json& graph,
                                 const std::vector<Operand>& inputs,
                                 const std::string& device_type) {
  Context context{builder, device_type};
  return Lowering(context, graph).run(inputs);
}

}  // namespace torchvet::pt2
