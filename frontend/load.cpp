#include "frontend/load.h"

#include <llvm/ADT/StringRef.h>

#include <filesystem>

#include "bridge/operators.h"
#include "frontend/archive.h"
#include "frontend/damage.h"
#include "frontend/export/program.h"
#include "frontend/script/module.h"
#include "ir/error.h"
#include "ir/text.h"
#include "ir/verifier.h"

namespace torchvet {
namespace {

constexpr size_t kZipEndSize = 22;

[[noreturn]] void refuse(const std::string& kind) {
  throw InputError(kind +
                   "; in Python, save the model with "
                   "torch.export.save(torch.export.export(model, example), \"model.pt2\")");
}

[[noreturn]] void refuse_other_format(llvm::StringRef bytes) {
  // safetensors starts with the length of its JSON header, a pickle with its protocol, and ONNX
  // with the protobuf field of its version.
  if (bytes.substr(8, 2) == "{\"")
    refuse("it is a safetensors file, which has weights but no graph");
  if (bytes.front() == '\x80')
    refuse("it is a Python pickle or an old checkpoint, which has no graph");
  if (bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 0 && bytes[1] < 32) {
    refuse("it is an ONNX model, which no longer says what trains");
  }
  if (bytes.take_front(23) == "version https://git-lfs") {
    throw InputError("it is a Git LFS pointer; fetch the file with `git lfs pull`");
  }
  refuse("it is no TorchScript or torch.export archive");
}

Archive open(const Bytes& bytes) {
  if (!bytes.view.starts_with(std::string_view("PK").substr(0, bytes.view.size())))
    refuse_other_format(bytes.view);
  try {
    return Archive(bytes);
  } catch (const c10::Error& error) {
    const std::string reason = reason_of(error);
    if (bytes.view.contains("serialized_exported_program.json")) {
      throw InputError(
          "it was exported by a torch older than 2.8; export it again with a newer one");
    }
    // A cut-off .pt2 shows the directory of a zip file that is nested in it.
    if (reason.contains("central directory") ||
        llvm::StringRef(bytes.view).take_back(kZipEndSize).take_front(4) != "PK\5\6") {
      throw InputError(
          "the file is cut off or damaged: its zip directory is missing; copy or save it again");
    }
    if (reason.contains("maximum supported version")) {
      throw InputError("it was saved by a newer torch; build torchvet against that one");
    }
    refuse("it is a zip file, but not one that PyTorch wrote");
  }
}

Model read(const Archive& archive, const InputOptions& inputs) {
  if (archive.has("archive_format")) return read_exported_program(archive, inputs);
  if (archive.has("constants.pkl")) return read_script_module(archive, inputs);
  if (!archive.has("data.pkl")) refuse("it is no TorchScript or torch.export archive");
  if (archive.read_to_parse("data.pkl").view.contains("_forward_hooks")) {
    refuse("it is a pickled module, whose graph is only in its Python class");
  }
  refuse("it is a state_dict or other saved tensors, which have no graph");
}

}  // namespace

Model load_model(const std::string& path, const InputOptions& inputs) {
  const Bytes file = map_file(path);
  Model model = read_model(file, inputs);
  model.graph.name = std::filesystem::path(path).stem();
  model.release = [file](const void* data, size_t size) { release_pages(file, data, size); };
  return model;
}

Model read_model(const Bytes& file, const InputOptions& inputs) {
  try {
    Model model = read(open(file), inputs);
    assume_input_ranges(model, inputs);
    verify(model.graph);
    return model;
  } catch (const InputError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;  // The file is not to blame.
  } catch (const std::exception& error) {
    throw InputError(
        format("the archive cannot be read ({0}); save it again with this version of torch",
               damage_behind(error)));
  }
}

}  // namespace torchvet
