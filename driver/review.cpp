#include "driver/review.h"

#include <fcntl.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "driver/files.h"
#include "driver/targets.h"
#include "ir/error.h"
#include "ir/text.h"
#include "reports/suppression.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> source_folders(const Choices& common, const Strings& targets) {
  std::vector<fs::path> folders{common.source_root.empty() ? "." : common.source_root};
  if (std::error_code absent; !fs::is_directory(folders[0], absent))
    throw InputError(format("the source root {0} is no folder", common.source_root));
  for (const std::string& target : targets) {
    if (target.empty()) continue;
    const fs::path folder = fs::absolute(target).parent_path();
    if (!std::ranges::contains(folders, folder)) folders.push_back(folder);
  }
  return folders;
}

bool ignores(const IgnoreComment& comment, const RuleInfo& rule) {
  const auto names_it = [&](const std::string& pattern) { return names_rule(pattern, rule); };
  return comment.problem.empty() &&
         (comment.rules.empty() || llvm::any_of(comment.rules, names_it));
}

Strings problems_of(const IgnoreComment& comment) {
  if (!comment.problem.empty()) return {comment.problem};
  Strings problems;
  for (const std::string& pattern : comment.rules) {
    try {
      choose_rules({pattern}, {});
    } catch (const InputError& error) {
      problems.emplace_back(error.what());
    }
  }
  return problems;
}

/// Paths and fingerprints are not the repository's without it.
void notice_missing_source(Report& report, Sources& sources) {
  for (const Finding& finding : report.findings) {
    const Frame* frame = sources.reviewed_frame(finding.location);
    if (frame == nullptr || !frame->file.ends_with(".py") || sources.is_found(*frame) ||
        sources.is_installed(*frame))
      continue;
    report.notices.push_back(
        format("the source {0} was not found; name its project with --source-root", frame->file));
    return;
  }
}

}  // namespace

Review::Review(const Choices& common, const Strings& targets)
    : path_(common.baseline),
      updates_(common.update_baseline),
      sources_(source_folders(common, targets)),
      baseline_(read_baseline()) {}

Baseline Review::read_baseline() const {
  if (std::error_code absent; path_.empty() || !fs::exists(path_, absent)) {
    if (path_.empty() || updates_) return {};
    throw InputError(format("there is no baseline {0}; write it with --update-baseline", path_));
  }
  const std::string text = read_file(path_);
  try {
    return Baseline(text);
  } catch (const InputError& error) {
    throw InputError(path_ + ": " + error.what());
  }
}

void Review::sift(Report& report, const Choices& choices, bool is_live) {
  obey_comments(report, is_live);
  if (!path_.empty() || choices.report_format() == "sarif") notice_missing_source(report, sources_);
  if (path_.empty()) return;
  const std::string model = name_within(fs::path(path_).parent_path(), report.target);
  if (updates_) {
    changes_.emplace_back([model, entries = Baseline::entries_of(report, sources_),
                           checked = describe_tool(choices.check).rules](Baseline& baseline) {
      baseline.record(model, entries, checked);
    });
    changes_.back()(baseline_);
  }
  baseline_.remove_known(model, report, sources_);
}

void Review::obey_comments(Report& report, bool is_live) {
  // Python has already run a live model's files, wherever they are.
  Sources anywhere({"/"});
  Strings rule_names;
  for (const Rule* rule : all_rules()) rule_names.emplace_back(rule->info.name);
  IgnoreComments comments(is_live ? anywhere : sources_, rule_names);
  report.ignored_by_comment = std::erase_if(report.findings, [&](const Finding& finding) {
    return llvm::any_of(comments.at(finding.location), [&](const IgnoreComment& comment) {
      return ignores(comment, *finding.rule);
    });
  });
  for (const auto& [file, in_file] : comments.by_file()) {
    for (const IgnoreComment& comment : in_file) {
      for (const std::string& problem : problems_of(comment)) {
        const std::string notice =
            format("in the comment at {0}:{1}, {2}",
                   sources_.shown_path(Frame{.file = file}).string(), comment.line, problem);
        if (!std::ranges::contains(report.notices, notice)) report.notices.push_back(notice);
      }
    }
  }
}

void Review::save() const {
  if (!updates_) return;
  // Tests that run side by side may each update their own model.
  const fs::path folder = fs::absolute(path_).parent_path();
  std::error_code left_to_write_file;
  fs::create_directories(folder, left_to_write_file);
  const int lock = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  const auto unlock = llvm::make_scope_exit([&] { close(lock); });
  flock(lock, LOCK_EX);
  Baseline latest = read_baseline();
  for (const auto& change : changes_) change(latest);
  write_file(path_, latest.text());
}

}  // namespace torchvet
