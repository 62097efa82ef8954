#include "frontend/script/source_map.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include "frontend/pickle_limits.h"

namespace torchvet::script {
namespace {

/// Parses `path(line): function` lines, innermost first. Empty for any other text.
CallStack parse_traced_stack(llvm::StringRef text) {
  CallStack stack;
  for (const llvm::StringRef line : llvm::split(text.rtrim(), '\n')) {
    const auto [place, function] = line.rsplit("): ");
    const auto [file, number] = place.rsplit('(');
    Frame frame{.file = file.str(), .function = function.str()};
    if (number.getAsInteger(10, frame.line)) return {};
    if (frame.file.ends_with("torch/nn/modules/module.py")) continue;
    // What called the tracer is no part of the model, but is the best line for one without Python.
    const bool has_user_line =
        llvm::any_of(stack, [](const Frame& f) { return !f.is_inside_torch(); });
    if (frame.file.ends_with("torch/jit/_trace.py") && has_user_line) break;
    stack.push_back(std::move(frame));
  }
  std::ranges::reverse(stack);
  return stack;
}

/// TorchScript ends a call at its last argument, before the closing brackets, and one without
/// arguments somewhere in the method's name.
size_t end_of_expression(llvm::StringRef line, size_t begin, size_t end) {
  int depth = 0;
  size_t at = begin;
  const auto goes_on = [](char c) { return c == '(' || c == '_' || llvm::isAlnum(c); };
  for (; at < line.size() && (at < end || depth > 0 || goes_on(line[at])); ++at) {
    if (line[at] == '(' || line[at] == '[') ++depth;
    if (depth > 0 && (line[at] == ')' || line[at] == ']')) --depth;
  }
  return at;
}

}  // namespace

std::vector<SourceMap::Entry> SourceMap::read(const std::string& record) const {
  if (!archive_.has(record + ".debug_pkl")) return {};
  const Bytes bytes = archive_.read_to_parse(record + ".debug_pkl");
  if (bytes.view.empty()) return {};
  check_pickle(bytes.view, Repeats::Skips);
  const auto table = torch::jit::unpickle(bytes.view.data(), bytes.view.size()).toTuple();
  const auto field = [](const c10::IValue& tuple, size_t index) -> const c10::IValue& {
    return tuple.toTupleRef().elements().at(index);
  };
  // The older format has no table of strings, and is not worth a second reader.
  if (table->size() != 3 || !table->elements()[0].isString()) return {};
  const c10::IValue& strings = table->elements()[1];

  std::map<const void*, std::shared_ptr<Origin>> origins;
  std::vector<Entry> entries;
  for (const c10::IValue& entry : table->elements()[2].toTupleRef().elements()) {
    const c10::IValue& range = field(entry, 1);
    const c10::IValue& source = field(range, 0);
    std::shared_ptr<Origin>& origin = origins[source.internalToPointer()];
    if (!origin) {
      origin = std::make_shared<Origin>();
      origin->file = field(strings, field(source, 1).toInt()).toStringRef();
      origin->first_line = field(source, 2).toInt();
      for (const int64_t line : field(source, 0).toIntVector())
        origin->text += field(strings, line).toStringRef();
      origin->traced = parse_traced_stack(origin->text);
    }
    entries.push_back({static_cast<size_t>(field(entry, 0).toInt()), origin,
                       static_cast<size_t>(field(range, 1).toInt()),
                       static_cast<size_t>(field(range, 2).toInt())});
  }
  return entries;
}

const SourceMap::Entry* SourceMap::find(const std::string& record, size_t offset) {
  const auto [known, is_new] = entries_.try_emplace(record);
  if (is_new) known->second = read(record);
  const auto after = std::ranges::upper_bound(known->second, offset, {}, &Entry::offset);
  if (after == known->second.begin()) return nullptr;
  const Entry& entry = *std::prev(after);
  return entry.origin->first_line == 0 && entry.origin->traced.empty() ? nullptr : &entry;
}

void SourceMap::extend(CallStack& stack, const std::string& record, size_t begin, size_t end,
                       const std::string& function) {
  // The call of a free function starts at a constant that has no place of its own.
  const Entry* entry = find(record, begin);
  if (entry == nullptr) entry = find(record, end);
  if (entry == nullptr) return;
  const Origin& origin = *entry->origin;
  if (!origin.traced.empty()) {
    saw_trace_ = true;
    stack = origin.traced;
    return;
  }
  std::optional<Frame> frame = origin.is_builtin() ? near_builtin(entries_[record], *entry)
                                                   : frame_at(origin, entry->begin, entry->end);
  if (!frame) return;
  frame->function = function;
  stack.push_back(std::move(*frame));
}

Frame SourceMap::frame_at(const Origin& origin, size_t begin, size_t end) {
  const llvm::StringRef text = origin.text;
  const size_t at = std::min(begin, text.size());
  const size_t line_start = text.take_front(at).rfind('\n') + 1;
  const llvm::StringRef line = text.drop_front(line_start).split('\n').first;
  const size_t stop = end_of_expression(line, at - line_start, std::max(end, at) - line_start);
  return {.file = origin.file,
          .line = static_cast<unsigned>(origin.first_line + text.take_front(at).count('\n')),
          .column = static_cast<unsigned>(at - line_start + 1),
          .end_column = static_cast<unsigned>(stop + 1),
          .text = line.str()};
}

/// The line of the next operand that has one, if the builtin's sign is there. That operand may be a
/// constant that is shared with an earlier line, so otherwise the first line with the sign from the
/// last known place on.
std::optional<Frame> SourceMap::near_builtin(const std::vector<Entry>& entries,
                                             const Entry& builtin) {
  const auto is_placed = [](const Entry& entry) {
    return entry.origin->first_line > 0 && !entry.origin->is_builtin();
  };
  const auto here = entries.begin() + (&builtin - entries.data());
  const auto next = std::find_if(here, entries.end(), is_placed);
  const auto last = std::find_if(std::make_reverse_iterator(here), entries.rend(), is_placed);
  if (next == entries.end() && last == entries.rend()) return std::nullopt;
  const Entry& near = next == entries.end() ? *last : *next;
  const llvm::StringRef code =
      llvm::StringRef(builtin.origin->text).substr(builtin.begin).split('\n').first;
  const char sign = code.contains("reciprocal") ? '/' : code.contains("neg") ? '-' : '\0';

  Frame frame = frame_at(*near.origin, near.begin, near.end);
  const bool follows = last != entries.rend() && last->origin == near.origin;
  const size_t found = near.origin->text.find(sign, follows ? last->end : 0);
  const bool is_behind =
      follows && frame.line < frame_at(*near.origin, last->begin, last->end).line;
  if ((is_behind || !frame.text.contains(sign)) && found != std::string::npos) {
    frame = frame_at(*near.origin, found, found);
  }
  frame.column = frame.end_column = 0;
  return frame;
}

}  // namespace torchvet::script
