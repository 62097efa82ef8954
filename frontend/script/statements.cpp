#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/ir/ir.h>

#include "frontend/script/lowering.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::script {
namespace {

namespace jit = torch::jit;
namespace prim = c10::prim;

constexpr size_t kDeepestCall = 200;
constexpr size_t kMostSteps = 4'000'000;

/// The name that `ir.isinstance` knows a type by.
std::string tag_of(const c10::Type& type) {
  const std::string name = type.str();
  if (type.kind() == c10::TypeKind::ListType || type.kind() == c10::TypeKind::AnyListType)
    return "list";
  if (type.kind() == c10::TypeKind::TupleType || type.kind() == c10::TypeKind::AnyTupleType)
    return "tuple";
  return type.kind() == c10::TypeKind::DictType ? "dict" : name;
}

}  // namespace

Lowering::Lowering(Builder& builder, Symbols& symbols, SourceMap& sources)
    : builder_(builder), symbols_(symbols), sources_(sources) {
  builder.locate = [this] { return locate(); };
}

Location Lowering::locate() {
  if (activations_.empty()) return {};
  CallStack stack;
  std::shared_ptr<const Anchor> anchor;
  for (const Activation& activation : activations_) {
    if (activation.node == nullptr) continue;
    const jit::SourceRange range = activation.node->sourceRange();
    if (!range.source()) continue;
    const Anchor here{range.source()->filename().value_or(""), range.start(), range.end()};
    sources_.extend(stack, here.record, here.begin, here.end, activation.function);
    // PyTorch's functions serve many lines, so a check stands at the user's call of them.
    const bool in_torch = !sources_.saw_trace() && !stack.empty() && stack.back().is_inside_torch();
    if (!anchor || !in_torch) anchor = std::make_shared<const Anchor>(here);
  }
  return {std::make_shared<const CallStack>(std::move(stack)), activations_.back().module_path,
          anchor};
}

IValue Lowering::get(const jit::Value* value) {
  return symbols_.current(activations_.back().symbols.lookup(value));
}

void Lowering::set(const jit::Value* value, IValue symbol) {
  activations_.back().symbols[value] = std::move(symbol);
}

Stack Lowering::inputs_of(const JitNode& node) {
  Stack inputs;
  for (const jit::Value* input : node.inputs()) inputs.push_back(get(input));
  return inputs;
}

void Lowering::set_outputs(const JitNode& node, const Stack& symbols) {
  for (size_t i = 0; i < node.outputs().size(); ++i)
    set(node.output(i), i < symbols.size() ? symbols[i] : IValue());
}

IValue Lowering::call(jit::Function& function, const Stack& arguments) {
  if (activations_.size() > kDeepestCall)
    throw InputError("its calls are nested too deeply; do not trust this file");
  Activation activation;
  activation.function = function.name();
  if (!activations_.empty()) activation.module_path = activations_.back().module_path;
  if (!arguments.empty() && arguments[0].isObject() &&
      arguments[0].toObjectRef().type()->findMethod(function.name()) == &function) {
    activation.function =
        arguments[0].toObjectRef().type()->name().value_or("?").name() + "." + function.name();
    const auto path = module_paths.find(arguments[0].internalToPointer());
    if (path != module_paths.end()) activation.module_path = path->second;
  }
  activations_.push_back(std::move(activation));
  const auto leave = llvm::make_scope_exit([&] { activations_.pop_back(); });
  return run(*jit::toGraphFunction(function).graph()->block(), arguments).at(0);
}

Stack Lowering::run(const JitBlock& block, const Stack& arguments) {
  for (size_t i = 0; i < block.inputs().size(); ++i) set(block.inputs()[i], arguments.at(i));
  const JitNode* owner = activations_.back().node;
  const auto leave = llvm::make_scope_exit(
      [&, depth = activations_.size()] { activations_[depth - 1].node = owner; });
  for (const JitNode* node : block.nodes()) {
    if (++steps_ > kMostSteps) {
      throw InputError(format(
          "its code takes more than {0} steps to inline; check a part of the model", kMostSteps));
    }
    activations_.back().node = node;
    lower(*node);
  }
  return inputs_of(*block.return_node());
}

void Lowering::lower(const JitNode& node) {
  Stack inputs = inputs_of(node);
  const auto give = [&](IValue symbol) { set(node.output(), symbols_.created(std::move(symbol))); };
  const auto object = [&]() -> const IValue& {
    if (inputs[0].isObject()) return inputs[0];
    throw InputError(
        format("it picks a module or object by the data{0}, which cannot be followed; give an "
               "example, or check the parts on their own",
               place_of(locate())));
  };
  switch (node.kind()) {
    case prim::Constant: {
      const IValue constant = jit::toIValue(node.output()).value_or(IValue());
      return give(constant.isList() ? IValue(constant.toList().copy()) : constant);
    }
    case prim::Uninitialized:
      return give(uninitialised());
    case prim::ListConstruct: {
      c10::impl::GenericList list(node.output()->type()->containedType(0));
      for (IValue& element : inputs) list.push_back(std::move(element));
      return give(list);
    }
    case prim::TupleConstruct:
      return give(c10::ivalue::Tuple::create(std::move(inputs)));
    case prim::DictConstruct: {
      const c10::TypePtr& type = node.output()->type();
      c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
      for (size_t i = 0; i + 1 < inputs.size(); i += 2) {
        if (is_dynamic(inputs[i]))
          return set_outputs(node, emit_call(node, std::string(op::kDict), "", inputs, nullptr));
        dict.insert_or_assign(inputs[i], inputs[i + 1]);
      }
      return give(dict);
    }
    case prim::ListUnpack:
    case prim::TupleUnpack:
      return lower_unpack(node, inputs[0]);
    case prim::CreateObject: {
      const auto type = node.output()->type()->expect<c10::ClassType>();
      return give(c10::ivalue::Object::create(c10::StrongTypePtr(type->compilation_unit(), type),
                                              type->numAttributes()));
    }
    case prim::GetAttr:
      return set(node.output(),
                 symbols_.attribute(object(), node.s(c10::attr::name), *node.output()->type()));
    case prim::SetAttr:
      return symbols_.set_attribute(object(), node.s(c10::attr::name), inputs[1]);
    case prim::ModuleContainerIndex:
      if (is_dynamic(inputs[1])) inputs[0] = inputs[1];
      return set(node.output(),
                 object().toObjectRef().getAttr(inputs[1].isString() ? inputs[1].toStringRef()
                                                                     : c10::str(inputs[1])));
    case prim::CallFunction:
      inputs.erase(inputs.begin());
      return set(node.output(),
                 call(*node.input(0)->type()->expectRef<c10::FunctionType>().function(), inputs));
    case prim::CallMethod:
      object();
      return lower_method_call(node, inputs);
    case prim::fork:
      return set_outputs(node, run(*node.g(c10::attr::Subgraph)->block(), inputs));
    case c10::aten::wait:
      return set_outputs(node, inputs);
    case prim::Enter:
    case prim::Exit:
      return lower_context(node, object());
    case prim::isinstance:
      return give(lower_instance_test(node, inputs[0]));
    case prim::If:
      return set_outputs(node, lower_if(node, inputs[0]));
    case prim::Loop:
      return set_outputs(node, lower_loop(node, std::move(inputs)));
    case prim::RaiseException:
      throw Raised((inputs[0].isString() ? first_line(inputs[0].toStringRef()) : "an error") +
                   place_of(locate()));
    default:
      return set_outputs(node, lower_operator(node, std::move(inputs)));
  }
}

void Lowering::lower_method_call(const JitNode& node, const Stack& inputs) {
  const auto type = inputs[0].toObjectRef().type();
  jit::Function& method = type->getMethod(node.s(c10::attr::name));
  if (method.isGraphFunction()) return set(node.output(), call(method, inputs));
  // A class that is written in C++.
  set_outputs(node, emit_call(node, type->name().value_or("?").name() + "." + method.name(), "",
                              inputs, nullptr));
}

void Lowering::lower_unpack(const JitNode& node, const IValue& sequence) {
  if (is_dynamic(sequence)) {
    Node& unpack = builder_.emit(op::kUnpack, {symbols_.operand(sequence)});
    for (const jit::Value* output : node.outputs()) {
      set(output, dynamic(builder_.graph().add_result(unpack, type_of(*output->type()))));
    }
    return;
  }
  const Stack elements = elements_of(sequence);
  if (elements.size() != node.outputs().size()) {
    throw Raised(format("it unpacks {0} into {1}{2}", counted(elements.size(), "value"),
                        node.outputs().size(), place_of(locate())));
  }
  set_outputs(node, elements);
}

void Lowering::lower_context(const JitNode& node, const IValue& manager) {
  const c10::ivalue::Object& object = manager.toObjectRef();
  const bool enters = node.kind() == prim::Enter;
  // In TorchScript the methods of autocast do nothing; its executor looks at the object instead.
  if (object.type()->hasAttribute("fast_dtype") && object.type()->hasAttribute("_enabled")) {
    set_outputs(node, {manager});
    if (!enters) {
      builder_.autocast = outer_autocasts_.at(outer_autocasts_.size() - 1);
      return outer_autocasts_.pop_back();
    }
    outer_autocasts_.push_back(builder_.autocast);
    const IValue dtype = object.getAttr("fast_dtype");
    const IValue enabled = object.getAttr("_enabled");
    if (object.getAttr("device") != IValue(device_type) || !dtype.isInt() || !enabled.isBool())
      return;
    builder_.autocast =
        enabled.toBool() ? std::optional(from_torch(dtype.toScalarType())) : std::nullopt;
    return;
  }
  const Stack arguments = enters ? Stack{manager} : Stack{manager, {}, {}, {}};
  set_outputs(node, {call(object.type()->getMethod(enters ? "__enter__" : "__exit__"), arguments)});
}

IValue Lowering::lower_instance_test(const JitNode& node, const IValue& symbol) {
  Value* value = value_in(symbol);
  c10::TypePtr actual = value == nullptr ? symbol.type() : node.input()->type();
  if (symbol.isTensor() || (value != nullptr && value->type.is_tensor()))
    actual = c10::TensorType::get();
  Operand::List tags;
  for (const c10::TypePtr& wanted : node.tys(c10::attr::types)) {
    // The elements of a tuple may be capsules, and a list of the example has no element type.
    const bool loosely = symbol.isTuple() || ((symbol.isList() || symbol.isGenericDict()) &&
                                              actual->str().contains("Any"));
    if (loosely ? tag_of(*actual) == tag_of(*wanted) : actual->isSubtypeOf(*wanted)) return true;
    tags.push_back({tag_of(*wanted)});
  }
  if (value == nullptr || value->type.kind != Type::Kind::Other) return false;
  return dynamic(builder_.emit(op::kIsInstance, {{value}, {tags}}, Type::scalar(DType::Bool)));
}

}  // namespace torchvet::script
