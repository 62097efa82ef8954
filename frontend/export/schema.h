#pragma once

#include <nlohmann/json.hpp>

#include "ir/graph.h"

/// The small encodings of torch.export's JSON.
namespace torchvet::pt2 {

using Json = nlohmann::json;

/// Refuses nesting that would overflow the stack of whatever copies or walks the result.
Json parse(std::string_view text);

/// A union is an object with one key.
std::pair<const std::string&, const Json&> variant_of(const Json& value);

/// Refuses any other number, which might not fit.
int64_t integer_of(const Json& number);

DType dtype_of(const Json& code);

/// The type in a tensor's metadata. A symbolic size is its hint if `use_hints`, and else unknown.
Type type_of(const Json& meta, bool use_hints);

/// The symbol that a size is, or "" for a number or a longer expression.
std::string symbol_of(const Json& size);

/// The sizes that a program was exported for.
Interval bounds_of(const Json& program, const std::string& symbol);

/// Any argument that names no value, or nothing.
std::optional<Operand> literal_of(const std::string& kind, const Json& content);

/// Parses a node's Python traceback.
CallStack call_stack_of(std::string_view traceback);

/// The innermost module of a node's `nn_module_stack`.
std::string module_path_of(std::string_view module_stack);

}  // namespace torchvet::pt2
