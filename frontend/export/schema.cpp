#include "frontend/export/schema.h"

#include <llvm/ADT/StringExtras.h>

#include <map>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet::pt2 {
namespace {

constexpr int kDeepestJson = 512;

void check_depth(const Json& value, int depth) {
  if (!value.is_structured()) return;
  if (depth == kDeepestJson) {
    throw InputError(
        format("its graph is nested more than {0} deep; export a flatter model", kDeepestJson));
  }
  for (const Json& element : value) check_depth(element, depth + 1);
}

int64_t translate(const std::map<int64_t, int64_t>& to_torch, const Json& code) {
  const auto found = to_torch.find(integer_of(code));
  if (found == to_torch.end()) {
    throw InputError("it uses a dtype or layout of a newer torch; build torchvet against that one");
  }
  return found->second;
}

/// Infinities and NaN are written as strings.
double float_of(const Json& number) {
  return number.is_string() ? std::stod(number.get<std::string>()) : number.get<double>();
}

}  // namespace

Json parse(std::string_view text) {
  Json parsed = Json::parse(text);
  check_depth(parsed, 0);
  return parsed;
}

std::pair<const std::string&, const Json&> variant_of(const Json& value) {
  const auto& object = value.get_ref<const Json::object_t&>();
  if (object.size() != 1) throw InputError("its graph is malformed; export the model again");
  return {object.begin()->first, object.begin()->second};
}

int64_t integer_of(const Json& number) {
  if (number.is_number_float())
    throw std::runtime_error(format("{0} stands where an integer should", number.dump()));
  return number.get<int64_t>();
}

DType dtype_of(const Json& code) {
  static const std::map<int64_t, int64_t> kToTorch{
      {1, 0},   {2, 1},   {3, 2},   {4, 3},   {5, 4},   {6, 5},   {7, 6},
      {8, 7},   {9, 8},   {10, 9},  {11, 10}, {12, 11}, {13, 15}, {28, 27},
      {29, 24}, {30, 23}, {31, 26}, {32, 25}, {33, 44}, {34, 28}, {35, 29}};
  return static_cast<DType>(translate(kToTorch, code));
}

Type type_of(const Json& meta, bool use_hints) {
  Shape shape;
  for (const Json& size : meta.at("sizes")) {
    const auto [kind, content] = variant_of(size);
    if (kind == "as_int") {
      shape.push_back(std::max(integer_of(content), kUnknownSize));
    } else if (use_hints && content.value("hint", Json()).is_object()) {
      shape.push_back(std::max(integer_of(variant_of(content["hint"]).second), kUnknownSize));
    } else {
      shape.push_back(kUnknownSize);
    }
  }
  return Type::tensor(dtype_of(meta.at("dtype")), shape);
}

std::string symbol_of(const Json& size) {
  if (!size.contains("as_expr")) return "";
  llvm::StringRef text = size["as_expr"].at("expr_str").get_ref<const std::string&>();
  return text.consume_front("Symbol('") ? text.split('\'').first.str() : "";
}

Interval bounds_of(const Json& program, const std::string& symbol) {
  const Json bounds = program.at("range_constraints").value(symbol, Json::object());
  const Json low = bounds.value("min_val", Json());
  const Json high = bounds.value("max_val", Json());
  // Export assumes that a size is at least 2, but accepts 0 and 1.
  return {low.is_number() && low > 2 ? low.get<double>() : 0,
          high.is_number() ? high.get<double>() : kInf};
}

std::optional<Operand> literal_of(const std::string& kind, const Json& content) {
  static const std::map<int64_t, int64_t> kLayouts{{1, 1}, {2, 2}, {3, 4}, {4, 5},
                                                   {5, 6}, {6, 3}, {7, 0}};
  static const std::map<int64_t, int64_t> kMemoryFormats{{1, 0}, {2, 2}, {3, 3}, {4, 1}};
  if (kind == "as_none") return Operand{};
  if (kind == "as_int") return Operand{integer_of(content)};
  if (kind == "as_bool") return Operand{content.get<bool>()};
  if (kind == "as_float") return Operand{float_of(content)};
  if (kind == "as_string" || kind == "as_operator") return Operand{content.get<std::string>()};
  if (kind == "as_scalar_type") return Operand{dtype_of(content)};
  if (kind == "as_layout") return Operand{translate(kLayouts, content)};
  if (kind == "as_memory_format") return Operand{translate(kMemoryFormats, content)};
  if (kind == "as_complex")
    return Operand{std::complex(float_of(content.at("real")), float_of(content.at("imag")))};
  if (kind != "as_device") return std::nullopt;
  const Json index = content.value("index", Json());
  return Operand{
      Device{content.at("type").get<std::string>() + (index.is_null() ? "" : ":" + index.dump())}};
}

CallStack call_stack_of(std::string_view traceback) {
  CallStack stack;
  for (const llvm::StringRef whole : llvm::split(traceback, '\n')) {
    llvm::StringRef line = whole.trim();
    if (line.consume_front("File \"")) {
      const auto [file, place] = line.rsplit("\", line ");
      const auto [number, function] = place.split(", in ");
      Frame& frame = stack.emplace_back(Frame{.file = file.str(), .function = function.str()});
      if (number.getAsInteger(10, frame.line)) frame.line = 0;
    } else if (!stack.empty() && stack.back().text.empty()) {
      stack.back().text = line;
    }
  }
  return stack;
}

std::string module_path_of(std::string_view module_stack) {
  // Each entry is `key,path,class`. Operators outside any module get one with a made-up path.
  const llvm::StringRef entries(module_stack);
  const llvm::StringRef last = entries.substr(entries.rfind(';') + 1);
  const llvm::StringRef path = last.split(',').second.split(',').first;
  return path.contains("_empty_nn_module_stack") ? "" : path.str();
}

}  // namespace torchvet::pt2
