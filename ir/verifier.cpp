#include "ir/verifier.h"

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

/// The analyses keep a set of dimensions in one word, as PyTorch does.
constexpr size_t kMostDimensions = 64;

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : states_(graph.value_count(), State::Undefined) {
    for (const Input& input : graph.inputs) define(*input.value, nullptr);
    for (const ModuleTensor& tensor : graph.tensors) {
      require(!tensor.is_registered() || !tensor.names.empty(), "a registered tensor has no name");
      define(*tensor.value, nullptr);
    }
    require(graph.body.parameters.empty(), "only a loop carries values");
    check(graph.body, nullptr);
  }

 private:
  enum class State : uint8_t { Undefined, Visible, OutOfScope };

  void require(bool holds, const char* otherwise) const {
    if (holds) return;
    const Frame* frame = current_ == nullptr ? nullptr : current_->location.user_frame();
    throw InputError(format("the graph is malformed{0}{1}: {2}",
                            current_ == nullptr ? "" : " at " + current_->op,
                            frame == nullptr ? "" : format(" (line {0})", frame->line), otherwise));
  }

  void define(const Value& value, const Node* producer) {
    require(states_[value.id] == State::Undefined, "a value is defined twice");
    require(value.producer == producer, "a value names the wrong producer");
    require(!value.type.shape || value.type.shape->size() <= kMostDimensions,
            "a tensor has more than 64 dimensions; give it fewer");
    states_[value.id] = State::Visible;
    scope_.push_back(&value);
  }

  void use(const Value& value) const {
    require(states_[value.id] == State::Visible, "a value is used outside its scope");
  }

  void check(const Block& block, const Node* owner) {
    const size_t outer = scope_.size();
    for (const Value* parameter : block.parameters) define(*parameter, owner);
    for (const Node* node : block.nodes) check(*node);
    current_ = owner;
    for (const Operand& yielded : block.yields) yielded.for_each_value([&](Value& v) { use(v); });
    for (; scope_.size() > outer; scope_.pop_back()) states_[scope_.back()->id] = State::OutOfScope;
  }

  void check(const Node& node) {
    current_ = &node;
    node.for_each_input([&](const Value& value) { use(value); });
    check_form(node);
    for (const Block& block : node.blocks) check(block, &node);
    for (const Value* result : node.results) define(*result, &node);
  }

  void check_form(const Node& node) const {
    const size_t results = node.results.size();
    if (node.op == op::kIf) {
      require(node.arguments.size() == 1 && node.blocks.size() == 2,
              "it needs a condition and two blocks");
      for (const Block& branch : node.blocks) {
        require(branch.parameters.empty() && branch.yields.size() == results,
                "each branch must yield one value for each result");
      }
      return;
    }
    if (node.op == op::kLoop) {
      require(node.blocks.size() == 1 && node.arguments.size() == results + 2 &&
                  node.blocks[0].parameters.size() == results + 1 &&
                  node.blocks[0].yields.size() == results + 1,
              "its arguments, carried values, yields and results do not match");
      return;
    }
    require(node.blocks.empty(), "only ir.if and ir.loop have blocks");
    if (node.op == op::kStore || node.op == op::kUpdated) {
      require(node.input(0) != nullptr && node.input(1) != nullptr, "it needs two values");
      require(results == (node.op == op::kUpdated ? 1 : 0), "it has the wrong number of results");
    }
    require(node.op != op::kEscape || node.input(0) != nullptr, "it needs a value");
    if (node.op == op::kProbe || node.op == op::kProbeGradient) {
      const auto* slot = node.operand(1).as<int64_t>();
      require(node.input(0) != nullptr && slot != nullptr && *slot >= 0,
              "it needs a value and a slot");
    }
  }

  std::vector<State> states_;
  std::vector<const Value*> scope_;
  const Node* current_ = nullptr;
};

}  // namespace

void verify(const Graph& graph) { const Verifier verifier(graph); }

}  // namespace torchvet
