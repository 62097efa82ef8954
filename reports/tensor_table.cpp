#include "reports/tensor_table.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <array>

#include "ir/text.h"
#include "reports/text.h"

namespace torchvet {

std::string render_tensor_table(const Graph& graph) {
  using Row = std::array<std::string, 4>;
  std::vector<Row> rows;
  std::array<size_t, 4> widths{};
  int64_t trainable = 0;
  for (const ModuleTensor& tensor : graph.tensors) {
    if (tensor.kind == ModuleTensor::Kind::Constant) continue;
    const Row& row = rows.emplace_back(
        Row{tensor.names.empty() ? "(no name)" : printable(llvm::join(tensor.names, " = ")),
            std::string(name_of(tensor.kind)), to_text(tensor.value->type),
            tensor.requires_grad ? "requires_grad" : ""});
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    if (tensor.is_trainable()) trainable += tensor.value->type.count();
  }
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (const auto& [cell, width] : llvm::zip(row, widths))
      line += cell + std::string(width + 2 - cell.size(), ' ');
    table += llvm::StringRef(line).rtrim().str() + '\n';
  }
  return table + format("\n{0}; {1}\n", counted(rows.size(), "tensor"),
                        counted(trainable, "trainable element"));
}

}  // namespace torchvet
