#include "reports/tensor_table.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <array>
#include <map>
#include <ranges>
#include <set>

#include "ir/text.h"
#include "reports/text.h"

namespace torchvet {
namespace {

using Row = std::array<std::string, 8>;

Row row_of(const ModuleTensor& tensor, const std::vector<std::string>& problems) {
  const Storage& storage = tensor.storage;
  const auto strides =
      llvm::map_range(storage.strides, [](int64_t stride) { return std::to_string(stride); });
  const bool strided = storage.layout == "strided" &&
                       storage.strides.size() == tensor.value->type.shape.value_or(Shape{}).size();
  return {tensor.names.empty() ? "(no name)" : printable(llvm::join(tensor.names, " = ")),
          std::string(name_of(tensor.kind)),
          to_text(tensor.value->type),
          storage.device.empty() ? "-" : printable(storage.device),
          tensor.requires_grad ? "yes" : "no",
          strided ? "(" + llvm::join(strides, ", ") + ")" : "-",
          strided ? std::to_string(storage.offset) : "-",
          llvm::join(problems, "; ")};
}

std::string aligned(const std::vector<Row>& rows) {
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (const auto& [cell, width] : std::views::zip(row, widths))
      line += cell + std::string(width + 2 - width_of(cell), ' ');
    table += llvm::StringRef(line).rtrim().str() + '\n';
  }
  return table;
}

}  // namespace

std::vector<std::string> problems_of(const ModuleTensor& tensor, const std::string& main_device) {
  std::vector<std::string> problems;
  const Storage& storage = tensor.storage;
  if (!storage.device.empty() && storage.device != main_device)
    problems.push_back("not on " + printable(main_device));
  if (!storage.is_dense)
    problems.push_back(storage.layout == "strided" ? "not dense" : printable(storage.layout));
  if (tensor.kind == ModuleTensor::Kind::Attribute) problems.emplace_back("not registered");
  return problems;
}

std::vector<std::string> modules_spanning_devices(const Graph& graph) {
  std::map<std::string, std::set<std::string>> devices;
  for (const ModuleTensor& tensor : graph.tensors) {
    if (!tensor.is_registered() || tensor.storage.device.empty()) continue;
    for (std::string path = tensor.names[0]; !path.empty();) {
      const size_t dot = path.rfind('.');
      path.resize(dot == std::string::npos ? 0 : dot);
      devices[path].insert(tensor.storage.device);
    }
  }
  std::vector<std::string> spanning;
  for (const auto& [path, own] : llvm::reverse(devices)) {
    const std::string prefix = path.empty() ? "" : path + ".";
    const auto is_inside = [&](const std::string& inner) { return inner.starts_with(prefix); };
    if (own.size() > 1 && llvm::none_of(spanning, is_inside)) spanning.push_back(path);
  }
  std::ranges::reverse(spanning);
  return spanning;
}

std::string render_tensor_table(const Graph& graph) {
  const std::string device = main_device(graph);
  std::vector<Row> rows{
      {"path", "kind", "type", "device", "requires_grad", "strides", "offset", "problems"}};
  std::vector<Row> sound;
  int64_t trainable = 0;
  for (const ModuleTensor& tensor : graph.tensors) {
    if (tensor.kind == ModuleTensor::Kind::Constant) continue;
    const std::vector<std::string> problems = problems_of(tensor, device);
    (problems.empty() ? sound : rows).push_back(row_of(tensor, problems));
    if (tensor.is_trainable()) trainable += tensor.value->type.count();
  }
  const size_t troubled = rows.size() - 1;
  llvm::append_range(rows, sound);
  std::string text = aligned(rows) + '\n';
  for (const std::string& path : modules_spanning_devices(graph)) {
    text += (path.empty() ? "the model" : "`" + printable(path) + "`") + " spans several devices\n";
  }
  return text + format("{0}, {1} with problems; {2}\n", counted(rows.size() - 1, "tensor"),
                       troubled, counted(trainable, "trainable element"));
}

}  // namespace torchvet
