#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/options.h"

namespace torchvet {

/// The command line, as it was typed.
struct Arguments {
  std::string command;
  std::vector<std::string> targets;
  std::vector<std::string> batches;
  std::string format = "text";
  std::string output;
  Level failing_level = Level::Warning;
  std::string source_root = ".";
  std::string rule;
  unsigned timeout = 300;
  bool show_ir = false;
  bool check_all = false;
  CheckOptions options;
};

/// Nothing if they only ask for help or the version, which is then printed. Throws InputError.
std::optional<Arguments> parse_arguments(std::vector<std::string> words,
                                         const std::string& version);

}  // namespace torchvet
