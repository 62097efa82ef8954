#include "reports/sources.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

namespace torchvet {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

bool is_below(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

Sources::Sources(const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders) folders_.push_back(resolved(folder));
}

std::string Sources::line(const Frame& frame) {
  if (!frame.text.empty()) return frame.text;
  const auto [entry, is_new] = files_.try_emplace(frame.file);
  std::vector<std::string>& lines = entry->second;
  if (is_new) {
    const fs::path path = resolved(frame.file);
    std::error_code ignored;
    const bool allowed = path.extension() == ".py" && fs::is_regular_file(path, ignored) &&
                         std::ranges::any_of(folders_, [&](const fs::path& folder) {
                           return is_below(path, folder);
                         });
    std::ifstream file(allowed ? path : fs::path());
    for (std::string line; std::getline(file, line);) lines.push_back(line);
  }
  return frame.line >= 1 && frame.line <= lines.size() ? lines[frame.line - 1] : "";
}

fs::path Sources::shown_path(const std::string& file) const {
  fs::path path(file);
  if (folders_.empty() || !path.is_absolute() || !is_below(path.lexically_normal(), folders_[0]))
    return path;
  return path.lexically_normal().lexically_relative(folders_[0]);
}

std::string as_utf8(std::string_view text) {
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace torchvet
