#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "driver/options.h"

namespace torchvet {

using Strings = std::vector<std::string>;

/// What the options come to.
struct Choices {
  CheckOptions check;
  Strings selected;
  Strings ignored;
  Level failing_level = Level::Warning;
  unsigned timeout = 300;

  std::string format;  ///< Empty leaves it to the output's name.
  std::string output;
  std::string source_root = ".";
  std::string baseline;
  bool update_baseline = false;
  unsigned jobs = 0;  ///< 0 leaves it to the machine.

  std::string report_format() const;
};

/// The kind of report that a file's extension asks for.
std::string format_for(const std::string& path);

/// One option, for the command line, the settings file and Python alike.
struct Option {
  enum Kind : uint8_t {
    Flag,    ///< `true` or `false`.
    Value,   ///< One value.
    Choice,  ///< One of the words of `form`, which are parted by `|`.
    Path,    ///< In a settings file, relative to that.
    List,    ///< Several values.
    Names,   ///< Several values, which may also be parted by commas.
    Table,   ///< Several values of the form `NAME=...`.
  };
  /// Where an option may stand. The first four are commands.
  enum Place : uint8_t {
    Check = 1,
    Run = 2,
    Instrument = 4,
    Inspect = 8,
    File = 16,          ///< At the top of a settings file.
    ModelSection = 32,  ///< In the settings of one model.
  };

  const char* name;
  Kind kind;
  unsigned places;
  const char* form;
  const char* purpose;
  /// Overrides what weaker layers have chosen. Throws InputError.
  void (*apply)(Choices&, const Strings& values);

  bool takes_several() const { return kind >= List; }
};

std::span<const Option> all_options();

/// The options that one source gives, by name, each with at least one value unless it takes
/// several. Values are spelled as on the command line.
using Layer = std::map<std::string, Strings>;

/// Applies a layer over those before it. Throws InputError, whose message names an option with
/// `prefix` before it.
void apply(const Layer& layer, Choices& choices, const char* prefix = "--");

}  // namespace torchvet
