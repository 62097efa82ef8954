#pragma once

#include <optional>
#include <string>

#include "driver/option_table.h"

namespace torchvet {

/// The command line, as it was typed.
struct Arguments {
  std::string command;
  Strings targets;
  Layer options;
  /// The settings file: empty for none, and nothing to look for one.
  std::optional<std::string> config;

  Strings batches;          ///< Of `run`.
  std::string destination;  ///< Of `instrument`.
  bool check_all = false;   ///< Of `instrument`.
  bool show_ir = false;     ///< Of `inspect`.
};

/// Nothing if they only ask for help, the version or a rule's page, which is then printed. Throws
/// InputError.
std::optional<Arguments> parse_arguments(Strings words);

}  // namespace torchvet
