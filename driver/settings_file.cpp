#include "driver/settings_file.h"

#include <fnmatch.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <toml++/toml.h>

#include <algorithm>

#include "driver/files.h"
#include "driver/spelling.h"
#include "driver/targets.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kVersion = 1;

using Entry = std::pair<std::string, const toml::node*>;

/// toml++ keeps a table sorted by key.
std::vector<Entry> in_file_order(const toml::table& table) {
  std::vector<Entry> entries;
  for (const auto& [key, node] : table) entries.emplace_back(key.str(), &node);
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::pair(entry.second->source().begin.line, entry.second->source().begin.column);
  });
  return entries;
}

class Reader {
 public:
  explicit Reader(const fs::path& path) { file_.path = path; }

  /// Nothing for a pyproject.toml without a word for torchvet.
  std::optional<SettingsFile> read() && {
    const std::string text = read_file(file_.path.string());
    const bool is_shared = file_.path.filename() == "pyproject.toml";
    toml::table document;
    try {
      document = toml::parse(text);
    } catch (const toml::parse_error& error) {
      if (is_shared && !llvm::StringRef(text).contains("tool.torchvet")) return std::nullopt;
      throw InputError(format("{0}:{1}: it is not valid TOML in UTF-8 ({2})", file_.path.string(),
                              error.source().begin.line, error.description()));
    }
    const toml::node* own = own_table(document);
    if (own == nullptr && is_shared) return std::nullopt;
    for (const Entry& entry : in_file_order(document)) {
      if (!is_shared && own != nullptr && is_setting(entry))
        refuse(*entry.second,
               format("`{0}` stands outside [tool.torchvet]; move it there", entry.first));
    }
    read_top(own == nullptr ? document : table_of("tool.torchvet", *own));
    return std::move(file_);
  }

 private:
  [[noreturn]] void refuse(const toml::node& at, const std::string& why) const {
    throw InputError(format("{0}:{1}: {2}", file_.path.string(), at.source().begin.line, why));
  }

  const toml::table& table_of(const std::string& key, const toml::node& node) const {
    if (!node.is_table()) refuse(node, format("`{0}` must be a table, such as [{0}]", key));
    return *node.as_table();
  }

  const toml::node* own_table(const toml::table& document) const {
    const toml::table* tools = document["tool"].as_table();
    if (tools == nullptr) return nullptr;
    if (tools->contains("torchvet")) return tools->get("torchvet");
    for (const auto& [name, node] : *tools) {
      const std::string typed = llvm::StringRef(name.str()).lower();
      const bool is_near = llvm::StringRef(typed).edit_distance("torchvet") <= 1 ||
                           std::ranges::is_permutation(typed, std::string_view("torchvet"));
      if (is_near && node.is_table() && llvm::any_of(in_file_order(*node.as_table()), is_setting)) {
        refuse(node, format("[tool.{0}] is not read; did you mean [tool.torchvet]?", name.str()));
      }
    }
    return nullptr;
  }

  void read_top(const toml::table& table) {
    if (const toml::node* version = table.get("version");
        version != nullptr && version->value<int64_t>() != kVersion) {
      refuse(*version, format("this torchvet reads settings of version {0}; upgrade it", kVersion));
    }
    for (const auto& [key, node] : in_file_order(table)) {
      if (key == "targets") {
        for (const std::string& target : values_of(key, *node))
          file_.targets.push_back(target_from(file_.folder(), from_home(target)));
      } else if (key == "exclude") {
        file_.excluded = values_of(key, *node);
      } else if (key == "models") {
        read_sections(*node, "");
      } else if (key != "version") {
        read_option(key, *node, Option::File, file_.options);
      }
    }
    std::ranges::stable_sort(file_.sections, {}, &SettingsFile::Section::line);
  }

  /// Without its quotes, `[models.net.pt2]` is a table within a table.
  void read_sections(const toml::node& node, const std::string& pattern) {
    if (!node.is_table()) refuse(node, R"(write a model's settings under [models."NAME"])");
    Layer options;
    for (const auto& [key, child] : in_file_order(*node.as_table())) {
      if (pattern.empty() || (find_option(key) == nullptr && is_header(*child))) {
        read_sections(*child, pattern.empty() ? key : pattern + "." + key);
      } else {
        read_option(key, *child, Option::ModelSection, options);
      }
    }
    if (!options.empty()) file_.sections.push_back({pattern, node.source().begin.line, options});
  }

  /// Whether it is a table of settings, and not a misspelt setting whose value is a table.
  static bool is_header(const toml::node& node) {
    if (!node.is_table() || node.as_table()->is_inline()) return false;
    return node.as_table()->empty() ||
           llvm::any_of(in_file_order(*node.as_table()), [](const Entry& entry) {
             return find_option(entry.first) != nullptr || is_header(*entry.second);
           });
  }

  static bool is_setting(const Entry& entry) {
    return find_option(entry.first) != nullptr || has_word("targets exclude models", entry.first);
  }

  static const Option* find_option(std::string key) {
    std::ranges::replace(key, '_', '-');
    const auto found =
        llvm::find_if(all_options(), [&](const Option& option) { return option.name == key; });
    return found == all_options().end() ? nullptr : &*found;
  }

  [[noreturn]] void refuse_key(const std::string& key, const toml::node& node,
                               Option::Place place) const {
    const Option* option = find_option(key);
    if (option != nullptr && (option->places & Option::File) == 0)
      refuse(node,
             format("`{0}` is no setting; give --{1} on the command line", key, option->name));
    if (key == "torchvet")
      refuse(node, "this file takes its settings at the top; remove the [torchvet] header");
    Strings keys{"targets", "exclude", "models", "version"};
    if (place != Option::File && (option != nullptr || std::ranges::contains(keys, key)))
      refuse(node, format("`{0}` holds for all models; move it above the first [models...]", key));
    if (place != Option::File) keys.clear();
    for (const Option& known : all_options()) {
      if ((known.places & place) != 0) keys.emplace_back(known.name);
    }
    refuse(node, format("there is no setting `{0}`; did you mean {1}?", key, nearest(key, keys)));
  }

  void read_option(const std::string& key, const toml::node& node, Option::Place place,
                   Layer& layer) const {
    const Option* option = find_option(key);
    if (option == nullptr || (option->places & place) == 0) refuse_key(key, node, place);
    if (layer.contains(option->name)) refuse(node, format("`{0}` is set twice", option->name));
    add_values(*option, node, "", layer[option->name]);
  }

  /// Each value is tried alone, so that an error has its own line.
  void add_values(const Option& option, const toml::node& node, const std::string& name,
                  Strings& values) const {
    const toml::array* array = node.as_array();
    if (option.kind == Option::Table && node.is_table()) {
      for (const auto& [key, child] : in_file_order(*node.as_table()))
        add_values(option, *child, name.empty() ? key : name + "." + key, values);
      return;
    }
    const bool is_pair = option.kind == Option::Table && array != nullptr && array->size() == 2 &&
                         (array->front().is_number() || !name.empty());
    if (array != nullptr && !is_pair && option.takes_several() && name.empty()) {
      for (const toml::node& element : *array) add_values(option, element, "", values);
      return;
    }
    std::string text = is_pair
                           ? text_of(option, array->front()) + ":" + text_of(option, array->back())
                           : text_of(option, node);
    if (!name.empty()) text = name + "=" + text;
    if (option.kind == Option::Path && !text.empty())
      text = (file_.folder() / from_home(text)).lexically_normal().string();
    try {
      Choices unused;
      apply({{option.name, {text}}}, unused, "");
    } catch (const InputError& error) {
      refuse(node, error.what());
    }
    values.push_back(text);
  }

  std::string text_of(const Option& option, const toml::node& node) const {
    if (node.is_string()) return node.as_string()->get();
    const bool takes_words = option.kind == Option::Path || option.kind == Option::List;
    if (node.is_boolean() && !takes_words) return node.as_boolean()->get() ? "true" : "false";
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_floating_point()) return exact_number(node.as_floating_point()->get());
    refuse(node, format("this is no value of `{0}`, which takes {1}", option.name,
                        option.kind == Option::Flag ? "true or false" : option.form));
  }

  Strings values_of(const std::string& key, const toml::node& node) const {
    if (node.is_string()) return {node.as_string()->get()};
    if (!node.is_array()) refuse(node, format("`{0}` takes paths in quotes", key));
    Strings values;
    for (const toml::node& element : *node.as_array())
      llvm::append_range(values, values_of(key, element));
    return values;
  }

  static std::string from_home(const std::string& path) {
    llvm::SmallString<128> expanded;
    llvm::sys::fs::expand_tilde(path, expanded);
    return expanded.str().str();
  }

  SettingsFile file_;
};

}  // namespace

bool SettingsFile::matches(const std::string& pattern, const std::string& target) const {
  // Between two slashes, `**` may stand for no folder.
  for (size_t at = 0; (at = pattern.find("/**/", at)) != std::string::npos; ++at) {
    if (matches(std::string(pattern).erase(at, 3), target)) return true;
  }
  const bool is_absolute = fs::path(pattern).is_absolute();
  const std::string name = is_absolute ? fs::absolute(target).lexically_normal().string()
                                       : name_within(folder(), target);
  const std::string glob = fs::path(pattern).lexically_normal().string();
  const std::string bare = llvm::StringRef(glob).rtrim('/').str();
  const auto fits = [](const std::string& wanted, const std::string& text) {
    return wanted == text || fnmatch(wanted.c_str(), text.c_str(), FNM_LEADING_DIR) == 0;
  };
  // As in .gitignore, a name without a folder holds in any.
  const std::string anywhere = bare.starts_with("**/") ? bare.substr(3) : bare;
  const bool floats = anywhere != bare || !pattern.contains('/');
  return fits(anywhere, name) || fits(anywhere + ":*", name) ||
         (floats && (fits("*/" + anywhere, name) || fits("*/" + anywhere + ":*", name)));
}

SettingsFile load_settings(const std::optional<std::string>& named) {
  if (named && named->empty()) return {};
  if (named) {
    std::optional<SettingsFile> file = Reader(*named).read();
    if (!file) throw InputError(format("{0} has no [tool.torchvet]; add one", *named));
    return std::move(*file);
  }
  std::error_code absent;
  const fs::path start = fs::current_path(absent);
  for (fs::path folder = start; !folder.empty(); folder = folder.parent_path()) {
    for (const char* name : {"torchvet.toml", "pyproject.toml"}) {
      if (!fs::exists(folder / name, absent)) continue;
      if (auto file = Reader((folder / name).lexically_relative(start)).read())
        return std::move(*file);
    }
    if (fs::exists(folder / ".git", absent) || folder == folder.root_path()) break;
  }
  return {};
}

}  // namespace torchvet
