#include "frontend/numpy_data.h"

#include <ATen/ops/empty.h>
#include <c10/util/safe_numerics.h>
#include <llvm/ADT/StringRef.h>

#include <bit>
#include <numeric>

#include "bridge/values.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using c10::IValue;

IValue argument(const IValue& tuple, size_t index) {
  const IValue& value = tuple.toTupleRef().elements().at(index);
  return value.isObject() ? value.toObjectRef().getSlot(0) : value;
}

/// A pickle has no bytes, only text of which each character stands for one.
std::string bytes_of(const std::string& utf8) {
  std::string bytes;
  bytes.reserve(utf8.size());
  for (size_t at = 0; at < utf8.size(); ++at) {
    const auto lead = static_cast<uint8_t>(utf8[at]);
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (utf8[++at] & 0x3F));
  }
  return bytes;
}

c10::ScalarType dtype_of(const std::string& code) {
  constexpr std::pair<std::string_view, c10::ScalarType> kCodes[] = {
      {"b1", c10::kBool},         {"u1", c10::kByte},          {"u2", c10::kUInt16},
      {"u4", c10::kUInt32},       {"u8", c10::kUInt64},        {"i1", c10::kChar},
      {"i2", c10::kShort},        {"i4", c10::kInt},           {"i8", c10::kLong},
      {"f2", c10::kHalf},         {"f4", c10::kFloat},         {"f8", c10::kDouble},
      {"c8", c10::kComplexFloat}, {"c16", c10::kComplexDouble}};
  for (const auto& [spelled, dtype] : kCodes) {
    if (code == spelled) return dtype;
  }
  throw UnreadableArray(
      format("it holds a NumPy array of {0}, which no tensor can be; save it without that", code));
}

/// `dtype` is a byte order and a code, such as `<f4`.
at::Tensor tensor_of(const IValue& dtype, const std::vector<int64_t>& sizes, const IValue& data) {
  const std::string& spelled = dtype.toStringRef();
  const c10::ScalarType type = dtype_of(spelled.substr(1));
  const std::string& bytes = data.toStringRef();
  const size_t size = c10::elementSize(type);
  uint64_t count = 0;
  TORCH_CHECK(!c10::safe_multiplies_u64(sizes, &count) && bytes.size() % size == 0 &&
                  count == bytes.size() / size,
              "an array does not fit its shape");
  at::Tensor tensor = at::empty(sizes, at::dtype(type));
  char* const first = static_cast<char*>(tensor.data_ptr());
  std::ranges::copy(bytes, first);
  if (spelled[0] == (std::endian::native == std::endian::little ? '>' : '<')) {
    const size_t word = c10::isComplexType(type) ? size / 2 : size;
    for (size_t at = 0; at < bytes.size(); at += word) std::reverse(first + at, first + at + word);
  }
  return tensor;
}

}  // namespace

bool is_numpy_part(const std::string& name) {
  return has_word(
      "numpy.ndarray numpy.dtype _codecs.encode __builtin__.bytes "
      "numpy.core.multiarray._reconstruct numpy._core.multiarray._reconstruct "
      "numpy.core.multiarray.scalar numpy._core.multiarray.scalar",
      name);
}

IValue numpy_part(const std::string& name, const IValue& arguments) {
  if (name == "_codecs.encode") return bytes_of(argument(arguments, 0).toStringRef());
  if (name == "__builtin__.bytes") return std::string();
  if (name == "numpy.dtype") return format("={0}", argument(arguments, 0).toStringRef());
  if (name.ends_with(".scalar"))
    return tensor_of(argument(arguments, 0), {}, argument(arguments, 1)).item();
  return {};
}

IValue numpy_part_with_state(const std::string& name, const IValue& part, const IValue& state) {
  if (name == "numpy.dtype") return argument(state, 1).toStringRef() + part.toStringRef().substr(1);
  std::vector<int64_t> sizes;
  for (const IValue& size : elements_of(argument(state, 1))) sizes.push_back(size.toInt());
  const bool is_fortran = argument(state, 3).toBool();
  if (!is_fortran) return tensor_of(argument(state, 2), sizes, argument(state, 4));
  std::ranges::reverse(sizes);
  std::vector<int64_t> backwards(sizes.size());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  return tensor_of(argument(state, 2), sizes, argument(state, 4)).permute(backwards).contiguous();
}

}  // namespace torchvet
