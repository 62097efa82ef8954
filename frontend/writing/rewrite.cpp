#include "frontend/writing/rewrite.h"

#include <caffe2/serialize/inline_container.h>

#include "ir/error.h"

namespace torchvet {

void write_with_checks(const std::string& path, const CheckPlan& plan,
                       const std::function<void(std::string_view)>& write) {
  constexpr const char* kMarker = "extra/torchvet_checks";
  constexpr std::string_view kFormatVersion = "1";
  const Archive archive(map_file(path));
  if (archive.has(kMarker))
    throw InputError("it has checks already; instrument the original archive");
  Records changed = archive.has("archive_format") ? check_exported_program(archive, plan)
                                                  : check_script(archive, plan);

  caffe2::serialize::PyTorchStreamWriter writer([&](const void* data, size_t size) {
    write({static_cast<const char*>(data), size});
    return size;
  });
  for (const std::string& record : archive.records()) {
    const Bytes original = archive.read(record);
    const std::string_view content = changed.contains(record) ? changed[record] : original.view;
    if (record != caffe2::serialize::kSerializationIdRecordName)
      writer.writeRecord(record, content.data(), content.size());
  }
  writer.writeRecord(kMarker, kFormatVersion.data(), kFormatVersion.size());
  writer.writeEndOfFile();
}

}  // namespace torchvet
