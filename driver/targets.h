#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace torchvet {

/// `train.py:build` or `package.module:build`, unless there is such a file.
bool names_function(const std::string& target);

/// The file that a target is read from. Empty for a function in a module.
std::string file_of(const std::string& target);

/// The target with its path as seen from the working directory, where it was seen from `folder`.
std::string target_from(const std::filesystem::path& folder, const std::string& target);

/// The target's name as seen from `folder`, which is the same from any working directory. One
/// that has no file keeps its name.
std::string name_within(const std::filesystem::path& folder, const std::string& target);

/// Sorted. `**` stands for any number of folders.
std::vector<std::string> files_matching(const std::string& pattern);

/// The models at any depth below a folder, sorted. Checkpoints and examples are left out, and so
/// are hidden folders and Python environments. A damaged archive is kept, so that it is reported.
/// Throws InputError if there is none.
std::vector<std::string> archives_in(const std::string& folder);

}  // namespace torchvet
