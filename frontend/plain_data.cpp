#include "frontend/plain_data.h"

#include <ATen/core/class_type.h>
#include <llvm/ADT/StringRef.h>
#include <torch/csrc/jit/serialization/unpickler.h>

#include "bridge/values.h"
#include "frontend/inputs.h"
#include "frontend/numpy_data.h"
#include "frontend/pickle_limits.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using c10::IValue;

constexpr int kDeepestHolder = 64;
constexpr std::string_view kOrderedDict(
    "\x80\x02"
    "ccollections\nOrderedDict\nq\0)R",
    31);
/// LibTorch refuses these classes outright, but asks about those from any other module.
constexpr std::pair<std::string_view, std::string_view> kRenamedGlobals[] = {
    {"ctorch\nSize\n", "cTorch\nSize\n"}, {"c__main__\n", "c__Main__\n"}};
/// A function that is made up, and is called with an object and its state.
constexpr std::string_view kSetState = "Pickle.set_state";
/// Follows the fields of a namedtuple, which tells them from the arguments of any other class.
constexpr std::string_view kFields = "fields";

[[noreturn]] void refuse(llvm::StringRef name) {
  name.consume_front("__Main__.");
  throw InputError(
      format("it holds a {0}, and only tensors, arrays, numbers, tuples, lists and dicts can be "
             "read; save those",
             name));
}

/// The unpickler wants an object for each instance of a class. This one only holds its state.
c10::StrongTypePtr holder_type(const c10::QualifiedName& name) {
  const auto type = c10::ClassType::create(name, {});
  type->addAttribute("state", c10::AnyType::get());
  return {nullptr, type};
}

/// Turns each odd object into a plain call, whose arguments the unpickler hands over.
std::string with_plain_calls(std::string_view pickle) {
  using namespace std::string_literals;
  struct Edit {
    size_t replaced;
    std::string text;
  };
  std::multimap<size_t, Edit> edits;
  for (const OddObject& object : find_odd_objects(pickle)) {
    const bool is_new = object.kind == OddObject::NewWithArguments;
    if (!is_new) edits.emplace(object.begin, Edit{0, "cPickle\nset_state\n"});
    // BINUNICODE, TUPLE2 and REDUCE
    edits.emplace(object.at, Edit{1, (is_new ? "X\6\0\0\0"s.append(kFields) : "") + "\x86R"});
  }
  std::string edited;
  size_t done = 0;
  for (const auto& [at, edit] : edits) {
    edited.append(pickle.substr(done, at - done)).append(edit.text);
    done = at + edit.replaced;
  }
  return edited.append(pickle.substr(done));
}

/// The holder is changed in place, since the pickle may refer to it again.
c10::intrusive_ptr<c10::ivalue::Object> set_state(const Stack& arguments) {
  auto holder = arguments.at(0).toObject();
  const std::string name = holder->type()->name()->qualifiedName();
  if (!is_numpy_part(name)) refuse(name);
  holder->setSlot(0, numpy_part_with_state(name, holder->getSlot(0), arguments.at(1)));
  return holder;
}

IValue content_of(const std::string& name, const IValue& state) {
  if (is_numpy_part(name)) return numpy_part(name, state);
  if (const Stack parts = state.isTuple() ? elements_of(state) : Stack();
      parts.size() == 2 && parts[1].isString() && parts[1].toStringRef() == kFields) {
    return parts[0];
  }
  if (name == "Torch.Size" || name == "torch._utils._rebuild_parameter_with_state")
    return state.toTupleRef().elements().at(0);
  if (!state.isGenericDict() || name.starts_with("torch.nn.")) refuse(name);
  const c10::impl::GenericDict fields = state.toGenericDict();
  const bool wraps_dict = fields.contains("data") && fields.at("data").isGenericDict();
  return wraps_dict ? fields.at("data") : state;
}

IValue unwrapped(const IValue& value, bool shapes_only, int depth = 0) {
  TORCH_CHECK(depth < kDeepestHolder, "it is nested too deeply");
  return map_leaves(value, "", [&](const IValue& leaf, const std::string&) -> IValue {
    if (leaf.isObject()) return unwrapped(leaf.toObjectRef().getSlot(0), shapes_only, depth + 1);
    return shapes_only && leaf.isTensor() ? placeholder(type_of(leaf.toTensor())) : leaf;
  });
}

}  // namespace

IValue read_plain_data(const Archive& archive, const std::string& name, bool shapes_only) {
  std::string pickle(archive.read_to_parse(name + ".pkl").view);
  for (const auto& [spelled, renamed] : kRenamedGlobals) {
    for (size_t at = 0; (at = pickle.find(spelled, at)) != std::string::npos;)
      pickle.replace(at, spelled.size(), renamed);
  }
  // LibTorch reads every OrderedDict as None. The outermost can be made a dict by its opcodes, in a
  // pair with the class, which tensors refer to later.
  const bool is_ordered = pickle.starts_with(kOrderedDict);
  if (is_ordered) {
    pickle.replace(kOrderedDict.size() - 2, 2, "}");
    pickle.insert(pickle.size() - 1, "\x86");
  }

  pickle = with_plain_calls(pickle);

  std::vector<std::string> unbuilt;  // Outermost first.
  const auto resolve = [&](const c10::QualifiedName& type) -> c10::StrongTypePtr {
    const std::string& spelled = type.qualifiedName();
    // TorchScript tags each list and dict with its type.
    if (spelled.ends_with(']')) return {nullptr, torch::jit::Unpickler::defaultTypeParser(spelled)};
    if (spelled != kSetState && !is_numpy_part(spelled)) unbuilt.push_back(spelled);
    return holder_type(type);
  };
  const auto build = [&](const c10::StrongTypePtr& type, const IValue& state) {
    const std::string spelled = type.type_->expectRef<c10::ClassType>().name()->qualifiedName();
    if (spelled == kSetState) return set_state(elements_of(state));
    auto holder = c10::ivalue::Object::create(type, 1);
    holder->setSlot(0, content_of(spelled, state));
    std::erase(unbuilt, spelled);
    return holder;
  };
  IValue data;
  try {
    data = archive.unpickle(name, pickle, {resolve, build, shapes_only});
  } catch (const UnreadableArray&) {
    throw;
  } catch (const std::exception& error) {
    if (!unbuilt.empty()) refuse(unbuilt.front());
    if (reason_of(error).starts_with("isGenericDict")) refuse("nested OrderedDict");
    throw;
  }
  // A class that is never built would be left in the data as a number.
  if (!unbuilt.empty()) refuse(unbuilt.front());
  return unwrapped(is_ordered ? data.toTupleRef().elements().at(1) : data, shapes_only);
}

}  // namespace torchvet
