#include "frontend/archive.h"

#include <ATen/ops/_validate_sparse_compressed_tensor_args.h>
#include <ATen/ops/_validate_sparse_coo_tensor_args.h>
#include <caffe2/serialize/inline_container.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Process.h>
#include <sys/mman.h>
#include <torch/csrc/jit/serialization/unpickler.h>

#include <algorithm>
#include <unordered_set>

#include "bridge/values.h"
#include "frontend/pickle_limits.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr size_t kMethodInHeader = 8;
/// Deflate cannot shrink anything by more.
constexpr size_t kBestCompression = 1100;
constexpr size_t kLargestParsed = 256 << 20;
constexpr int64_t kLargestExpansion = 1 << 30;

class BytesAdapter final : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit BytesAdapter(std::string_view bytes) : bytes_(bytes) {}
  size_t size() const override { return bytes_.size(); }
  size_t read(uint64_t position, void* buffer, size_t count, const char* /*what*/) const override {
    return position > bytes_.size() ? 0 : bytes_.copy(static_cast<char*>(buffer), count, position);
  }

 private:
  std::string_view bytes_;
};

/// Visits each tensor in nested containers and objects, which may hold each other.
void for_each_tensor(const c10::IValue& root, const std::function<void(const at::Tensor&)>& visit) {
  std::unordered_set<const void*> seen;
  for (std::vector<c10::IValue> pending{root}; !pending.empty();) {
    const c10::IValue value = std::move(pending.back());
    pending.pop_back();
    if (value.isTensor()) {
      visit(value.toTensor());
    } else if (value.isPtrType() && seen.insert(value.internalToPointer()).second) {
      llvm::append_range(pending, elements_of(value));
    }
  }
}

/// Kernels follow a sparse tensor's indices without looking at them.
void check_sparse(const at::Tensor& tensor, const std::function<void(const at::Tensor&)>& check) {
  if (tensor.is_sparse()) {
    for (const at::Tensor& part : {tensor._indices(), tensor._values()}) check(part);
    at::_validate_sparse_coo_tensor_args(tensor._indices(), tensor._values(), tensor.sizes());
    return;
  }
  const at::Tensor rows = tensor.crow_indices();
  for (const at::Tensor& part : {rows, tensor.col_indices(), tensor.values()}) check(part);
  at::_validate_sparse_compressed_tensor_args(rows, tensor.col_indices(), tensor.values(),
                                              tensor.sizes(), tensor.layout());
}

}  // namespace

Bytes map_file(const std::string& path) {
  namespace fs = llvm::sys::fs;
  const auto require = [](std::error_code error) {
    if (error) throw InputError(format("cannot read it ({0}); check the path", error.message()));
  };
  fs::file_status status;
  require(fs::status(path, status));
  if (!fs::is_regular_file(status))
    throw InputError("it is not a regular file; give the path of a saved file");
  if (status.getSize() == 0) throw InputError("the file is empty; save it again");
  int descriptor = -1;
  require(fs::openFileForRead(path, descriptor));
  std::error_code error;
  auto region = std::make_shared<fs::mapped_file_region>(descriptor, fs::mapped_file_region::priv,
                                                         status.getSize(), 0, error);
  std::ignore = fs::closeFile(descriptor);
  require(error);
  return {{region->const_data(), region->size()}, region};
}

void release_pages(const Bytes& file, const void* data, size_t size) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(file.view.data());
  if (offset >= file.view.size()) return;
  const size_t first = offset - offset % llvm::sys::Process::getPageSizeEstimate();
  // The mapping is private and writable, though it is handed around as constant.
  madvise(const_cast<char*>(file.view.data()) + first,
          std::min(offset + size, file.view.size()) - first, MADV_DONTNEED);
}

void check_extent(c10::IntArrayRef sizes, c10::IntArrayRef strides, int64_t offset,
                  size_t item_size, size_t available, const std::string& record) {
  if (std::ranges::contains(sizes, 0)) return;
  bool valid = offset >= 0 && sizes.size() == strides.size();
  auto elements = static_cast<long double>(offset) + 1;
  int64_t count = 1;
  for (size_t i = 0; valid && i < sizes.size(); ++i) {
    valid = sizes[i] > 0 && strides[i] >= 0;
    elements += static_cast<long double>(sizes[i] - 1) * strides[i];
    count = multiply_sizes(count, sizes[i]);
  }
  if (!valid || elements * item_size > available) {
    throw InputError(
        format("the tensor record {0} is shorter than its shape {1} needs ({2} bytes are "
               "there); the file is damaged, so save it again",
               record, c10::str(sizes), available));
  }
  if (count > kLargestExpansion && count > elements) {
    throw InputError(
        format("the tensor record {0} is expanded to {1}, which is more than {2} elements; save it "
               "as it was before expand()",
               record, c10::str(sizes), kLargestExpansion));
  }
}

c10::DataPtr data_pointer(const Bytes& bytes) {
  return {const_cast<char*>(bytes.view.data()), new Bytes(bytes),
          [](void* context) { delete static_cast<Bytes*>(context); }, c10::kCPU};
}

Archive::Archive(Bytes bytes)
    : bytes_(std::move(bytes)),
      reader_(std::make_shared<caffe2::serialize::PyTorchStreamReader>(
          std::make_shared<BytesAdapter>(bytes_.view))) {}

uint64_t Archive::version() const { return reader_->version(); }
bool Archive::has(const std::string& record) const { return reader_->hasRecord(record); }
std::vector<std::string> Archive::records() const { return reader_->getAllRecords(); }

Bytes Archive::read(const std::string& record) const {
  if (!has(record))
    throw InputError(format("the record {0} is missing; save the file again", record));
  const size_t header = reader_->getRecordHeaderOffset(record);
  const size_t offset = reader_->getRecordOffset(record);
  const size_t size = reader_->getRecordSize(record);
  const std::string_view all = bytes_.view;
  const bool inside = header + kMethodInHeader + 2 <= offset && offset <= all.size();
  const bool stored =
      inside && llvm::support::endian::read16le(all.data() + header + kMethodInHeader) == 0;
  if (!inside || size / (stored ? 1 : kBestCompression) > all.size() - offset) {
    throw InputError(format("the record {0} is cut off; copy or save the file again", record));
  }
  // Kernels need tensors aligned, which another zip tool does not see to.
  if (stored && reinterpret_cast<uintptr_t>(all.data() + offset) % 16 == 0) {
    return {all.substr(offset, size), bytes_.owner};
  }
  auto copy = std::make_shared<at::DataPtr>(std::get<0>(reader_->getRecord(record)));
  return {{static_cast<const char*>(copy->get()), size}, copy};
}

Bytes Archive::read_to_parse(const std::string& record) const {
  if (has(record) && reader_->getRecordSize(record) > kLargestParsed) {
    throw InputError(format("the record {0} is larger than {1} MB; check a part of the model",
                            record, kLargestParsed >> 20));
  }
  return read(record);
}

c10::IValue Archive::unpickle(const std::string& name, const PickleClasses& classes) const {
  return unpickle(name, read_to_parse(name + ".pkl").view, classes);
}

c10::IValue Archive::unpickle(const std::string& name, std::string_view pickle,
                              const PickleClasses& classes) const {
  check_pickle(pickle, Repeats::Visits);
  std::map<const void*, std::pair<std::string, size_t>> records;
  const auto check_dense = [&](const at::Tensor& tensor) {
    auto [record, size] = records[tensor.storage().data()];
    // One that `build` has made owns its memory.
    if (tensor.is_cpu() && tensor.storage().resizable()) size = tensor.storage().nbytes();
    check_extent(tensor.sizes(), tensor.strides(), tensor.storage_offset(), tensor.itemsize(), size,
                 record);
  };
  const auto check = [&](const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    if (tensor.layout() == at::kStrided) return check_dense(tensor);
    check_sparse(tensor, check_dense);
  };
  // A state that is handed to `build` may never become part of the result.
  std::vector<c10::IValue> states;
  torch::jit::Unpickler unpickler(
      [&](char* buffer, size_t count) {
        count = pickle.copy(buffer, count);
        pickle.remove_prefix(count);
        return count;
      },
      classes.resolve,
      [&](const c10::StrongTypePtr& type, c10::IValue state) {
        return classes.build(type, states.emplace_back(std::move(state)));
      },
      [&](const std::string& key) {
        const Bytes record = read(name + "/" + key);
        records[record.view.data()] = {name + "/" + key, record.view.size()};
        return data_pointer(record);
      },
      c10::Device(c10::kCPU));
  unpickler.set_version(version());
  states.push_back(unpickler.parse_ivalue());
  if (!classes.shapes_only) for_each_tensor(c10::ivalue::Tuple::create(states), check);
  return states.back();
}

}  // namespace torchvet
