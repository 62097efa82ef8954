#include "frontend/export/arguments.h"

#include <ATen/core/jit_type.h>
#include <llvm/ADT/STLExtras.h>

#include "bridge/values.h"
#include "frontend/plain_data.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::pt2 {
namespace {

using Given = std::optional<c10::IValue>;

constexpr int kDeepestArgument = 64;

/// The keys in the tree spec of a dict or dataclass; none for a sequence.
Json keys_of(const Json& spec) {
  if (!spec.at("context").is_string()) return {};
  const auto& text = spec["context"].get_ref<const std::string&>();
  const Json context = Json::accept(text) ? parse(text) : Json();
  if (!context.is_array()) return {};
  // A dataclass lists its fields, and then those that are None.
  const Json& keys = !context.empty() && context[0].is_array() ? context[0] : context;
  return keys.size() == spec.at("children_spec").size() ? keys : Json();
}

bool is_same_value(const Operand& a, const Operand& b) {
  return a == b || (a.number() && a.number() == b.number());
}

c10::IValue key_value(const Json& key) {
  return key.is_string() ? c10::IValue(key.get<std::string>()) : c10::IValue(integer_of(key));
}

/// The archive's own example as one value for each argument, if C++ can read it.
std::vector<Given> read_saved(const Bytes& saved, const std::vector<std::string>& names) {
  try {
    const auto pair = read_plain_data(Archive(saved), "data").toTuple();
    std::vector<Given> bound = bind_example(pair->elements().at(0), names, false);
    const std::vector<Given> by_keyword = bind_example(pair->elements().at(1), names, false);
    for (size_t i = 0; i < bound.size(); ++i) {
      if (by_keyword[i]) bound[i] = by_keyword[i];
    }
    return bound;
  } catch (const std::exception&) {  // Meta tensors or Python classes. The graph has their shapes.
    return std::vector<Given>(names.size());
  }
}

/// Walks the tree spec of the arguments, whose leaves are the placeholders in order.
class Binder {
 public:
  Binder(Model& model, const Json& graph, const std::vector<const Json*>& placeholders,
         const InputOptions& options)
      : model_(model), graph_(graph), placeholders_(placeholders), options_(options) {}

  c10::IValue bind(const Json& spec, const Given& given, const std::string& path, int depth = 0) {
    if (depth > kDeepestArgument)
      throw InputError("its inputs are nested too deeply; export flatter ones");
    if (spec.at("type").is_null()) return bind_leaf(given, path);
    const Json keys = keys_of(spec);
    c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
    c10::impl::GenericList list(c10::AnyType::get());
    for (const Json& child : spec.at("children_spec")) {
      const size_t index = list.size();
      const c10::IValue key =
          keys.is_null() ? c10::IValue(static_cast<int64_t>(index)) : key_value(keys.at(index));
      const std::string inner = path + "." + (key.isString() ? key.toStringRef() : c10::str(key));
      list.push_back(
          bind(child, given ? element_of(*given, key, index, inner) : Given(), inner, depth + 1));
      dict.insert(key, list.get(index));
    }
    if (!keys.is_null()) return dict;
    return spec["type"] == "builtins.list" ? c10::IValue(list)
                                           : c10::ivalue::Tuple::create(list.vec());
  }

  std::vector<Operand> operands;

 private:
  static Given element_of(const c10::IValue& whole, const c10::IValue& key, size_t index,
                          const std::string& path) {
    if (whole.isGenericDict() && whole.toGenericDict().contains(key))
      return whole.toGenericDict().at(key);
    if (whole.isTuple() && index < whole.toTupleRef().size())
      return whole.toTupleRef().elements()[index];
    if (whole.isList() && index < whole.toListRef().size()) return whole.toListRef()[index];
    throw InputError(format("the example has no `{0}`; nest it as the model was exported", path));
  }

  c10::IValue bind_leaf(const Given& given, const std::string& path) {
    const auto [kind, content] = variant_of(*placeholders_.at(operands.size()));
    if (kind != "as_tensor") {
      // Python values are baked into the graph, but for a dynamic integer.
      std::optional<Operand> literal = literal_of(kind, content);
      const std::optional<Operand> wanted = given ? torchvet::literal_of(*given) : std::nullopt;
      if (literal && given && options_.example && !(wanted && is_same_value(*literal, *wanted))) {
        throw InputError(
            format("`{0}` of the example is not the value that export baked in; give that value, "
                   "or export again",
                   path));
      }
      if (!literal) literal = wanted;
      operands.push_back(
          literal ? *literal : Operand{add_input(model_, path, Type::scalar(DType::Int64), {})});
      return literal ? to_ivalue(*literal, [](const Value&) { return c10::IValue(); })
                     : c10::IValue();
    }
    const Json& meta = graph_.at("tensor_values").at(content.at("name").get<std::string>());
    at::Tensor example = placeholder(type_of(meta, true));
    if (given && !given->isTensor())
      throw InputError(format("`{0}` of the example is no tensor; save one", path));
    if (given) example = given->toTensor();
    if (options_.types.contains(path)) example = placeholder(options_.types.at(path));

    const Type exported = type_of(meta, false);
    const Type type = example.defined() ? torchvet::type_of(example) : exported;
    if (exported.join(type) != exported) {
      throw InputError(
          format("`{0}` is {1}, but the model was exported for {2}; give such an input, or "
                 "export again with dynamic_shapes",
                 path, to_text(type), to_text(exported)));
    }
    operands.push_back({add_input(model_, path, type, example)});
    return model_.example.back();
  }

  Model& model_;
  const Json& graph_;
  const std::vector<const Json*>& placeholders_;
  const InputOptions& options_;
};

}  // namespace

std::vector<Operand> add_arguments(Model& model, const Json& graph_module,
                                   const std::vector<const Json*>& placeholders,
                                   const std::optional<Bytes>& saved_example,
                                   const InputOptions& options) {
  const Json& signature = graph_module.at("module_call_graph").at(0).at("signature");
  const Json halves = parse(signature.at("in_spec").get<std::string>()).at(1).at("children_spec");
  Json specs = halves.at(0).at("children_spec");
  const Json known_names = signature.value("forward_arg_names", Json());
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    names.push_back(i < known_names.size() ? known_names[i].get<std::string>()
                                           : format("arg{0}", i));
  }
  const size_t positional = names.size();
  for (const Json& keyword : keys_of(halves.at(1))) names.push_back(keyword);
  for (const Json& spec : halves[1].at("children_spec")) specs.push_back(spec);

  std::vector<Given> given(names.size());
  if (options.example) {
    const bool wants_sequence =
        !specs.empty() && !specs[0].at("type").is_null() && keys_of(specs[0]).is_null();
    given = bind_example(*options.example, names, wants_sequence);
  } else if (saved_example) {
    given = read_saved(*saved_example, names);
  }

  Binder binder(model, graph_module.at("graph"), placeholders, options);
  for (size_t i = 0; i < names.size(); ++i) {
    const size_t inputs_before = model.example.size();
    model.arguments.push_back(
        {names[i], binder.bind(specs.at(i), given[i], names[i]), i >= positional});
    if (options.example && !given[i] && model.example.size() > inputs_before &&
        !options.types.contains(names[i])) {
      throw InputError(format("the example has no value for `{0}`; save one for each of {1}",
                              names[i], listed(names, 12)));
    }
  }
  return binder.operands;
}

}  // namespace torchvet::pt2
