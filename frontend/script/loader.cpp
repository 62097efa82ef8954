#include "frontend/script/loader.h"

#include <torch/csrc/jit/frontend/error_report.h>
#include <torch/csrc/jit/serialization/import_source.h>

#include "frontend/script/inspection.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::script {

namespace {

std::string record_of(std::string qualifier) {
  std::ranges::replace(qualifier, '.', '/');
  return "code/" + qualifier + ".py";
}

}  // namespace

Anchor signature_of(const torch::jit::Function& method, const Archive& archive) {
  const c10::QualifiedName owner(method.qualname().prefix());
  const std::string record = record_of(owner.prefix());
  const Bytes code = archive.read(record);
  const size_t at = code.view.find("\n  def " + method.name() + "(",
                                   code.view.find("class " + owner.name() + "("));
  return {record, at, at};
}

LoadedModule load_module(const Archive& archive) {
  namespace jit = torch::jit;
  const auto unit = std::make_shared<jit::CompilationUnit>();
  std::vector<c10::IValue> constants;
  const auto read_code = [&](const std::string& qualifier) -> std::shared_ptr<jit::Source> {
    const std::string record = record_of(qualifier);
    if (!archive.has(record)) return nullptr;
    auto source = std::make_shared<jit::Source>(archive.read_to_parse(record).view, record, 1);
    prepare_for_compiler(source);
    return source;
  };
  const jit::SourceImporter importer(unit, &constants, read_code, archive.version());

  LoadedModule module;
  const auto resolve = [&](const c10::QualifiedName& name) {
    const c10::TypePtr type = importer.loadType(name);
    return c10::StrongTypePtr(unit, type);
  };
  const auto build = [&](const c10::StrongTypePtr& type, const c10::IValue& state) {
    const auto fields = type.type_->expect<c10::ClassType>();
    auto object = c10::ivalue::Object::create(type, fields->numAttributes());
    if (fields->findMethod("__setstate__") != nullptr) {
      module.pending_states.emplace_back(object, state);
      return object;
    }
    const c10::impl::GenericDict saved = state.toGenericDict();
    for (size_t i = 0; i < fields->numAttributes(); ++i)
      object->setSlot(i, saved.at(fields->getAttributeName(i)));
    return object;
  };
  try {
    constants = archive.unpickle("constants", {resolve, build}).toTupleRef().elements().vec();
    module.root = archive.unpickle("data", {resolve, build});
  } catch (const jit::ErrorReport& error) {
    throw InputError(
        format("its code does not compile with this torch ({0}); save it with torch.export "
               "or with the torch that torchvet is built for",
               first_line(error.what())));
  }
  return module;
}

}  // namespace torchvet::script
