#pragma once

#include <ATen/core/ivalue.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace caffe2::serialize {
class PyTorchStreamReader;
}

namespace torchvet {

/// Bytes of a file, or inflated from it, that stay valid as long as a copy of this lives.
struct Bytes {
  std::string_view view;
  std::shared_ptr<void> owner;
};

/// Maps a file. Nothing is read until it is touched, and no write reaches the file.
Bytes map_file(const std::string& path);

/// Lets the pages of a mapped file that lie within [data, data + size) leave memory.
void release_pages(const Bytes& file, const void* data, size_t size);

/// Refuses a tensor whose sizes and strides reach past the `available` bytes of its record, or
/// repeat them beyond reason.
void check_extent(c10::IntArrayRef sizes, c10::IntArrayRef strides, int64_t offset,
                  size_t item_size, size_t available, const std::string& record);

/// How a pickle's classes become objects.
struct PickleClasses {
  std::function<c10::StrongTypePtr(const c10::QualifiedName&)> resolve;
  std::function<c10::intrusive_ptr<c10::ivalue::Object>(const c10::StrongTypePtr&, c10::IValue)>
      build;
  /// The records are empty, so the caller must not read the tensors' elements.
  bool shapes_only = false;
};

/// A zip file as PyTorch writes them.
class Archive {
 public:
  explicit Archive(Bytes bytes);

  const Bytes& bytes() const { return bytes_; }
  uint64_t version() const;
  bool has(const std::string& record) const;
  std::vector<std::string> records() const;
  /// Not copied, unless the record is compressed.
  Bytes read(const std::string& record) const;
  /// As `read`, for code, JSON or a pickle, which take many times their size once they are parsed.
  Bytes read_to_parse(const std::string& record) const;

  /// Reads `name`.pkl. Its tensors are on the CPU, point into the archive and fit their records.
  c10::IValue unpickle(const std::string& name, const PickleClasses& classes) const;
  /// As above, with `pickle` in the place of that record.
  c10::IValue unpickle(const std::string& name, std::string_view pickle,
                       const PickleClasses& classes) const;

 private:
  Bytes bytes_;
  std::shared_ptr<caffe2::serialize::PyTorchStreamReader> reader_;
};

/// Memory for a tensor's storage, which keeps the bytes alive.
c10::DataPtr data_pointer(const Bytes& bytes);

}  // namespace torchvet
