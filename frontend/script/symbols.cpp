#include "frontend/script/symbols.h"

#include <ATen/core/class_type.h>
#include <ATen/core/jit_type.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::script {
namespace {

constexpr int kDeepestContainer = 64;
constexpr size_t kMostUnpacked = 1 << 23;

struct Handle final : torch::CustomClassHolder {
  explicit Handle(Value* value) : value(value) {}
  Value* value;
};

bool is_mutable(const IValue& symbol) { return symbol.isList() || symbol.isGenericDict(); }

}  // namespace

IValue dynamic(Value* value) { return IValue::make_capsule(c10::make_intrusive<Handle>(value)); }

Value* value_in(const IValue& symbol) {
  const auto* handle =
      is_dynamic(symbol) ? dynamic_cast<const Handle*>(symbol.toCapsule().get()) : nullptr;
  return handle == nullptr ? nullptr : handle->value;
}

IValue Symbols::created(IValue symbol) {
  if ((is_mutable(symbol) || symbol.isObject()) && builder_.block != &builder_.graph().body) {
    homes_[symbol.internalToPointer()] = {symbol, builder_.block, nullptr, clock_};
  }
  return symbol;
}

Block* Symbols::home_of(const IValue& symbol) const {
  Block* block = homes_.lookup(symbol.internalToPointer()).block;
  return block == nullptr ? &builder_.graph().body : block;
}

IValue Symbols::current(const IValue& symbol) const {
  if (!is_mutable(symbol)) return symbol;
  const auto home = homes_.find(symbol.internalToPointer());
  return home == homes_.end() || home->second.value == nullptr ? symbol
                                                               : dynamic(home->second.value);
}

IValue Symbols::for_writing(const IValue& container) {
  const IValue now = current(container);
  return is_mutable(now) && home_of(now) != builder_.block ? dynamic(move_into_graph(now)) : now;
}

Stack Symbols::unpacked(const IValue& container) {
  Stack elements = elements_of(container);
  unpacked_ += elements.size();
  if (unpacked_ > kMostUnpacked) {
    throw InputError(
        format("its code passes on more than {0} elements of lists; check a part of the model",
               kMostUnpacked));
  }
  return elements;
}

void Symbols::note_move(const IValue& symbol) {
  moves_.emplace_back(homes_.lookup(symbol.internalToPointer()).made_at, clock_);
}

bool Symbols::has_moved(size_t point) const {
  for (const auto& [made_at, moved_at] : llvm::reverse(moves_)) {
    if (moved_at < point) break;
    if (made_at < point) return true;
  }
  return false;
}

/// The node goes to the end of the block that made the container. Nodes with blocks are added only
/// once those are complete, so it comes before all that are still open.
Value* Symbols::move_into_graph(const IValue& container) {
  Block* home = is_mutable(container) ? home_of(container) : builder_.block;
  if (home != builder_.block) note_move(container);
  const llvm::SaveAndRestore<Block*> there(builder_.block, home);
  const llvm::SaveAndRestore<int> depth(depth_, depth_ + 1);
  if (depth_ > kDeepestContainer)
    throw InputError("a list in it holds itself; do not trust this file");
  std::vector<Operand> operands;
  for (const IValue& element : unpacked(container)) operands.push_back(lasting_operand(element));
  const std::string_view op = container.isList()    ? op::kList
                              : container.isTuple() ? op::kTuple
                                                    : op::kDict;
  Value* value = builder_.emit(op, std::move(operands), {Type::Kind::Container});
  if (is_mutable(container)) homes_[container.internalToPointer()] = {container, home, value};
  return value;
}

Value* Symbols::cell(const IValue& object, size_t slot) const {
  return cells_.lookup({object.internalToPointer(), slot});
}

IValue Symbols::attribute(const IValue& object, const std::string& name, const c10::Type& type) {
  const size_t slot = object.toObjectRef().type()->getAttributeSlot(name);
  Value* held = cell(object, slot);
  if (held == nullptr) return object.toObjectRef().getSlot(slot);
  return dynamic(
      builder_.call("aten.__getitem__", "t", {{held}, {int64_t{0}}}, {type_of(type)})[0].value());
}

void Symbols::set_attribute(const IValue& object, const std::string& name, const IValue& value) {
  c10::ivalue::Object& target = object.toObjectRef();
  const size_t slot = target.type()->getAttributeSlot(name);
  const std::pair<const void*, size_t> key{object.internalToPointer(), slot};
  const IValue old = target.getSlot(slot);
  if (old.isTensor() && target.type()->is_module())
    saved_tensors_.try_emplace(key, operand(old).value());
  if (Value* saved = saved_tensors_.lookup(key);
      saved != nullptr && (value.isTensor() || value_in(value) != nullptr)) {
    builder_.emit(op::kStore, {{saved}, operand(value)});
  }

  if (cell(object, slot) == nullptr && home_of(object) != builder_.block) {
    const llvm::SaveAndRestore<Block*> there(builder_.block, home_of(object));
    Value* list = builder_.emit(op::kList, {lasting_operand(old)}, {Type::Kind::Container});
    cells_[key] = list;
    homes_.try_emplace(key.first, Home{object});
    note_move(object);
  }
  if (Value* held = cell(object, slot)) {
    builder_.call("aten._set_item", "t", {{held}, {int64_t{0}}, lasting_operand(value)},
                  {held->type});
  } else {
    target.setSlot(slot, value);
  }
}

Operand Symbols::operand(const IValue& symbol) {
  const IValue now = current(symbol);
  if (is_dynamic(now)) return value_in(now) == nullptr ? Operand{} : Operand{value_in(now)};
  if (now.isTensor()) {
    // A trace writes each Python number as a tensor without dimensions.
    const at::Tensor& tensor = now.toTensor();
    if (!tensor.defined()) return {};
    using enum ModuleTensor::Kind;
    if (tensor.dim() == 0) return {builder_.module_tensor(tensor, Constant, "")};
    if (is_frozen) return {builder_.module_tensor(tensor, Buffer, "(frozen)")};
    return {builder_.module_tensor(tensor, Attribute, "")};
  }
  if (now.isList()) {
    const llvm::SaveAndRestore<int> depth(depth_, depth_ + 1);
    if (depth_ > kDeepestContainer)
      throw InputError("a list in it holds itself; do not trust this file");
    Operand::List list;
    for (const IValue& element : unpacked(now)) list.push_back(operand(element));
    return {list};
  }
  if (now.isTuple() || now.isGenericDict()) return {move_into_graph(now)};
  return literal_of(now).value_or(Operand{now.tagKind()});
}

Operand Symbols::lasting_operand(const IValue& symbol) {
  const IValue now = current(symbol);
  return now.isList() ? Operand{move_into_graph(now)} : operand(now);
}

IValue Symbols::symbol(const Operand& operand, const c10::TypePtr& type) {
  if (Value* value = operand.value()) return dynamic(value);
  const auto* elements = operand.as<Operand::List>();
  const auto optional = type->cast<c10::OptionalType>();
  const auto list_type = (optional ? optional->getElementType() : type)->cast<c10::ListType>();
  if (elements == nullptr || !list_type)
    return to_ivalue(operand, [](const Value&) { return IValue(); });
  c10::impl::GenericList list(list_type->getElementType());
  for (const Operand& element : *elements)
    list.push_back(symbol(element, list_type->getElementType()));
  return created(list);
}

}  // namespace torchvet::script
