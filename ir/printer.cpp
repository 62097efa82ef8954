#include "ir/printer.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "ir/text.h"

namespace torchvet {
namespace {

std::string quote(llvm::StringRef text) {
  std::string result = "\"";
  llvm::raw_string_ostream out(result);
  llvm::printEscapedString(text, out);
  return out.str() + '"';
}

/// With a point or an exponent, so that it does not read back as an integer.
std::string float_literal(double value) {
  const std::string text = exact_number(value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string print(const Graph& graph) {
    out_ = format("graph {0} {1}{2} {{\n", quote(graph.name), name_of(graph.capture),
                  graph.training ? "" : " eval");
    for (const Input& input : graph.inputs) {
      out_ += format("  {0} = input {1} : {2} in {3}{4}\n", name(input.value), quote(input.name),
                     to_text(input.value->type), to_text(input.range),
                     input.declared ? " declared" : "");
    }
    for (const ModuleTensor& tensor : graph.tensors) print(tensor);
    print(graph.body, "  ", "return");
    return out_ + "}\n";
  }

 private:
  std::string name(const Value* value) {
    return "%" + std::to_string(numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  template <typename Items, typename Spell>
  static std::string commas(const Items& items, Spell spell) {
    llvm::SmallVector<std::string> parts;
    for (const auto& item : items) parts.push_back(spell(item));
    return llvm::join(parts, ", ");
  }

  std::string text(llvm::ArrayRef<Operand> operands) {
    return commas(operands, [&](const Operand& operand) { return text(operand); });
  }

  std::string text(const Operand& operand) {
    if (const Value* value = operand.value()) return name(value);
    if (const auto* list = operand.as<Operand::List>()) return "[" + text(*list) + "]";
    if (const auto* flag = operand.as<bool>()) return *flag ? "true" : "false";
    if (const auto* integer = operand.as<int64_t>()) return std::to_string(*integer);
    if (const auto* real = operand.as<double>()) return float_literal(*real);
    if (const auto* string = operand.as<std::string>()) return quote(*string);
    if (const auto* dtype = operand.as<DType>()) return name_of(*dtype);
    if (const auto* device = operand.as<Device>()) return "device(" + quote(device->name) + ")";
    if (const auto* z = operand.as<std::complex<double>>()) {
      return format("complex({0}, {1})", exact_number(z->real()), exact_number(z->imag()));
    }
    return "none";
  }

  std::string text(const Argument& argument) {
    std::string prefix = argument.name.empty() ? "" : argument.name + "=";
    if (argument.access != Access::Read) {
      prefix += argument.access == Access::View ? "view " : "write ";
    }
    return prefix + text(argument.operand);
  }

  std::string text(const Location& location) const {
    const auto spell = [](const Frame& frame) {
      return format("{0}:{1}:{2} {3}", quote(frame.file), frame.line, frame.column,
                    quote(frame.function));
    };
    std::string result;
    if (!location.module_path.empty()) result = " module(" + quote(location.module_path) + ")";
    if (options_.call_stacks && location.stack) {
      return result + " at(" + commas(*location.stack, spell) + ")";
    }
    const Frame* frame = location.user_frame();
    return frame == nullptr ? result : result + " at(" + spell(*frame) + ")";
  }

  void end_line(llvm::ArrayRef<Value*> defined) {
    if (options_.comment && !defined.empty()) {
      out_ += "  // " + commas(defined, [&](const Value* v) { return options_.comment(*v); });
    }
    out_ += '\n';
  }

  void print(const ModuleTensor& tensor) {
    out_ += format("  {0} = {1}", name(tensor.value), name_of(tensor.kind));
    for (const std::string& alias : tensor.names) out_ += " " + quote(alias);
    out_ += " : " + to_text(tensor.value->type);
    if (tensor.stated) out_ += " in " + to_text(*tensor.stated);
    if (tensor.requires_grad) out_ += " requires_grad";
    if (tensor.may_be_used) out_ += " may_be_used";
    end_line(tensor.value);
  }

  void print(const Block& block, const std::string& indent, const char* terminator) {
    for (const Value* parameter : block.parameters) {
      out_ += format("{0}{1} = carried : {2}\n", indent, name(parameter), to_text(parameter->type));
    }
    for (const Node* node : block.nodes) print(*node, indent);
    out_ += format("{0}{1}({2})\n", indent, terminator, text(block.yields));
  }

  void print(const Node& node, const std::string& indent) {
    out_ += indent + commas(node.results, [&](const Value* result) { return name(result); });
    if (!node.results.empty()) out_ += " = ";
    out_ += node.overload.empty() ? node.op : node.op + "." + node.overload;
    out_ += "(" + commas(node.arguments, [&](const Argument& a) { return text(a); }) + ")";
    if (!node.results.empty()) {
      out_ += " : " + commas(node.results, [](const Value* v) { return to_text(v->type); });
    }
    if (!node.grad_enabled) out_ += " no_grad";
    if (node.autocast) out_ += " autocast(" + name_of(*node.autocast) + ")";
    out_ += text(node.location);
    for (const Block& block : node.blocks) {
      out_ += " {\n";
      print(block, indent + "  ", "yield");
      out_ += indent + "}";
    }
    end_line(node.results);
  }

  const PrintOptions& options_;
  llvm::DenseMap<const Value*, unsigned> numbers_;
  std::string out_;
};

}  // namespace

std::string to_text(const Graph& graph, const PrintOptions& options) {
  return Printer(options).print(graph);
}

}  // namespace torchvet
