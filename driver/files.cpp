#include "driver/files.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {

std::string read_file(const std::string& path) {
  if (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path))
    throw InputError(format("{0} is not a regular file; give the path of a saved one", path));
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    throw InputError(
        format("cannot read {0} ({1}); check the path", path, file.getError().message()));
  return (*file)->getBuffer().str();
}

void write_file(const std::string& path, std::string_view content) {
  write_file(path, [&](const Sink& write) { write(content); });
}

void write_file(const std::string& path, const std::function<void(const Sink&)>& produce) {
  namespace fs = llvm::sys::fs;
  const auto require = [&](std::error_code error) {
    if (error)
      throw InputError(
          format("cannot write {0} ({1}); choose another place", path, error.message()));
  };
  const llvm::StringRef folder = llvm::sys::path::parent_path(path);
  if (!folder.empty()) require(fs::create_directories(folder));

  // A pipe or a device such as /dev/stdout has to be written to, not replaced.
  const bool replaces = !fs::exists(path) || fs::is_regular_file(path);
  llvm::SmallString<128> target(path);
  if (replaces && fs::exists(path)) require(fs::real_path(path, target));
  llvm::SmallString<128> written(target);
  int descriptor = -1;
  require(replaces ? fs::createUniqueFile(target + ".%%%%%%.tmp", descriptor, written)
                   : fs::openFileForWrite(path, descriptor));
  llvm::FileRemover leftover(written, replaces);
  llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/true);
  const auto forget_error = llvm::make_scope_exit([&] { out.clear_error(); });
  produce([&](std::string_view piece) { out << piece; });
  out.close();
  require(out.error());
  if (replaces) require(fs::rename(written, target));
}

}  // namespace torchvet
