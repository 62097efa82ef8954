#include "driver/files.h"

#include <llvm/Support/Error.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {

void write_file(const std::string& path, std::string_view content) {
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
  llvm::raw_fd_ostream out(descriptor, /*shouldClose=*/true);
  out << content;
  out.close();
  std::error_code error = out.error();
  out.clear_error();
  if (replaces && !error) error = fs::rename(written, target);
  if (replaces && error) std::ignore = fs::remove(written);
  require(error);
}

}  // namespace torchvet
