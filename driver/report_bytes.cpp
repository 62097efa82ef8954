// A report is a tree of plain structs, which are taken apart field by field, so a new field needs
// nothing here. A struct that passes/finding.h only declares needs its header.

#include "driver/report_bytes.h"

#include <nlohmann/json.hpp>
#include <set>

#include "passes/graph_slice.h"
#include "passes/rule.h"
#include "passes/tensor_census.h"

namespace torchvet {
namespace {

using Json = nlohmann::json;

struct AnyField {
  template <typename Field>
  operator Field() const;  // NOLINT(google-explicit-constructor)
};

template <typename Struct, typename... Fields>
constexpr size_t field_count() {
  if constexpr (requires { Struct{Fields{}..., AnyField{}}; }) {
    return field_count<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <typename Struct, typename Visit>
void for_each_field(Struct& value, Visit visit) {
  constexpr size_t kCount = field_count<std::remove_const_t<Struct>>();
  static_assert(kCount >= 1 && kCount <= 18);
  const auto visit_all = [&](auto&... fields) { (visit(fields), ...); };
#define WITH_FIELDS(count, ...)      \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = value;     \
    visit_all(__VA_ARGS__);          \
  }
  WITH_FIELDS(1, a)
  WITH_FIELDS(2, a, b)
  WITH_FIELDS(3, a, b, c)
  WITH_FIELDS(4, a, b, c, d)
  WITH_FIELDS(5, a, b, c, d, e)
  WITH_FIELDS(6, a, b, c, d, e, f)
  WITH_FIELDS(7, a, b, c, d, e, f, g)
  WITH_FIELDS(8, a, b, c, d, e, f, g, h)
  WITH_FIELDS(9, a, b, c, d, e, f, g, h, i)
  WITH_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  WITH_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  WITH_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  WITH_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  WITH_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  WITH_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  WITH_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  WITH_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  WITH_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
#undef WITH_FIELDS
}

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string> ||
                std::is_same_v<T, std::string_view>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept Shared = requires { typename T::element_type; };
template <typename T>
concept Sequence = requires { typename T::iterator; };

template <typename T>
Json pack(const T& value) {
  Json parts = Json::array();
  if constexpr (Plain<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, const RuleInfo*>) {
    return value->name;
  } else if constexpr (Optional<T> || Shared<T>) {
    if (value) parts.push_back(pack(*value));
  } else if constexpr (Sequence<T>) {
    for (const auto& element : value) parts.push_back(pack(element));
  } else {
    for_each_field(value, [&](const auto& field) { parts.push_back(pack(field)); });
  }
  return parts;
}

template <typename T>
T unpack(const Json& parts) {
  T value{};
  if constexpr (std::is_same_v<T, std::string_view>) {
    static std::set<std::string> names;  // In the worker it views one of a few literals.
    value = *names.insert(parts.get<std::string>()).first;
  } else if constexpr (Plain<T>) {
    parts.get_to(value);
  } else if constexpr (std::is_same_v<T, const RuleInfo*>) {
    const Rule* rule = find_rule(parts.get<std::string>());
    if (rule == nullptr) throw std::runtime_error("a worker has sent a finding without a rule");
    value = &rule->info;
  } else if constexpr (Optional<T>) {
    if (!parts.empty()) value = unpack<typename T::value_type>(parts.at(0));
  } else if constexpr (Shared<T>) {
    using Element = std::remove_const_t<typename T::element_type>;
    if (!parts.empty()) value = std::make_shared<Element>(unpack<Element>(parts.at(0)));
  } else if constexpr (Sequence<T>) {
    for (const Json& part : parts) value.insert(value.end(), unpack<typename T::value_type>(part));
  } else {
    size_t next = 0;
    for_each_field(value,
                   [&]<typename Field>(Field& field) { field = unpack<Field>(parts.at(next++)); });
  }
  return value;
}

}  // namespace

// Unlike JSON's text, CBOR keeps infinities and names that are not UTF-8.
std::string to_bytes(const Report& report) {
  std::string bytes;
  Json::to_cbor(pack(report), bytes);
  return bytes;
}

Report report_from(const std::string& bytes) { return unpack<Report>(Json::from_cbor(bytes)); }

}  // namespace torchvet
