#include "reports/baseline.h"

#include <llvm/ADT/STLExtras.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>

#include "ir/error.h"
#include "ir/text.h"
#include "reports/fingerprint.h"

namespace torchvet {
namespace {

using Json = nlohmann::ordered_json;
using Entry = Baseline::Entry;

constexpr int kVersion = 1;
constexpr const char* kFormat = "torchvet-baseline";

Json json_of(const Entry& entry) {
  Json json{{"fingerprint", entry.fingerprint}, {"rule", entry.rule}, {"level", entry.level}};
  if (!entry.file.empty()) json["file"] = entry.file;
  json["message"] = entry.message;
  if (!entry.tensors.empty()) json["tensors"] = entry.tensors;
  return json;
}

Entry entry_from(const Json& json) {
  return {.file = json.value("file", ""),
          .rule = json.at("rule"),
          .fingerprint = json.at("fingerprint"),
          .level = json.value("level", ""),
          .message = json.value("message", ""),
          .tensors = json.value("tensors", std::vector<std::string>())};
}

/// What was accepted as a note is news once a rerun or the analysis shows that it does harm.
bool is_as_grave(const Entry& known, const Finding& finding) {
  return known.level != name_of(Level::Note) || finding.level == Level::Note ||
         finding.verdict == Verdict::Possible;
}

/// Mending some of a finding's tensors changes its fingerprint, and must not make the rest new.
bool has_all_tensors(const Entry& known, const Entry& found) {
  return known.rule == found.rule && !found.tensors.empty() &&
         found.tensors.size() < known.tensors.size() &&
         llvm::all_of(
             found.tensors,
             [&](const std::string& name) { return std::ranges::contains(known.tensors, name); });
}

/// For a model that is not listed. The fingerprint holds no folder, and without a line it holds the
/// model's name.
bool is_same_elsewhere(const Entry& known, const Entry& found) {
  const bool has_same_tensors =
      known.rule == found.rule && !found.tensors.empty() && known.tensors == found.tensors;
  return known.file == found.file &&
         (known.fingerprint == found.fingerprint || (found.file.empty() && has_same_tensors));
}

}  // namespace

Baseline::Baseline(std::string_view stored) {
  if (llvm::StringRef(stored).trim().empty()) return;
  try {
    const Json json = Json::parse(stored);
    if (!json.is_object() || json.value("format", "") != kFormat)
      throw InputError("it is no torchvet baseline; name another file");
    if (json.at("version") != kVersion) {
      throw InputError(format("it is a baseline of version {0}; upgrade torchvet to read it",
                              json.at("version").dump()));
    }
    for (const auto& [model, entries] : json.at("models").items())
      std::ranges::transform(entries, std::back_inserter(models_[model]), entry_from);
  } catch (const Json::exception& error) {
    if (stored.contains("\n<<<<<<<"))
      throw InputError("it has a merge conflict; take either side, and update the baseline");
    throw InputError(format("it cannot be read as a baseline ({0}); restore it, or write it anew",
                            llvm::StringRef(error.what()).split("] ").second));
  }
}

std::string Baseline::text() const {
  Json models = Json::object();
  for (const auto& [model, entries] : models_) {
    Json& list = models[model] = Json::array();
    std::ranges::transform(entries, std::back_inserter(list), json_of);
  }
  const Json json{{"format", kFormat}, {"version", kVersion}, {"models", models}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::vector<Entry> Baseline::entries_of(const Report& report, Sources& sources) {
  const std::vector<std::string> prints = fingerprints(report, sources);
  std::vector<Entry> entries;
  for (const auto& [finding, fingerprint] : std::views::zip(report.findings, prints)) {
    const Frame* frame = finding.location.user_frame();
    const std::filesystem::path file = frame == nullptr ? "" : sources.repository_path(*frame);
    // A path outside the project differs from one machine to the next.
    entries.push_back({file.is_absolute() ? file.filename() : file, std::string(finding.rule->name),
                       fingerprint, std::string(name_of(finding.level)), finding.message,
                       finding.tensors});
  }
  return entries;
}

void Baseline::record(const std::string& model, std::vector<Entry> entries,
                      std::span<const RuleInfo* const> checked) {
  std::vector<Entry>& known = models_[as_utf8(model)];
  llvm::copy_if(known, std::back_inserter(entries), [&](const Entry& entry) {
    return llvm::none_of(checked, [&](const RuleInfo* rule) { return rule->name == entry.rule; });
  });
  std::ranges::sort(entries);
  known = std::move(entries);
}

void Baseline::remove_known(const std::string& model, Report& report, Sources& sources) const {
  const std::string name = as_utf8(model);
  const bool is_listed = models_.contains(name);
  std::vector<Entry> known;
  for (const auto& [other, entries] : models_) {
    if (!is_listed || other == name) llvm::append_range(known, entries);
  }
  const std::vector<Entry> found = entries_of(report, sources);
  std::vector<Finding> news;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto excuses = [&](const Entry& entry) {
      const bool is_same =
          is_listed ? entry.fingerprint == found[i].fingerprint || has_all_tensors(entry, found[i])
                    : is_same_elsewhere(entry, found[i]);
      return is_same && is_as_grave(entry, report.findings[i]);
    };
    if (llvm::none_of(known, excuses)) news.push_back(std::move(report.findings[i]));
  }
  report.in_baseline = report.findings.size() - news.size();
  report.findings = std::move(news);
}

}  // namespace torchvet
