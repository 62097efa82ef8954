#include "passes/placement.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"

namespace torchvet {
namespace {

class Placement {
 public:
  explicit Placement(const Graph& graph) : places_(graph.value_count()) {
    for (const Input& input : graph.inputs) {
      if (input.value->type.kind != Type::Kind::Scalar)
        at(*input.value).kind = Place::Kind::WithInput;
    }
    for (const ModuleTensor& tensor : graph.tensors) {
      at(*tensor.value) = tensor.is_registered() ? Place{Place::Kind::WithModule}
                                                 : Place{Place::Kind::Pinned, &tensor, nullptr,
                                                         tensor.value->type.has_no_dimensions()};
    }
    visit(graph.body);
  }

  std::vector<Meeting> meetings;

 private:
  Place& at(const Value& value) { return places_[value.id]; }

  /// A loop starts with its first value. After a branch, only what is pinned either way is certain.
  void merge(const Value& value) {
    Place place;
    for (const Operand* source : merged_operands(value)) {
      source->for_each_value([&](const Value& one) {
        if (place.kind == Place::Kind::Nowhere || at(one).moves()) place = at(one);
      });
    }
    at(value) = place;
  }

  void visit(const Block& block) {
    for (const Value* parameter : block.parameters) merge(*parameter);
    for (const Node* node : block.nodes) {
      for (const Block& nested : node->blocks) visit(nested);
      if (node->blocks.empty()) {
        visit(*node);
      } else {
        for (const Value* result : node->results) merge(*result);
      }
    }
  }

  void visit(const Node& node) {
    Place place = place_of_results(node);
    for (const Value* result : node.results) {
      if (result->type.kind == Type::Kind::Scalar) continue;
      if (result->type.shape && result->type.is_tensor()) {
        const bool on_host =
            place.node == nullptr || !fixed_device(*place.node).starts_with("cuda");
        place.is_host_scalar = on_host && result->type.has_no_dimensions();
      }
      at(*result) = place;
    }
  }

  Place place_of_results(const Node& node) {
    if (!fixed_device(node).empty()) return {Place::Kind::Pinned, nullptr, &node};
    if (const Value* device = node.operand("device").value()) return at(*device);
    if (node.spec != nullptr && node.spec->device_operand) {
      const Arg target = *node.spec->device_operand;
      const Value* value =
          target.name == nullptr ? node.input(target.position) : node.operand(target.name).value();
      if (value != nullptr) return at(*value);
    }

    Place moved;
    Place pinned;
    Place lenient;
    for (unsigned i = 0; i < node.arguments.size(); ++i) {
      const bool may_stay = node.spec != nullptr && node.spec->host_operands.has(node, i);
      node.operand(i).for_each_value([&](const Value& value) {
        const Place& place = at(value);
        if (place.moves()) {
          moved = place;
        } else if (place.kind == Place::Kind::Pinned) {
          (may_stay || place.is_host_scalar ? lenient : pinned) = place;
        }
      });
    }
    if (moved.moves()) {
      // An operator without a model may take operands from the host, but no sparse one does.
      const bool is_known = node.spec != nullptr || node.op.starts_with("aten._sparse_");
      const bool computes = is_known && !node.op.starts_with("ir.") &&
                            llvm::any_of(node.results, [](auto* v) { return v->type.is_tensor(); });
      if (computes && pinned.kind == Place::Kind::Pinned)
        meetings.push_back({&node, pinned, moved});
      return moved;
    }
    if (pinned.kind == Place::Kind::Pinned) return pinned;
    if (lenient.kind == Place::Kind::Pinned) return lenient;
    if (node.results.empty() || !node.results[0]->type.is_tensor() || node.spec == nullptr ||
        node.op.starts_with("ir.")) {
      return {};
    }
    // A factory without a device makes its tensor on the CPU.
    const bool from_number = node.is_any_of("scalar_tensor NumToTensor tensor as_tensor") &&
                             node.operand(0).as<Operand::List>() == nullptr;
    return {Place::Kind::Pinned, nullptr, &node, from_number};
  }

  std::vector<Place> places_;
};

}  // namespace

std::vector<Meeting> find_meetings(const Graph& graph) { return Placement(graph).meetings; }

std::string fixed_device(const Node& node) {
  if (node.is_any_of("cpu cuda")) return std::string(node.base_name());
  const auto* device = node.operand("device").as<Device>();
  return device == nullptr ? "" : device->name;
}

}  // namespace torchvet
