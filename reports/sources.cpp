#include "reports/sources.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

namespace torchvet {
namespace {

namespace fs = std::filesystem;

/// No file system takes a longer one.
constexpr size_t kLongestPath = 4096;

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

bool is_below(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path relative_if_below(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && is_below(path, folder) ? path.lexically_relative(folder) : path;
}

bool is_python_file(const fs::path& path) {
  std::error_code ignored;
  return path.extension() == ".py" && fs::is_regular_file(path, ignored);
}

fs::path repository_around(const fs::path& folder) {
  std::error_code ignored;
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (fs::exists(above / ".git", ignored)) return above;
  }
  return folder;
}

std::vector<std::string> read_lines(const fs::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    llvm::StringRef text = llvm::StringRef(line).rtrim('\r');
    if (lines.empty()) text.consume_front("\xef\xbb\xbf");
    lines.push_back(text.str());
  }
  return lines;
}

std::string numbered(const std::vector<std::string>& lines, unsigned number) {
  return number >= 1 && number <= lines.size() ? lines[number - 1] : "";
}

size_t indent_of(llvm::StringRef line) { return line.size() - line.ltrim().size(); }

/// Formatting aside, or with a comment added since.
bool has_code(llvm::StringRef line, llvm::StringRef code) {
  return line.trim().take_front(code.trim().size()) == code.trim();
}

bool is_package_folder(llvm::StringRef name) {
  return name == "site-packages" || name == "dist-packages";
}

llvm::SmallVector<llvm::StringRef> parts_of(llvm::StringRef path) {
  llvm::SmallVector<llvm::StringRef> parts;
  llvm::SplitString(path, parts, "/\\");
  return parts;
}

}  // namespace

Sources::Sources(const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders) folders_.push_back(resolved(folder));
  if (!folders_.empty()) repository_ = repository_around(folders_[0]);
}

bool Sources::may_show(const fs::path& path) const {
  return is_python_file(path) &&
         llvm::any_of(folders_, [&](const fs::path& folder) { return is_below(path, folder); });
}

fs::path Sources::locate(const Frame& frame) const {
  if (folders_.empty() || frame.file.size() > kLongestPath || std::ranges::contains(frame.file, 0))
    return {};
  fs::path original = resolved(frame.file);
  const bool is_here = is_python_file(original);
  const fs::path& root = folders_[0];
  const auto parts = parts_of(frame.file);
  // An installed file keeps its package's folders, so that no library passes for the user's code.
  const size_t package = parts.rend() - llvm::find_if(llvm::reverse(parts), is_package_folder);
  if (is_here && is_below(original, root) && package == 0) return original;

  const std::string code =
      frame.text.empty() && is_here ? numbered(read_lines(original), frame.line) : frame.text;
  for (size_t first = package; first < (package > 0 ? package + 1 : parts.size()); ++first) {
    const std::string end = llvm::join(llvm::drop_begin(parts, first), "/");
    for (const fs::path& folder : {root, root / "src"}) {
      fs::path candidate = resolved(folder / end);
      if (!is_python_file(candidate) || !is_below(candidate, root)) continue;
      const bool shares_folder = !is_here && first + 1 < parts.size();
      const auto is_that_line = [&](const std::string& line) { return has_code(line, code); };
      if (shares_folder || llvm::any_of(read_lines(candidate), is_that_line)) return candidate;
    }
  }
  if (!is_here) return {};
  return original;
}

const Sources::File& Sources::file_of(const Frame& frame) {
  const auto [entry, is_new] = files_.try_emplace(frame.file);
  File& file = entry->second;
  if (is_new) {
    file.path = locate(frame);
    if (may_show(file.path)) file.lines = read_lines(file.path);
  }
  return file;
}

const std::vector<std::string>& Sources::lines(const Frame& frame) { return file_of(frame).lines; }

std::string Sources::line(const Frame& frame) {
  return frame.text.empty() ? numbered(lines(frame), frame.line) : frame.text;
}

Excerpt Sources::excerpt(const Frame& frame) {
  // An archive may keep the line without its indentation.
  const std::string kept = line(frame);
  const std::string here = numbered(lines(frame), frame.line);
  Excerpt excerpt{.is_in_file = !here.empty() && has_code(here, kept)};
  excerpt.line = excerpt.is_in_file ? here : kept;
  const size_t indent = indent_of(excerpt.line);
  const size_t length = llvm::StringRef(kept).trim().size();
  const auto offset_of = [&](size_t column) {
    return indent + std::min(std::max(column, indent_of(kept) + 1) - indent_of(kept) - 1, length);
  };
  excerpt.begin = offset_of(frame.column);
  excerpt.end = frame.end_column > frame.column ? offset_of(frame.end_column) : indent + length;
  return excerpt;
}

fs::path Sources::shown_path(const Frame& frame) {
  const fs::path& found = file_of(frame).path;
  return relative_if_below(found.empty() ? fs::path(frame.file).lexically_normal() : found,
                           folders_.empty() ? fs::path() : folders_[0]);
}

fs::path Sources::repository_path(const Frame& frame) {
  const fs::path& found = file_of(frame).path;
  return relative_if_below(found.empty() ? fs::path(frame.file).lexically_normal() : found,
                           repository_);
}

fs::path Sources::repository_path(const fs::path& local) const {
  return folders_.empty() ? local : relative_if_below(resolved(local), repository_);
}

bool Sources::is_installed(const Frame& frame) {
  const fs::path& found = file_of(frame).path;
  const std::string path = found.empty() ? frame.file : found.string();
  return llvm::any_of(parts_of(path), is_package_folder);
}

const Frame* Sources::reviewed_frame(const Location& location) {
  return location.frame_outside([&](const Frame& frame) { return is_installed(frame); });
}

std::string as_utf8(std::string_view text) {
  if (llvm::isASCII(text)) return std::string(text);
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace torchvet
