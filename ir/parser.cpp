#include "ir/parser.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <charconv>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr unsigned kDeepestNesting = 200;

class Parser {
 public:
  Parser(std::string_view text, std::string file) : rest_(text), file_(std::move(file)) { skip(); }

  bool at_end() const { return rest_.empty(); }

  Graph graph() {
    graph_ = Graph();
    values_.clear();
    expect("graph");
    graph_.name = string();
    for (const Capture capture :
         {Capture::Script, Capture::Trace, Capture::Export, Capture::Live}) {
      if (accept(name_of(capture))) graph_.capture = capture;
    }
    graph_.training = !accept("eval");
    graph_.body = block(nullptr);
    return std::move(graph_);
  }

  Type type() {
    if (accept("scalar")) return Type::scalar(dtype());
    if (accept("device")) return {Type::Kind::Device};
    if (accept("container")) return {Type::Kind::Container};
    if (accept("other")) return {};
    Type result = Type::tensor(dtype());
    if (!accept("[")) return result;
    Shape shape;
    list("]", [&] {
      if (accept("?")) {
        shape.push_back(kUnknownSize);
      } else {
        shape.push_back(accept("data") ? kDataDependentSize : number<uint32_t>());
      }
    });
    result.shape = shape;
    return result;
  }

  [[noreturn]] void fail(const std::string& expected) const {
    const std::string found = at_end() ? "the end" : "'" + peek().str() + "'";
    const std::string place = file_.empty() ? "" : format("{0}:{1}: ", file_, line_);
    throw InputError(format("{0}expected {1}, found {2}", place, expected, found));
  }

 private:
  /// Counts the depth of a block or list for as long as it lives.
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > kDeepestNesting) parser.fail("less nesting");
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    unsigned& depth_;
  };

  void skip() {
    while (!rest_.empty()) {
      if (rest_.consume_front("//")) {
        rest_ = rest_.drop_until([](char c) { return c == '\n'; });
      } else if (llvm::isSpace(rest_.front())) {
        line_ += rest_.front() == '\n' ? 1 : 0;
        rest_ = rest_.drop_front();
      } else {
        return;
      }
    }
  }

  llvm::StringRef peek() const {
    const llvm::StringRef word = rest_.take_while(
        [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_.%+-").contains(c); });
    return word.empty() ? rest_.take_front() : word;
  }

  llvm::StringRef take() {
    const llvm::StringRef token = peek();
    rest_ = rest_.drop_front(token.size());
    skip();
    return token;
  }

  bool next_is(char first) const { return !rest_.empty() && rest_.front() == first; }

  bool accept(llvm::StringRef token) {
    if (peek() != token) return false;
    take();
    return true;
  }

  void expect(llvm::StringRef token) {
    if (!accept(token)) fail("'" + token.str() + "'");
  }

  void list(llvm::StringRef close, llvm::function_ref<void()> element) {
    const Nesting nesting(*this);
    for (bool first = true; !accept(close); first = false) {
      if (!first) expect(",");
      element();
    }
  }

  template <typename T>
  std::optional<T> peek_number() const {
    const llvm::StringRef token = peek();
    T value{};
    const auto [end, error] = std::from_chars(token.begin(), token.end(), value);
    return error == std::errc() && end == token.end() ? std::optional(value) : std::nullopt;
  }

  template <typename T>
  T number() {
    const std::optional<T> value = peek_number<T>();
    if (!value) fail("a number");
    take();
    return *value;
  }

  std::string string() {
    if (!rest_.consume_front("\"")) fail("a string");
    std::string text;
    while (!rest_.consume_front("\"")) {
      uint8_t byte = 0;
      if (at_end()) fail("'\"'");
      if (rest_.consume_front("\\\\")) {
        byte = '\\';
      } else if (next_is('\\') && rest_.size() > 2 && !rest_.substr(1, 2).getAsInteger(16, byte)) {
        rest_ = rest_.drop_front(3);
      } else {
        byte = rest_.front();
        rest_ = rest_.drop_front();
      }
      text += static_cast<char>(byte);
    }
    skip();
    return text;
  }

  template <typename Inner>
  auto parenthesised(Inner inner) {
    expect("(");
    auto result = (this->*inner)();
    expect(")");
    return result;
  }

  DType dtype() {
    const std::optional<DType> parsed = parse_dtype(peek());
    if (!parsed) fail("a dtype such as float32");
    take();
    return *parsed;
  }

  Interval pair(llvm::StringRef close) {
    const auto first = number<double>();
    expect(",");
    const auto second = number<double>();
    expect(close);
    return {first, second};
  }

  Range range(DType dtype) {
    Range result;
    if (accept("nothing")) return result;
    do {
      if (accept("[")) {
        const Interval ends = pair("]");
        result |= Range::between(ends.low, ends.high);
      } else {
        result |= Range::point(number<double>());
      }
    } while (accept("|"));
    return result.rounded(dtype);
  }

  Operand operand() {
    if (next_is('%')) {
      Value* value = values_.lookup(peek());
      if (value == nullptr) fail("a value defined above");
      take();
      return {value};
    }
    if (next_is('"')) return {string()};
    if (accept("[")) return {operands("]")};
    if (accept("none")) return {};
    if (peek() == "true" || peek() == "false") return {take() == "true"};
    if (accept("device")) return {Device{parenthesised(&Parser::string)}};
    if (accept("complex")) {
      expect("(");
      const Interval parts = pair(")");
      return {std::complex(parts.low, parts.high)};
    }
    if (peek_number<int64_t>()) return {number<int64_t>()};
    if (peek_number<double>()) return {number<double>()};
    if (!parse_dtype(peek())) fail("an operand");
    return {dtype()};
  }

  Operand::List operands(llvm::StringRef close) {
    Operand::List result;
    list(close, [&] { result.push_back(operand()); });
    return result;
  }

  Argument argument() {
    Argument result;
    if (rest_.drop_front(peek().size()).take_front() == "=") {
      result.name = take();
      expect("=");
    }
    if (accept("view")) result.access = Access::View;
    if (accept("write")) result.access = Access::Write;
    result.operand = operand();
    return result;
  }

  Value* define(llvm::StringRef name, Node* producer) {
    Value* value = graph_.new_value(type(), producer);
    if (!values_.try_emplace(name, value).second) fail("one definition of " + name.str());
    return value;
  }

  void input(llvm::StringRef name) {
    Input& input = graph_.inputs.emplace_back(Input{.name = string()});
    expect(":");
    input.value = define(name, nullptr);
    expect("in");
    input.range = range(input.value->type.dtype);
    input.declared = accept("declared");
  }

  bool module_tensor(llvm::StringRef name) {
    using enum ModuleTensor::Kind;
    for (const ModuleTensor::Kind kind : {Parameter, Buffer, Attribute, Constant}) {
      if (!accept(name_of(kind))) continue;
      ModuleTensor& tensor = graph_.tensors.emplace_back(ModuleTensor{.kind = kind});
      while (!accept(":")) tensor.names.push_back(string());
      tensor.value = define(name, nullptr);
      if (accept("in")) tensor.stated = range(tensor.value->type.dtype);
      tensor.requires_grad = accept("requires_grad");
      tensor.may_be_used = accept("may_be_used");
      return true;
    }
    return false;
  }

  Location location(unsigned line) {
    Location result;
    if (accept("module")) result.module_path = parenthesised(&Parser::string);
    CallStack stack;
    if (accept("at")) {
      expect("(");
      list(")", [&] {
        Frame& frame = stack.emplace_back(Frame{.file = string()});
        expect(":");
        frame.line = number<unsigned>();
        expect(":");
        frame.column = number<unsigned>();
        frame.function = string();
      });
    } else if (!file_.empty()) {
      stack.push_back({.file = file_, .line = line});
    }
    if (!stack.empty()) result.stack = std::make_shared<const CallStack>(std::move(stack));
    return result;
  }

  Node* node(llvm::ArrayRef<llvm::StringRef> result_names) {
    const unsigned line = line_;
    const llvm::StringRef name = peek();
    if (!name.contains('.')) fail("an operator such as aten.add");
    const size_t overload = name.find('.', name.find('.') + 1);
    Node* node = graph_.new_node(name.take_front(overload), name.substr(overload).substr(1));
    take();
    expect("(");
    list(")", [&] { node->arguments.push_back(argument()); });
    for (const llvm::StringRef result : result_names) {
      expect(node->results.empty() ? ":" : ",");
      node->results.push_back(define(result, node));
    }
    node->grad_enabled = !accept("no_grad");
    if (accept("autocast")) node->autocast = parenthesised(&Parser::dtype);
    node->location = location(line);
    while (next_is('{')) node->blocks.push_back(block(node));
    return node;
  }

  Block block(Node* owner) {
    const Nesting nesting(*this);
    Block result;
    expect("{");
    while (!accept(owner == nullptr ? "return" : "yield")) {
      llvm::SmallVector<llvm::StringRef> names;
      while (next_is('%')) {
        names.push_back(take());
        if (!accept(",")) expect("=");
      }
      if (names.size() == 1 && accept("input")) {
        input(names[0]);
      } else if (names.size() == 1 && accept("carried")) {
        expect(":");
        result.parameters.push_back(define(names[0], owner));
      } else if (names.size() != 1 || !module_tensor(names[0])) {
        result.nodes.push_back(node(names));
      }
    }
    expect("(");
    result.yields = operands(")");
    expect("}");
    return result;
  }

  llvm::StringRef rest_;
  std::string file_;
  unsigned line_ = 1;
  unsigned depth_ = 0;
  Graph graph_;
  llvm::StringMap<Value*> values_;
};

}  // namespace

std::vector<Graph> parse_graphs(std::string_view text, const std::string& file) {
  Parser parser(text, file);
  std::vector<Graph> graphs;
  while (!parser.at_end()) graphs.push_back(parser.graph());
  return graphs;
}

Type parse_type(std::string_view text) {
  Parser parser(text, "");
  Type type = parser.type();
  if (!parser.at_end()) parser.fail("the end");
  return type;
}

}  // namespace torchvet
