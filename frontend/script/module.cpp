#include "frontend/script/module.h"

#include <ATen/core/class_type.h>
#include <ATen/core/function.h>
#include <ATen/core/jit_type.h>
#include <llvm/ADT/STLExtras.h>

#include <ranges>

#include "frontend/plain_data.h"
#include "frontend/script/loader.h"
#include "frontend/script/lowering.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using c10::IValue;
using Kind = ModuleTensor::Kind;

constexpr int kDeepestOutput = 64;

std::string joined(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

/// Whether a value of the example can be an argument of this type.
bool suits(const IValue& value, const c10::Type& type) {
  using enum c10::TypeKind;
  switch (type.kind()) {
    case OptionalType:
      return value.isNone() || suits(value, *type.containedType(0));
    case TensorType:
      return value.isTensor();
    case ListType:
      return value.isList() && llvm::all_of(value.toListRef(), [&](const IValue& v) {
               return suits(v, *type.containedType(0));
             });
    case TupleType:
      return value.isTuple() && value.toTupleRef().size() == type.containedTypeSize();
    case DictType:
      return value.isGenericDict();
    case IntType:
    case FloatType:
    case BoolType:
      return value.isScalar();
    default:
      return true;
  }
}

class ModuleReader {
 public:
  ModuleReader(const Archive& archive, const InputOptions& options)
      : archive_(archive),
        options_(options),
        module_(script::load_module(archive)),
        builder_(model_),
        symbols_(builder_),
        sources_(archive),
        lowering_(builder_, symbols_, sources_) {}

  Model read() && {
    if (archive_.read("data.pkl").view.contains("cuda:")) lowering_.device_type = "cuda";
    try {
      restore_states();
      add_module_tensors();
      torch::jit::Function& forward = entry_point();
      model_.graph.entry = script::signature_of(forward, archive_);
      add_outputs(lowering_.call(forward, arguments_for(forward.getSchema())));
    } catch (const script::Raised& raised) {
      throw InputError(
          format("the model raises on these inputs: {0}; give others with --example or --input",
                 raised.what()));
    }
    builder_.finish();
    const bool traced = sources_.saw_trace() || archive_.has("traced_inputs.pkl");
    model_.graph.capture = traced ? Capture::Trace : Capture::Script;
    return std::move(model_);
  }

 private:
  void restore_states() {
    for (const auto& [object, state] : module_.pending_states) {
      torch::jit::Function& method = object.toObjectRef().type()->getMethod("__setstate__");
      if (method.isGraphFunction()) lowering_.call(method, {object, state});
    }
  }

  /// The objects below `root` that have not been seen yet, each before those it holds.
  void find_objects(const IValue& root, const std::string& path, std::vector<IValue>& found) {
    if (!lowering_.module_paths.try_emplace(root.internalToPointer(), path).second) return;
    found.push_back(root);
    const c10::ivalue::Object& object = root.toObjectRef();
    for (size_t i = 0; i < object.slots().size(); ++i) {
      if (object.getSlot(i).isObject())
        find_objects(object.getSlot(i), joined(path, object.type()->getAttributeName(i)), found);
    }
  }

  /// Registered tensors come first: a list such as an LSTM's `_flat_weights` only repeats them.
  void add_module_tensors() {
    std::vector<IValue> objects;
    find_objects(module_.root, "", objects);
    for (const bool registered : {true, false}) {
      for (const IValue& holder : objects) {
        const c10::ivalue::Object& object = holder.toObjectRef();
        const c10::ClassType& type = *object.type();
        for (size_t i = 0; i < std::min(object.slots().size(), type.numAttributes()); ++i) {
          Kind kind = Kind::Attribute;
          if (type.is_module() && type.is_buffer(i)) kind = Kind::Buffer;
          if (type.is_module() && type.is_parameter(i)) kind = Kind::Parameter;
          if (registered == (kind == Kind::Attribute)) continue;
          add_tensors(
              object.getSlot(i), kind,
              joined(lowering_.module_paths[holder.internalToPointer()], type.getAttributeName(i)));
        }
      }
    }

    const c10::ivalue::Object& root = module_.root.toObjectRef();
    // Freezing takes the flag away, and makes constants of the weights.
    symbols_.is_frozen = !root.type()->hasAttribute("training");
    model_.graph.training = !symbols_.is_frozen && root.getAttr("training") != IValue(false);
    if (model_.graph.training) return;
    lowering_.on_skipped_read = [this](const IValue& read) {
      const std::string prefix =
          read.isObject() ? joined(lowering_.module_paths.lookup(read.internalToPointer()), "")
                          : "";
      const Value* value = read.isTensor() ? symbols_.operand(read).value() : nullptr;
      for (ModuleTensor& tensor : model_.graph.tensors) {
        const bool below =
            read.isObject() && !tensor.names.empty() && tensor.names[0].starts_with(prefix);
        tensor.may_be_used |= below || tensor.value == value;
      }
    };
  }

  void add_tensors(const IValue& attribute, Kind kind, const std::string& name) {
    map_leaves(attribute, name, [&](const IValue& leaf, const std::string& path) {
      if (leaf.isTensor() && leaf.toTensor().defined())
        builder_.module_tensor(leaf.toTensor(), kind, path);
      return leaf;
    });
  }

  torch::jit::Function& entry_point() const {
    // A module with overloads, such as a bare LSTM, numbers them.
    for (const char* name : {"forward", "forward__0"}) {
      if (torch::jit::Function* method = module_.root.toObjectRef().type()->findMethod(name))
        return *method;
    }
    throw InputError(
        "the module has no forward method; wrap the method that you want checked in one");
  }

  /// A trace keeps the shapes of its example, but not the elements.
  Stack traced_inputs() const {
    if (!archive_.has("traced_inputs.pkl")) return {};
    const c10::impl::GenericDict saved =
        read_plain_data(archive_, "traced_inputs", /*shapes_only=*/true).toGenericDict();
    return saved.contains("forward") ? elements_of(saved.at("forward")) : Stack{};
  }

  /// The argument as `--input` declares it, whole or by its elements such as `batch.image`.
  std::optional<IValue> declared(const std::string& name, const c10::Type& type) const {
    if (options_.types.contains(name)) return placeholder(options_.types.at(name));
    if (type.kind() == c10::TypeKind::OptionalType) return declared(name, *type.containedType(0));
    if (type.kind() == c10::TypeKind::DictType) {
      c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
      for (const auto& [path, element] : options_.types) {
        if (path.starts_with(name + "."))
          dict.insert(path.substr(name.size() + 1), placeholder(element));
      }
      return dict.empty() ? std::nullopt : std::optional<IValue>(dict);
    }
    const bool is_list = type.kind() == c10::TypeKind::ListType;
    Stack elements;
    for (size_t i = 0; is_list || i < type.containedTypeSize(); ++i) {
      auto element = declared(format("{0}.{1}", name, i), *type.containedType(is_list ? 0 : i));
      if (!element) break;
      elements.push_back(std::move(*element));
    }
    if (elements.empty()) return std::nullopt;
    return c10::ivalue::Tuple::create(std::move(elements));
  }

  std::vector<std::optional<IValue>> example_for(c10::ArrayRef<c10::Argument> formals) const {
    std::vector<std::string> names;
    for (const c10::Argument& formal : formals) names.push_back(formal.name());
    const c10::TypeKind first =
        formals.empty() ? c10::TypeKind::AnyType : formals[0].type()->kind();
    const bool wants_sequence =
        first == c10::TypeKind::ListType || first == c10::TypeKind::TupleType;
    if (options_.example) return bind_example(*options_.example, names, wants_sequence);

    std::vector<std::optional<IValue>> bound(names.size());
    const Stack values = traced_inputs();
    for (size_t i = 0; values.size() == names.size() && i < values.size(); ++i) {
      if (suits(values[i], *formals[i].type())) bound[i] = values[i];
    }
    return bound;
  }

  Stack arguments_for(const c10::FunctionSchema& schema) {
    const auto formals = c10::ArrayRef(schema.arguments()).slice(1);
    const auto example = example_for(formals);
    Stack arguments{module_.root};
    for (const auto& [formal, given] : std::views::zip(formals, example)) {
      const std::string& name = formal.name();
      std::optional<IValue> value = given ? given : formal.default_value();
      if (!value || value->isNone() || options_.types.contains(name)) {
        if (auto by_shape = declared(name, *formal.type())) value = std::move(by_shape);
      }
      if (!value && options_.example) {
        throw InputError(format(
            "the example has no value for `{0}`; save one for each argument of forward", name));
      }
      if (value && value->isTuple() && formal.type()->kind() == c10::TypeKind::ListType) {
        c10::impl::GenericList list(c10::AnyType::get());
        for (const IValue& element : value->toTupleRef().elements()) list.push_back(element);
        value = list;
      }
      if (value && !suits(*value, *formal.type())) {
        throw InputError(format("forward takes `{0}` as {1}, and gets a {2}; give such a value",
                                name, formal.type()->repr_str(), value->tagKind()));
      }
      arguments.push_back(value ? known_argument(formal, *value) : unknown_argument(formal));
    }
    return arguments;
  }

  IValue known_argument(const c10::Argument& formal, IValue value) {
    if (formal.type()->kind() == c10::TypeKind::FloatType) value = value.toScalar().toDouble();
    if (const auto literal = literal_of(value)) {
      model_.arguments.push_back({formal.name(), value});
      return symbols_.symbol(*literal, formal.type());
    }
    size_t next = model_.example.size();
    const IValue symbol =
        map_leaves(value, formal.name(), [&](const IValue& leaf, const std::string& path) {
          if (!leaf.isTensor()) return leaf;
          const auto declared = options_.types.find(path);
          const at::Tensor tensor =
              declared == options_.types.end() ? leaf.toTensor() : placeholder(declared->second);
          return script::dynamic(add_input(model_, path, type_of(tensor), tensor));
        });
    model_.arguments.push_back(
        {formal.name(), map_leaves(value, "", [&](const IValue& leaf, const std::string&) {
           return leaf.isTensor() ? IValue(model_.example[next++]) : leaf;
         })});
    return symbol;
  }

  IValue unknown_argument(const c10::Argument& formal) {
    const auto optional = formal.type()->cast<c10::OptionalType>();
    const Type type = type_of(optional ? *optional->getElementType() : *formal.type());
    return script::dynamic(add_input(model_, formal.name(), type, {}));
  }

  void add_outputs(const IValue& result, int depth = 0) {
    const IValue now = symbols_.current(result);
    if (depth > kDeepestOutput)
      throw InputError("its output is nested too deeply; return a flatter one");
    if (now.isList() || now.isTuple() || now.isGenericDict() || now.isObject()) {
      for (const IValue& element : symbols_.unpacked(now)) add_outputs(element, depth + 1);
    } else if (Value* value = symbols_.operand(now).value()) {
      model_.graph.body.yields.push_back({value});
    }
  }

  const Archive& archive_;
  const InputOptions& options_;
  script::LoadedModule module_;
  Model model_;
  Builder builder_;
  script::Symbols symbols_;
  script::SourceMap sources_;
  script::Lowering lowering_;
};

}  // namespace

Model read_script_module(const Archive& archive, const InputOptions& inputs) {
  return ModuleReader(archive, inputs).read();
}

}  // namespace torchvet
