#include "frontend/inputs.h"

#include <ATen/ops/empty.h>
#include <llvm/ADT/STLExtras.h>

#include <ranges>

#include "bridge/values.h"
#include "frontend/damage.h"
#include "frontend/plain_data.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr double kReachWithoutExample = 100;
constexpr double kReachOverExample = 10;
constexpr double kIgnoredLabel = -100;

Range guess_integers(const at::Tensor& values) {
  const at::Tensor labels = values.masked_select(values.ne(kIgnoredLabel));
  if (labels.numel() == 0) return Range::point(kIgnoredLabel).join(Range::finite(DType::Bool));
  const auto low = labels.min().item<double>();
  const auto high = labels.max().item<double>();
  const Range span = low >= 0 && high <= 1 ? Range::finite(DType::Bool) : Range::between(low, high);
  return labels.numel() == values.numel() ? span : span.join(Range::point(kIgnoredLabel));
}

Range guess_floats(const at::Tensor& values) {
  const auto has = [](const at::Tensor& mask) { return mask.any().item<bool>(); };
  const Range specials{.nan = has(values.isnan()),
                       .minus_inf = has(values.isneginf()),
                       .plus_inf = has(values.isposinf())};
  const at::Tensor finite = values.nan_to_num(0, 0, 0);
  const auto low = finite.min().item<double>();
  const auto high = finite.max().item<double>();
  if (low == 0 && high == 1 && !has(finite.frac()))
    return Range::finite(DType::Bool).join(specials);
  if (low >= 0 && high <= 1) return Range::between(0, 1).join(specials);
  const double reach = kReachOverExample * std::max(-low, high);
  return Range::between(low >= 0 ? 0 : -reach, reach).finite_part().join(specials);
}

Range guess_range(const at::Tensor& example, DType dtype) {
  if (!has_data(example) || example.numel() == 0 || is_complex(dtype) ||
      example.layout() != at::kStrided) {
    return Range::symmetric(kReachWithoutExample)
        .meet(is_integral(dtype) ? Range::between(0, kInf) : Range::finite(dtype));
  }
  at::Tensor values = example;
  // An expanded tensor may be far larger than its data.
  for (int64_t dim = 0; dim < example.dim(); ++dim) {
    if (example.stride(dim) == 0) values = values.narrow(dim, 0, 1);
  }
  values = values.to(at::kDouble);
  return is_integral(dtype) ? guess_integers(values) : guess_floats(values);
}

bool names_input(const std::string& name, const Input& input) {
  return input.name == name || input.name.starts_with(name + ".");
}

void require_input(const Graph& graph, const char* option, const std::string& name) {
  if (llvm::any_of(graph.inputs, [&](const Input& input) { return names_input(name, input); }))
    return;
  std::vector<std::string> names;
  for (const Input& input : graph.inputs) names.push_back(input.name);
  throw InputError(format("{0} names `{1}`, which is no input of this model; {2}", option, name,
                          names.empty() ? "it has none" : "use " + listed(names, 12)));
}

}  // namespace

c10::IValue load_example(const std::string& path) {
  try {
    c10::IValue example = read_plain_data(Archive(map_file(path)), "data");
    TORCH_CHECK(!example.isNone(), "it holds None");
    return example;
  } catch (const InputError& error) {
    throw InputError(format("example {0}: {1}", path, error.what()));
  } catch (const std::exception& error) {
    throw InputError(
        format("example {0} cannot be read ({1}); write it with torch.save, as a tensor or a "
               "plain tuple, list or dict",
               path, damage_behind(error)));
  }
}

std::vector<std::optional<c10::IValue>> bind_example(const c10::IValue& example,
                                                     const std::vector<std::string>& names,
                                                     bool wants_sequence) {
  std::vector<std::optional<c10::IValue>> bound(names.size());
  const auto position = [&](const c10::IValue& key) -> size_t {
    return key.isString() ? llvm::find(names, key.toStringRef()) - names.begin() : names.size();
  };
  if (example.isGenericDict()) {
    const c10::impl::GenericDict dict = example.toGenericDict();
    const auto is_named = [&](const auto& entry) { return position(entry.key()) < names.size(); };
    // A batch often holds more than the model takes.
    if (llvm::all_of(dict, is_named) || (!names.empty() && dict.contains(names[0]))) {
      for (const auto& entry : dict) {
        if (is_named(entry)) bound[position(entry.key())] = entry.value();
      }
      return bound;
    }
  }
  Stack positional = example.isTuple() || example.isList() ? elements_of(example) : Stack{example};
  if (wants_sequence && !positional.empty() && positional[0].isTensor() && !example.isTensor()) {
    positional = {example};
  }
  if (positional.size() > names.size()) {
    throw InputError(format("the example has {0}, but forward takes {1}; save one value for each",
                            counted(positional.size(), "value"),
                            names.empty() ? "none" : listed(names, 12)));
  }
  std::ranges::copy(positional, bound.begin());
  return bound;
}

at::Tensor placeholder(const Type& type) {
  if (!type.shape || type.count() < 0 || type.dtype == DType::Unknown) return {};
  return at::empty({type.shape->data(), type.shape->size()},
                   at::dtype(to_torch(type.dtype)).device(at::kMeta));
}

Value* add_input(Model& model, const std::string& name, Type type, const at::Tensor& example) {
  // One tensor may be given twice, and each input needs an identity of its own.
  model.example.push_back(example.defined() ? example.detach() : example);
  return model.graph.inputs.emplace_back(Input{name, model.graph.new_value(std::move(type))}).value;
}

void assume_input_ranges(Model& model, const InputOptions& options) {
  for (const auto& [name, type] : options.types) require_input(model.graph, "--input", name);
  for (const auto& [name, range] : options.ranges) require_input(model.graph, "--range", name);
  for (const auto& [input, example] : std::views::zip(model.graph.inputs, model.example)) {
    const DType dtype = input.value->type.dtype;
    Range range = guess_range(example, dtype);
    // In order of name, so `batch.image` overrides `batch`.
    for (const auto& [name, ends] : options.ranges) {
      if (!names_input(name, input)) continue;
      range = is_integral(dtype) ? Range::between(std::ceil(ends.low), std::floor(ends.high))
                                 : Range::between(ends.low, ends.high);
      range = range.finite_part();
      input.declared = true;
    }
    const Limits& held = limits(dtype);
    input.range = range.meet(Range::between(held.lowest, held.highest).join(Range::non_finite()))
                      .rounded(dtype);
    if (input.range.empty()) {
      throw InputError(
          format("no {0} lies in the range of `{1}`; widen it", name_of(dtype), input.name));
    }
  }
}

}  // namespace torchvet
