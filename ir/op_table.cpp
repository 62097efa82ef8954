#include "ir/op_table.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <deque>
#include <set>
#include <stdexcept>

#include "ir/ops/families.h"

namespace torchvet {
namespace {

struct Table {
  Table() {
    for (const auto family : ops::kFamilies) {
      for (OpSpec& spec : family()) add(specs.emplace_back(std::move(spec)));
    }
  }

  void add(const OpSpec& spec) {
    llvm::SmallVector<llvm::StringRef> names;
    llvm::SplitString(spec.names, names);
    for (const llvm::StringRef name : names) {
      const auto [space, rest] = name.split("::");
      const std::string key = rest.empty() ? "aten." + name.str() : (space + "." + rest).str();
      if (!by_name.try_emplace(key, &spec).second) throw std::logic_error("two entries for " + key);
    }
  }

  std::deque<OpSpec> specs;
  llvm::StringMap<const OpSpec*> by_name;
};

const Table& table() {
  static const Table instance;
  return instance;
}

}  // namespace

bool ArgSet::has(const Node& node, unsigned index) const {
  return llvm::any_of(args_, [&](const Arg& arg) {
    return arg.name == nullptr ? arg.position == index : node.arguments[index].name == arg.name;
  });
}

const OpSpec* find_op(std::string_view op, std::string_view overload) {
  const auto& by_name = table().by_name;
  if (op.ends_with('_') && !op.ends_with("__")) op.remove_suffix(1);
  if (const OpSpec* spec = by_name.lookup(std::string(op) + "." + std::string(overload)))
    return spec;
  return by_name.lookup(op);
}

std::vector<std::string> modelled_operators() {
  std::set<std::string> names;
  for (llvm::StringRef name : table().by_name.keys()) {
    if (name.consume_front("aten.")) names.insert(name.split('.').first.str());
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> table_names() {
  std::vector<std::string> names;
  for (const llvm::StringRef name : table().by_name.keys()) names.push_back(name.str());
  llvm::sort(names);
  return names;
}

}  // namespace torchvet
