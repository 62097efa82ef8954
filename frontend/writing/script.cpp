// Checks go into the archive's code as text. Saving a changed module instead would run its
// `__getstate__`, and lose the map back to the user's lines.

#include <ATen/core/jit_type.h>
#include <llvm/ADT/StringExtras.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include "bridge/values.h"
#include "frontend/writing/rewrite.h"

#include "ir/text.h"

namespace torchvet {
namespace {

constexpr const char* kOpening = "ops.torchvet.checked(";

/// Text to insert, by offset. Texts at one offset keep the order in which they were added.
using Insertions = std::multimap<size_t, std::string>;

std::string string_literal(const std::string& text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool plain = llvm::isPrint(c) && c != '"' && c != '\\';
    literal += plain ? std::string(1, c) : format("\\{0}{1}{2}", c >> 6, c >> 3 & 7, c & 7);
  }
  return literal + '"';
}

std::string closing(const Check& check) {
  const auto bound = [](std::optional<double> x) {
    return x && std::isfinite(*x) ? "float(" + string_literal(exact_number(*x)) + ")" : "None";
  };
  return format(", {0}, {1}, {2}, {3})", string_literal(check.site), check.flags, bound(check.low),
                bound(check.high));
}

/// The whole call around [begin, end). The parser's range leaves out the brackets at its two ends,
/// as in `(layer).forward(x, )`.
std::pair<size_t, size_t> call_around(llvm::StringRef code, size_t begin, size_t end) {
  int depth = 0;
  int lowest = 0;
  for (size_t at = begin; at < code.size() && code[at] != '\n'; ++at) {
    if (code[at] == '"') {
      for (++at; at < code.size() && code[at] != '"'; ++at) at += code[at] == '\\' ? 1 : 0;
    } else if (code[at] == '(') {
      ++depth;
    } else if (code[at] == ')' && --depth < lowest) {
      lowest = depth;
    } else if (code[at] == ')' && depth == lowest && at + 1 >= end) {
      return {begin + lowest, at + 1};
    }
  }
  return {0, 0};
}

/// Checks the arguments at the start of the body, and what its one `return` gives.
void check_ends(llvm::StringRef code, const CheckPlan& plan, Insertions& insertions) {
  const size_t body = code.find(":\n", plan.entry.begin) + 2;
  const size_t result = code.find("\n    return ", body - 1) + std::strlen("\n    return ");
  std::map<std::string, Check> by_argument;
  for (const auto& [name, check] : plan.inputs) {
    // The tensors in a list or dict share a check, which keeps only what holds for all of them.
    const std::string argument = name.substr(0, name.find('.'));
    const auto [entry, is_new] = by_argument.try_emplace(argument, check);
    Check& shared = entry->second;
    if (name != argument) shared.site = "the input `" + argument + "`";
    shared.flags |= check.flags;
    if (shared.low != check.low || shared.high != check.high)
      shared.low = shared.high = std::nullopt;
  }
  for (const bool first : {true, false}) {
    for (const auto& [argument, check] : by_argument) {
      if (first == ((check.flags & check_flags::kBegins) != 0)) {
        insertions.emplace(body, format("    {0}{1}{2}\n", kOpening, argument, closing(check)));
      }
    }
  }
  insertions.emplace_hint(insertions.lower_bound(result), result, kOpening);
  insertions.emplace(code.find('\n', result), closing(plan.outputs));
}

std::string inserted_into(std::string_view code, const Insertions& insertions) {
  std::string result;
  size_t copied = 0;
  for (const auto& [offset, text] : insertions) {
    result.append(code.substr(copied, offset - copied)).append(text);
    copied = offset;
  }
  return result.append(code.substr(copied));
}

/// The debug record, with its offsets into the code moved past what was inserted.
std::string shifted(std::string_view pickle, const Insertions& insertions) {
  Stack table = elements_of(torch::jit::unpickle(pickle.data(), pickle.size()));
  if (table.size() != 3 || !table[0].isString()) return std::string(pickle);
  Stack entries = elements_of(table[2]);
  int64_t shift = 0;
  auto next = insertions.begin();
  for (c10::IValue& entry : entries) {
    Stack fields = elements_of(entry);
    const int64_t offset = fields.at(0).toInt();
    for (; next != insertions.end() && std::cmp_less(next->first, offset); ++next)
      shift += std::ssize(next->second);
    fields[0] = offset + shift;
    entry = c10::ivalue::Tuple::create(std::move(fields));
  }
  table[2] = c10::ivalue::Tuple::create(std::move(entries));
  const std::vector<char> bytes = torch::jit::pickle(c10::ivalue::Tuple::create(std::move(table)));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

Records check_script(const Archive& archive, const CheckPlan& plan) {
  std::map<std::string, Bytes> code{{plan.entry.record, archive.read(plan.entry.record)}};
  std::map<std::string, Insertions> insertions;
  for (const auto& [anchor, check] : plan.results) {
    if (!code.contains(anchor.record)) code[anchor.record] = archive.read(anchor.record);
    const auto [begin, end] = call_around(code[anchor.record].view, anchor.begin, anchor.end);
    if (begin == end) continue;
    insertions[anchor.record].emplace(begin, kOpening);
    insertions[anchor.record].emplace(end, closing(check));
  }
  check_ends(code[plan.entry.record].view, plan, insertions[plan.entry.record]);

  Records changed;
  for (const auto& [record, texts] : insertions) {
    changed[record] = inserted_into(code[record].view, texts);
    const std::string debug = record + ".debug_pkl";
    if (archive.has(debug)) changed[debug] = shifted(archive.read(debug).view, texts);
  }
  return changed;
}

}  // namespace torchvet
