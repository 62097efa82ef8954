#include "driver/targets.h"

#include <glob.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

constexpr size_t kZipEnd = 22;
constexpr size_t kZip64Ends = 76;
constexpr size_t kDirectorySizeInEnd = 12;
constexpr size_t kFirstZipEntry = 256;

bool may_be_model(const fs::path& path) {
  const fs::path extension = path.extension();
  const bool is_named_so = extension == ".pt" || extension == ".pt2";
  const auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                                /*RequiresNullTerminator=*/false);
  if (!file) return is_named_so;
  const llvm::StringRef bytes = (*file)->getBuffer();
  if (bytes.take_front(4) != "PK\3\4") return is_named_so && bytes.take_front(1) != "\x80";

  const llvm::StringRef end = bytes.take_back(kZipEnd);
  if (end.take_front(4) != "PK\5\6")
    return is_named_so || bytes.take_front(kFirstZipEntry).contains("/data/");
  const llvm::StringRef directory = bytes.take_back(
      llvm::support::endian::read32le(end.data() + kDirectorySizeInEnd) + kZip64Ends + kZipEnd);
  return directory.contains("/constants.pkl") || directory.contains("/archive_format") ||
         (is_named_so && !directory.contains("/data.pkl"));
}

bool is_environment(const fs::path& folder) {
  std::error_code unreadable;
  return folder.filename() == "site-packages" || fs::exists(folder / "pyvenv.cfg", unreadable) ||
         fs::exists(folder / "conda-meta", unreadable);
}

}  // namespace

bool names_function(const std::string& target) {
  const llvm::StringRef name = llvm::StringRef(target).rsplit(':').second;
  std::error_code unreadable;
  return !name.empty() && llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }) &&
         !fs::exists(target, unreadable);
}

std::string file_of(const std::string& target) {
  if (!names_function(target)) return target;
  const std::string source = target.substr(0, target.rfind(':'));
  return source.ends_with(".py") ? source : "";
}

std::string target_from(const fs::path& folder, const std::string& target) {
  return file_of(target).empty() ? target : (folder / target).lexically_normal().string();
}

std::string name_within(const fs::path& folder, const std::string& target) {
  std::error_code unreadable;
  if (!fs::exists(file_of(target), unreadable)) return target;
  // Only folders are resolved: an archive that is a link into a cache keeps its own name.
  const fs::path path = fs::absolute(target).lexically_normal();
  const fs::path base = fs::absolute(folder / ".").lexically_normal();
  fs::path inside = path.lexically_relative(base);
  if (*inside.begin() == "..")
    inside = fs::proximate(path.parent_path(), base, unreadable) / path.filename();
  return inside.lexically_normal().string();
}

std::vector<std::string> files_matching(const std::string& pattern) {
  glob_t found{};
  const size_t stars = pattern.find("**");
  const std::string start = stars == std::string::npos ? pattern : pattern.substr(0, stars) + "*";
  glob(start.c_str(), 0, nullptr, &found);
  std::vector<std::string> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (stars == std::string::npos) return matches;

  std::string rest = llvm::StringRef(pattern).drop_front(stars + 2).ltrim('/').str();
  if (rest.empty()) return {pattern.substr(0, stars) + "."};
  if (pattern[stars + 2] != '/') rest = pattern.substr(stars + 1);
  std::vector<std::string> paths;
  for (const std::string& match : matches) {
    std::error_code unreadable;
    if (fs::is_directory(fs::symlink_status(match, unreadable)) && !is_environment(match))
      llvm::append_range(paths, files_matching(match + "/**/" + rest));
  }
  llvm::append_range(paths, files_matching(pattern.substr(0, stars) + rest));
  std::ranges::sort(paths);
  return paths;
}

std::vector<std::string> archives_in(const std::string& folder) {
  std::vector<std::string> found;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code dangling;
    const fs::file_status status = entry->status(dangling);
    if (path.filename().string().starts_with('.') ||
        (fs::is_directory(status) && is_environment(path))) {
      entry.disable_recursion_pending();
    } else if ((fs::is_regular_file(status) || dangling) && may_be_model(path)) {
      found.push_back(path.lexically_normal().string());
    }
  }
  if (error) throw InputError(format("cannot read it ({0}); check the path", error.message()));
  if (found.empty())
    throw InputError("the folder holds no TorchScript or torch.export archive; save one there");
  std::ranges::sort(found);
  return found;
}

}  // namespace torchvet
