#include "frontend/pickle_limits.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <vector>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr uint32_t kDeepestPickle = 1000;
constexpr double kMostRepeatedValues = 1 << 22;

void require(bool holds) {
  if (!holds) throw InputError("a pickle in it is damaged; copy or save it again");
}

void check_protocol(uint32_t protocol) {
  if (protocol == 2) return;
  throw InputError(format(
      "it is pickled with protocol {0}; save it with pickle_protocol=2, the default", protocol));
}

/// Follows the opcodes of protocol 2, and notes only which value holds which.
class Outline {
 public:
  explicit Outline(llvm::StringRef pickle) : rest_(pickle), length_(pickle.size()) {
    while (step()) {
    }
  }

  /// How many more values the largest holds, with each repeat written out, than there are in all.
  double repeated_values() {
    double most = 0;
    for (Item& item : items_) most = std::max(most, measure(item, 0).count);
    return most - static_cast<double>(items_.size());
  }

  std::vector<OddObject> odd_objects;

 private:
  struct Item {
    llvm::SmallVector<uint32_t, 2> parts;
    uint32_t height = 0;  ///< 0 until it is measured.
    double count = 1;
    bool is_called = false;
  };

  /// A value that holds itself is never finished, and so counts as too deep.
  const Item& measure(Item& item, uint32_t depth) {
    if (depth + item.height > kDeepestPickle) {
      throw InputError(
          format("a value in it holds itself, or is nested more than {0} deep; save a flatter one",
                 kDeepestPickle));
    }
    if (item.height > 0) return item;
    uint32_t below = 0;
    for (const uint32_t index : item.parts) {
      const Item& part = measure(items_[index], depth + 1);
      below = std::max(below, part.height);
      item.count += part.count;
    }
    item.height = below + 1;
    return item;
  }

  llvm::StringRef take(size_t count) {
    require(count <= rest_.size());
    return std::exchange(rest_, rest_.drop_front(count)).take_front(count);
  }

  uint32_t number(size_t bytes) {
    uint32_t value = 0;
    for (const char byte : llvm::reverse(take(bytes)))
      value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  size_t take_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    return stack_.size() - marks_.pop_back_val();
  }

  /// Moves the top `count` values into the one below them.
  void fill(size_t count) {
    require(count < stack_.size());
    items_[stack_[stack_.size() - count - 1]].parts.append(stack_.end() - count, stack_.end());
    stack_.pop_back_n(count);
    begins_.pop_back_n(count);
  }

  /// Replaces the top `count` values by a new one that holds them.
  void make(size_t count) {
    require(count <= stack_.size());
    stack_.insert(stack_.end() - count, items_.size());
    begins_.push_back(at_);
    items_.emplace_back();
    fill(count);
  }

  /// Makes an object from a class or function, and its arguments or state.
  void make_object(char code) {
    require(stack_.size() >= 2);
    const bool has_arguments = code == '\x81' && !items_[stack_.back()].parts.empty();
    const bool follows_call = code == 'b' && items_[stack_.end()[-2]].is_called;
    make(2);
    items_.back().is_called = code == 'R' || has_arguments;
    if (has_arguments) odd_objects.push_back({OddObject::NewWithArguments, begins_.back(), at_});
    if (follows_call) odd_objects.push_back({OddObject::StateAfterCall, begins_.back(), at_});
  }

  void remember(uint32_t key) {
    // The unpickler makes room for every smaller key too.
    require(!stack_.empty() && key < length_);
    memo_[key] = stack_.back();
  }

  void recall(uint32_t key) {
    require(key < length_ && memo_.count(key) != 0);
    stack_.push_back(memo_[key]);
    begins_.push_back(at_);
  }

  /// Steps over the argument of an opcode that gives a value without parts.
  void skip_plain_value(char code) {
    // Constants and empty containers, then integers of 1, 2 and 4 bytes, and a float.
    for (const auto& [codes, size] : {std::pair<llvm::StringRef, size_t>{"N\x88\x89])}", 0},
                                      {"K", 1},
                                      {"M", 2},
                                      {"J", 4},
                                      {"G", 8}}) {
      if (!codes.contains(code)) continue;
      take(size);
      return;
    }
    require(code == 'X' || code == '\x8a' || code == 'c');
    if (code == 'X' || code == '\x8a') take(number(code == 'X' ? 4 : 1));  // BINUNICODE, LONG1
    for (int line = 0; code == 'c' && line < 2; ++line) {                  // GLOBAL
      take(rest_.find('\n'));
      take(1);
    }
  }

  /// Returns whether more follows. Any opcode that is not listed is refused.
  bool step() {
    at_ = length_ - rest_.size();
    // clang-format off
    switch (const char code = take(1).front()) {
      case '.': return false;                                       // STOP
      case '\x80': check_protocol(number(1)); break;                // PROTO
      case '(': marks_.push_back(stack_.size()); break;             // MARK
      case 'q': remember(number(1)); break;                         // BINPUT
      case 'r': remember(number(4)); break;                         // LONG_BINPUT
      case 'h': recall(number(1)); break;                           // BINGET
      case 'j': recall(number(4)); break;                           // LONG_BINGET
      case '\x85': case 'Q': make(1); break;                        // TUPLE1, BINPERSID
      case '\x86': make(2); break;                                  // TUPLE2
      case '\x81': case 'R': case 'b': make_object(code); break;    // NEWOBJ, REDUCE, BUILD
      case '\x87': make(3); break;                                  // TUPLE3
      case 't': case 'l': case 'd': make(take_mark()); break;       // TUPLE, LIST, DICT
      case 'a': fill(1); break;                                     // APPEND
      case 's': fill(2); break;                                     // SETITEM
      case 'e': case 'u': fill(take_mark()); break;                 // APPENDS, SETITEMS
      // clang-format on
      default:
        skip_plain_value(code);
        make(0);
    }
    return true;
  }

  llvm::StringRef rest_;
  size_t length_;
  size_t at_ = 0;
  std::vector<Item> items_;
  llvm::SmallVector<uint32_t> stack_;
  llvm::SmallVector<size_t> begins_;  ///< Of the first part of each value on the stack.
  llvm::SmallVector<size_t> marks_;
  llvm::DenseMap<uint32_t, uint32_t> memo_;
};

}  // namespace

void check_pickle(std::string_view pickle, Repeats repeats) {
  if (Outline(pickle).repeated_values() > kMostRepeatedValues && repeats == Repeats::Visits) {
    throw InputError(
        format("its lists and dicts repeat more than {0} values; save it without the repeats",
               static_cast<int64_t>(kMostRepeatedValues)));
  }
}

std::vector<OddObject> find_odd_objects(std::string_view pickle) {
  return Outline(pickle).odd_objects;
}

}  // namespace torchvet
