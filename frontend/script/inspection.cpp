#include "frontend/script/inspection.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/StringExtras.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>
#include <torch/csrc/jit/frontend/lexer.h>
#include <torch/csrc/jit/runtime/operator.h>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::script {
namespace {

namespace jit = torch::jit;

constexpr int kDeepestNesting = 200;
/// What a saved literal is spelled with.
constexpr std::string_view kLiteralCalls = "annotate device float complex uninitialized";
constexpr const char* kDeclaredOverload = "declared";

struct Token {
  int kind;
  std::string text;
};
using Tokens = llvm::ArrayRef<Token>;

int bracket_step(int kind) {
  if (kind == '(' || kind == '[' || kind == '{') return 1;
  return kind == ')' || kind == ']' || kind == '}' ? -1 : 0;
}

/// `statement` is a signature, a class header, a field or a constant.
void refuse_computation(Tokens statement) {
  const bool is_header = statement[0].kind == jit::TK_DEF || statement[0].kind == jit::TK_CLASS_DEF;
  for (size_t i = 1; i < statement.size(); ++i) {
    const Token& before = statement[i - 1];
    const bool follows_value = before.kind == jit::TK_IDENT || bracket_step(before.kind) < 0 ||
                               before.kind == jit::TK_STRINGLITERAL;
    const bool calls = statement[i].kind == '(' && follows_value && (!is_header || i != 2) &&
                       !has_word(kLiteralCalls, before.text);
    const bool repeats = statement[i].kind == '*' && follows_value;
    if (calls || repeats || statement[i].kind == jit::TK_FOR) {
      throw InputError(
          format("its code would run `{0}` while it loads, which torch.jit.save never writes; "
                 "do not trust this file",
                 calls ? before.text : statement[i].text));
    }
  }
}

/// `call` starts at the `ops` of `ops.space.name(...)`, and `targets` is what its result is
/// assigned to.
void declare_if_unknown(Tokens call, Tokens targets) {
  const std::string name = call[2].text + "::" + call[4].text;
  const auto known = jit::getAllOperatorsFor(c10::Symbol::fromQualString(name));
  if (!known.empty() && !known[0]->schema().overload_name().starts_with(kDeclaredOverload)) return;

  std::vector<std::string> arguments;
  int depth = 0;
  for (size_t i = 5; i + 2 < call.size() && (depth += bracket_step(call[i].kind)) > 0; ++i) {
    if (depth != 1 || (call[i].kind != ',' && i != 5) || call[i + 1].kind == ')') continue;
    arguments.push_back(
        "Any " + (call[i + 2].kind == '=' ? call[i + 1].text : format("_{0}", arguments.size())));
  }
  // The saved code ends the targets with a comma where it unpacks a list.
  const size_t results =
      1 + llvm::count_if(targets, [](const Token& token) { return token.kind == ','; });
  const bool is_list = !targets.empty() && targets.back().kind == ',';
  const std::string signature =
      format("({0}) -> ({1})", llvm::join(arguments, ", "),
             is_list ? "Tensor[]" : llvm::join(std::vector<std::string>(results, "Tensor"), ", "));
  const std::string overload =
      format("{0}_{1}", kDeclaredOverload, std::hash<std::string>()(signature));
  if (jit::findOperatorFor({name, overload})) return;
  jit::registerOperator(jit::Operator(
      name + "." + overload + signature,
      [](jit::Stack&) { throw std::logic_error("a declared operator is never run"); },
      c10::AliasAnalysisKind::CONSERVATIVE));
}

void declare_custom_operators(Tokens statement) {
  for (size_t i = 0; i + 5 < statement.size(); ++i) {
    const Tokens rest = statement.drop_front(i);
    if (rest[0].text != "ops" || rest[1].kind != '.' || rest[3].kind != '.' ||
        rest[5].kind != '(' || (i > 0 && statement[i - 1].kind == '.')) {
      continue;
    }
    const bool assigned = i > 1 && statement[i - 1].kind == '=' &&
                          llvm::none_of(statement.take_front(i),
                                        [](const Token& t) { return bracket_step(t.kind) != 0; });
    declare_if_unknown(rest, assigned ? statement.take_front(i - 1) : Tokens());
  }
}

}  // namespace

void prepare_for_compiler(const std::shared_ptr<jit::Source>& source) {
  jit::Lexer lexer(source);
  std::vector<Token> statement;
  int indent = 0;
  int brackets = 0;
  int body_indent = INT_MAX;  // Of the outermost function that is open.
  while (lexer.cur().kind != jit::TK_EOF) {
    const jit::Token token = lexer.next();
    brackets += bracket_step(token.kind);
    if (indent + brackets > kDeepestNesting)
      throw InputError("its code is nested too deeply; do not trust this file");
    if (token.kind != jit::TK_NEWLINE && token.kind != jit::TK_INDENT &&
        token.kind != jit::TK_DEDENT) {
      statement.push_back({token.kind, token.text()});
      continue;
    }
    const bool defines =
        llvm::any_of(statement, [](const Token& t) { return t.kind == jit::TK_DEF; });
    if (!statement.empty() && (defines || indent < body_indent)) refuse_computation(statement);
    declare_custom_operators(llvm::ArrayRef<Token>(statement));
    statement.clear();
    indent += static_cast<int>(token.kind == jit::TK_INDENT) -
              static_cast<int>(token.kind == jit::TK_DEDENT);
    if (indent < body_indent)
      body_indent = defines && token.kind == jit::TK_INDENT ? indent : INT_MAX;
  }
  if (!statement.empty() && indent < body_indent) refuse_computation(statement);
}

}  // namespace torchvet::script
