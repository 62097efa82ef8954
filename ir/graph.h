#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <complex>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/location.h"
#include "ir/range.h"
#include "ir/type.h"

namespace torchvet {

struct Node;
struct OpSpec;

/// An SSA value. Analyses keep their facts in vectors indexed by `id`.
struct Value {
  unsigned id = 0;
  Type type;
  Node* producer = nullptr;  ///< Null for inputs and module tensors; the loop for its parameters.
};

struct Device {
  std::string name;
  bool operator==(const Device&) const = default;
};

/// What an operator is given: None, a literal, a value, or a list of those.
struct Operand {
  using List = std::vector<Operand>;
  std::variant<std::monostate, bool, int64_t, double, std::complex<double>, std::string, DType,
               Device, Value*, List>
      content;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&content);
  }
  bool is_none() const { return content.index() == 0; }
  Value* value() const { return as<Value*>() != nullptr ? *as<Value*>() : nullptr; }
  /// A bool, int or float literal.
  std::optional<double> number() const;
  void for_each_value(llvm::function_ref<void(Value&)> visit) const;
  void replace_values(llvm::function_ref<Value*(Value&)> replacement);

  bool operator==(const Operand&) const = default;
};

/// How an operator treats the memory of an argument.
enum class Access : uint8_t {
  Read,
  View,   ///< A result may share it.
  Write,  ///< It is changed in place, and is the result if there is one.
};

struct Argument {
  std::string name;  ///< From the operator's schema; empty if only the position is known.
  Operand operand;
  Access access = Access::Read;
};

struct Block {
  llvm::SmallVector<Value*, 2> parameters;
  std::vector<Node*> nodes;
  std::vector<Operand> yields;
};

/// The IR's own operators. All others are PyTorch's, as `namespace.name`.
namespace op {
/// (condition), with two blocks that yield the results.
inline constexpr std::string_view kIf = "ir.if";
/// (most trips, condition, carried...), with a block that takes (trip, carried...) and yields
/// (condition, carried...).
inline constexpr std::string_view kLoop = "ir.loop";
/// (message). The model raises.
inline constexpr std::string_view kRaise = "ir.raise";
/// (elements...), or (key, value, key, value...) for a dict.
inline constexpr std::string_view kList = "ir.list";
inline constexpr std::string_view kTuple = "ir.tuple";
inline constexpr std::string_view kDict = "ir.dict";
/// (list or tuple), with a result for each element.
inline constexpr std::string_view kUnpack = "ir.unpack";
/// (value, type name). Python's `isinstance`.
inline constexpr std::string_view kIsInstance = "ir.isinstance";
/// (value). The same value, now known to have the result's type.
inline constexpr std::string_view kCast = "ir.cast";
/// (module tensor, value). An assignment to an attribute, which the next call will read.
inline constexpr std::string_view kStore = "ir.store";
/// (old, written, whole). `old` once `written`, which shares its memory, has been changed in place.
/// `whole` says that no old element is left.
inline constexpr std::string_view kUpdated = "ir.updated";
/// (result, inputs...). The result of a custom autograd function, whose backward gives the inputs
/// their gradients.
inline constexpr std::string_view kCustom = "ir.custom";
/// (tensor). Its elements leave PyTorch, as a Python number, a list or a NumPy array.
inline constexpr std::string_view kEscape = "ir.escape";
/// (tensor, slot). Scans the tensor.
inline constexpr std::string_view kProbe = "ir.probe";
/// (tensor, slot). Scans the gradient that flows back through the result, or without a result the
/// tensor's whole gradient.
inline constexpr std::string_view kProbeGradient = "ir.probe_gradient";
}  // namespace op

struct Node {
  unsigned id = 0;
  std::string op;                            ///< Such as "aten.add_".
  std::string overload;                      ///< Such as "Tensor".
  const OpSpec* spec = nullptr;              ///< Its entry in the operator table, if it has one.
  llvm::SmallVector<Argument, 3> arguments;  ///< In the schema's order.
  llvm::SmallVector<Value*, 1> results;      ///< A list of known length is spread out.
  std::vector<Block> blocks;
  bool grad_enabled = true;
  std::optional<DType> autocast;
  Location location;

  /// The operator without its namespace and in-place mark: "add".
  std::string_view base_name() const;
  /// Whether `base_name()` is one of the space-separated `names`.
  bool is_any_of(std::string_view names) const;
  std::optional<unsigned> index_of(std::string_view argument) const;
  /// None where there is no such argument.
  const Operand& operand(size_t index) const;
  const Operand& operand(std::string_view argument) const;
  /// Null for a literal or a list.
  Value* input(size_t index) const { return operand(index).value(); }
  void for_each_input(llvm::function_ref<void(Value&)> visit) const;
};

/// Where and how a tensor's elements lie.
struct Storage {
  std::string device;  ///< Empty if the format does not say.
  std::string layout = "strided";
  Shape strides;
  int64_t offset = 0;
  bool is_dense = true;  ///< Strided, and without gaps or repeats.
};

/// A tensor that the model holds.
struct ModuleTensor {
  enum class Kind : uint8_t {
    Parameter,
    Buffer,
    Attribute,  ///< Held by the module but not registered, so `.to()` leaves it behind.
    Constant,   ///< Made in `forward` from Python numbers.
  };

  Kind kind = Kind::Constant;
  /// Tied tensors have several, the one that `named_parameters()` lists first. A trace keeps none
  /// for an attribute.
  std::vector<std::string> names;
  Value* value = nullptr;
  bool requires_grad = false;
  /// The model may read it though the graph does not: in the mode (train or eval) that it was not
  /// saved in, or through a tie that the archive has lost.
  bool may_be_used = false;
  /// The elements, as textual IR states them. An archive's are read when a pass asks.
  std::optional<Range> stated;
  /// Whether the user's optimizers have it, if there are any.
  std::optional<bool> optimized;
  Storage storage;

  bool is_trainable() const { return kind == Kind::Parameter && requires_grad; }
  bool is_registered() const { return kind == Kind::Parameter || kind == Kind::Buffer; }
};

std::string_view name_of(ModuleTensor::Kind kind);

/// A tensor or number that `forward` takes. One inside a list or dict is named `batch.image`.
struct Input {
  std::string name;
  Value* value = nullptr;
  Range range;            ///< What the analysis assumes of it.
  bool declared = false;  ///< Whether the user gave that range.
};

/// How the graph was captured, which decides what evidence it keeps.
enum class Capture : uint8_t { Script, Trace, Export, Live };

std::string_view name_of(Capture capture);

/// A model's `forward`, with all calls inlined. It owns its nodes and values.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) noexcept = default;
  Graph& operator=(Graph&&) noexcept = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// A copy whose nodes and values have the same ids.
  Graph clone() const;

  Value* new_value(Type type, Node* producer = nullptr);
  /// A node that is in no block yet.
  Node* new_node(std::string_view op, std::string_view overload = {});
  Value* add_result(Node& node, Type type);

  size_t value_count() const { return values_.size(); }
  size_t node_count() const { return nodes_.size(); }
  Node& node(unsigned id) { return nodes_[id]; }
  const Node& node(unsigned id) const { return nodes_[id]; }
  Value& value(unsigned id) { return values_[id]; }

  std::string name;
  Capture capture = Capture::Script;
  bool training = true;
  /// The graph is one run of Python code that looks at data or draws random numbers, so another
  /// run may take another path.
  bool is_one_path = false;
  Anchor entry;  ///< In TorchScript, a place in the signature of `forward`.
  std::vector<Input> inputs;
  std::vector<ModuleTensor> tensors;
  Block body;  ///< Its yields are the model's outputs, flattened.

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
};

/// The device that most elements of the registered tensors lie on, or "" if none is known.
std::string main_device(const Graph& graph);

/// Visits every node in program order, each before those nested in it.
void walk(const Block& block, llvm::function_ref<void(Node&)> visit);

/// For a result of `ir.if` or `ir.loop`, or a loop's carried parameter: the operands that it can
/// stand for. Empty for any other value.
llvm::SmallVector<const Operand*, 2> merged_operands(const Value& value);

}  // namespace torchvet
