#include "frontend/export/weights.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>

#include "bridge/values.h"
#include "frontend/export/schema.h"
#include "frontend/plain_data.h"

namespace torchvet::pt2 {
namespace {

using Tensors = std::map<std::string, at::Tensor>;

std::vector<int64_t> integers_of(const Json& list) {
  std::vector<int64_t> integers;
  for (const Json& element : list) integers.push_back(integer_of(element.at("as_int")));
  return integers;
}

/// From torch 2.10 on, each storage is a record and a config says how tensors view it.
void read_records(const Archive& archive, const std::string& folder, const Json& config,
                  Tensors& tensors) {
  std::map<std::string, Bytes> records;
  for (const auto& [name, entry] : config.items()) {
    // A pickled entry is a tensor subclass or a custom object, whose class only Python has.
    if (entry.at("use_pickle")) continue;
    const Json& meta = entry.at("tensor_meta");
    if (meta.at("device").at("type") == "meta") continue;
    const std::string path = folder + entry.at("path_name").get<std::string>();
    const auto [known, is_new] = records.try_emplace(path);
    if (is_new) known->second = archive.read(path);
    const Bytes& record = known->second;
    const std::vector<int64_t> sizes = integers_of(meta.at("sizes"));
    // Strict export makes an empty constant of `.data`.
    const bool has_elements = !std::ranges::contains(sizes, 0);
    if (record.view.empty() && has_elements && !entry.at("is_param")) continue;

    const std::vector<int64_t> strides = integers_of(meta.at("strides"));
    const int64_t offset = integer_of(meta.at("storage_offset").at("as_int"));
    const c10::ScalarType dtype = to_torch(dtype_of(meta.at("dtype")));
    const size_t item_size = c10::elementSize(dtype);
    check_extent(sizes, strides, offset, item_size, record.view.size(), path);
    // The bytes are writable, though they are handed around as constant.
    char* start = const_cast<char*>(record.view.data()) + offset * item_size;
    tensors[name] =
        at::from_blob(start, sizes, strides, [record](void*) {}, at::dtype(dtype), at::kCPU);
  }
}

/// Torch 2.8 nests one `torch.save` of them all.
void read_pickled(const Bytes& saved, Tensors& tensors) {
  const Archive nested(saved);
  if (nested.read_to_parse("data.pkl").view.contains("_rebuild_meta_tensor")) return;
  for (const auto& entry : read_plain_data(nested, "data").toGenericDict()) {
    if (entry.value().isTensor())
      tensors[entry.key().toStringRef()] = entry.value().toTensor().detach();
  }
}

}  // namespace

Tensors read_tensors(const Archive& archive, const std::string& model) {
  Tensors tensors;
  for (const std::string kind : {"weights", "constants"}) {
    const std::string folder = "data/" + kind + "/";
    const std::string config = folder + model + "_" + kind + "_config.json";
    if (archive.has(config)) {
      read_records(archive, folder, parse(archive.read_to_parse(config).view).at("config"),
                   tensors);
    } else {
      read_pickled(archive.read(folder + model + ".pt"), tensors);
    }
  }
  return tensors;
}

}  // namespace torchvet::pt2
