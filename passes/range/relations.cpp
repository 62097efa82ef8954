#include "passes/range/relations.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "ir/op_table.h"
#include "passes/range/matrices.h"

namespace torchvet {
namespace {

constexpr int kDeepestProof = 5;

/// A reduction whose result broadcasts back onto the rows that it came from.
struct Reduction {
  const Node* node = nullptr;
  Dims dims = 0;

  explicit operator bool() const { return node != nullptr; }
  const Operand& source() const { return node->operand(0); }
};

Reduction aligned_reduction(const Operand& operand, std::string_view operators) {
  const Node* unsqueeze = made_by(operand, "unsqueeze");
  const Node* node = made_by(unsqueeze == nullptr ? operand : unsqueeze->operand(0), operators);
  if (node == nullptr || node->spec->form == Form::Elementwise || node->input(0) == nullptr)
    return {};
  const Type& type = node->input(0)->type;
  const Dims dims = dims_of(node->operand("dim"), type);
  const bool kept = dims == kAllDims || node->operand("keepdim").number() == 1;
  // Dropping the first dimension leaves the others lined up.
  const bool leading =
      type.shape && !type.shape->empty() && dims == Dims{1} << (type.shape->size() - 1);
  const bool restored =
      unsqueeze != nullptr && dims != 0 && dims_of(unsqueeze->operand(1), type) == dims;
  const bool aligned = unsqueeze == nullptr ? kept || leading : restored && !kept;
  return aligned ? Reduction{node, dims} : Reduction{};
}

/// `reduce(source by index)[index]`: each element's segment, reduced.
struct Segments {
  const Node* scatter = nullptr;
  std::string_view how;

  const Operand& index() const { return scatter->operand(2); }
  const Operand& source() const { return scatter->operand(3); }
};

Segments segments_read_by(const Node& read) {
  const auto* indices = read.operand(1).as<Operand::List>();
  const bool by_list = read.is_any_of("index") && indices != nullptr && indices->size() == 1;
  if (!by_list && !read.is_any_of("index_select gather")) return {};
  const Node* scatter =
      made_by(read.operand(0), "index_add scatter_add scatter_reduce index_reduce");
  if (scatter == nullptr ||
      !same_value(scatter->operand(2), by_list ? indices->front() : read.operand(2)) ||
      scatter->operand(1).number() != (by_list ? 0 : read.operand(1).number())) {
    return {};
  }
  const auto* how = scatter->operand("reduce").as<std::string>();
  const bool scaled = scatter->operand("alpha").number().value_or(1) != 1;
  return scaled ? Segments{} : Segments{scatter, how == nullptr ? "sum" : std::string_view(*how)};
}

Segments segments_of(const Operand& operand) {
  const Node* read = made_by(operand, "index index_select gather");
  return read == nullptr ? Segments{} : segments_read_by(*read);
}

class Relations {
 public:
  Relations(const Node& node, const Facts& facts, Outcome& outcome)
      : node_(node), facts_(facts), outcome_(outcome), result_(outcome.results[0]) {}

  void apply() {
    const Operand& a = node_.operand(0);
    const Operand& b = node_.operand(1);
    if (node_.is_any_of("cat concat concatenate stack")) return join_rows();
    if (node_.is_any_of("index index_select gather")) return read_segments();
    if (a.value() == nullptr || b.value() == nullptr) return;
    if (node_.is_any_of("sub subtract") && is_unscaled(node_)) return subtract(a, b);
    if (node_.is_any_of("add") && is_unscaled(node_)) return add(a, b);
    if (node_.is_any_of("div divide true_divide") && node_.operand(2).is_none())
      return divide(a, b);
    if (node_.is_any_of("mul multiply")) {
      if (same_value(a, b)) narrow(0, kInf);
      scale_by_inverse_root(a, b);
      scale_by_inverse_root(b, a);
    }
  }

 private:
  void narrow(double low, double high) {
    result_.range = result_.range.meet(Range::between(low, high).join(Range::point(kNaN)));
  }

  bool never_negative(const Operand& x) const {
    const Range range = facts_.range(x);
    return range.low() >= 0 && !range.minus_inf;
  }

  /// Whether `a <= b` at every position. Rounding is monotone, so this survives it.
  bool at_most(const Operand& a, const Operand& b, int depth = 0) const {
    if (same_value(a, b)) return true;
    if (++depth > kDeepestProof) return false;
    if (const Reduction top = aligned_reduction(b, "max amax logsumexp sum")) {
      const bool covers = !top.node->is_any_of("sum") || never_negative(top.source());
      if (covers && at_most(a, top.source(), depth)) return true;
    }
    if (const Reduction bottom = aligned_reduction(a, "min amin")) {
      if (at_most(bottom.source(), b, depth)) return true;
    }
    const Node* least = made_by(a, "min amin");
    const Node* most = made_by(b, "max amax");
    if (least != nullptr && most != nullptr && least->spec->form == Form::Mixing &&
        most->spec->form == Form::Mixing && same_value(least->operand(0), most->operand(0)) &&
        least->operand(1) == most->operand(1) && least->operand(2) == most->operand(2)) {
      return true;
    }
    if (const Node* upper = made_by(b, "maximum max clamp_min clamp add abs relu")) {
      const Operand& x = upper->operand(0);
      const Operand& y = upper->operand(1);
      const bool adds = upper->is_any_of("add");
      const bool only_raises = upper->spec->form == Form::Elementwise &&
                               (adds ? is_unscaled(*upper) : upper->operand(2).is_none());
      if (only_raises &&
          (((!adds || never_negative(y)) && at_most(a, x, depth)) ||
           (y.value() != nullptr && (!adds || never_negative(x)) && at_most(a, y, depth)))) {
        return true;
      }
    }
    if (const Node* lower = made_by(a, "minimum min clamp_max")) {
      if (lower->spec->form == Form::Elementwise &&
          (at_most(lower->operand(0), b, depth) || at_most(lower->operand(1), b, depth))) {
        return true;
      }
    }
    const Segments segments = segments_of(b);
    const bool adds_up = segments.how == "sum" && never_negative(segments.source()) &&
                         never_negative(segments.scatter->operand(0));
    return (adds_up || segments.how == "amax") && at_most(a, segments.source(), depth);
  }

  /// The largest that `|x| / scale` can be, where `scale` is a norm of `x` or no smaller than one.
  /// With `squared`, the root of `scale` is meant.
  double ratio_bound(const Operand& x, const Operand& scale, bool squared, int depth = 0) const {
    if (++depth > kDeepestProof) return kInf;
    if (const Node* guard = made_by(scale, "add clamp_min clamp maximum")) {
      const bool only_raises = guard->is_any_of("add")
                                   ? is_unscaled(*guard) && never_negative(guard->operand(1))
                                   : guard->operand(2).is_none();
      return only_raises ? ratio_bound(x, guard->operand(0), squared, depth) : kInf;
    }
    if (squared) {
      const Reduction sum = aligned_reduction(scale, "sum mean");
      const Operand* root = root_of_square(sum ? sum.source() : scale, facts_);
      if (root == nullptr || !same_value(*root, x)) return kInf;
      if (!sum || sum.node->is_any_of("sum")) return 1;
      const int64_t count = count_along(sum.dims, sum.node->input(0)->type);
      return count > 0 ? std::sqrt(static_cast<double>(count)) : kInf;
    }
    if (const Node* root = made_by(scale, "sqrt"))
      return ratio_bound(x, root->operand(0), true, depth);
    if (const Reduction norm = aligned_reduction(scale, "norm linalg_vector_norm")) {
      return same_value(norm.source(), x) && norm.node->operand(1).number().value_or(2) >= 1 ? 1
                                                                                             : kInf;
    }
    const Reduction top = aligned_reduction(scale, "max amax sum");
    const Node* size = made_by(top ? top.source() : scale, "abs");
    return size != nullptr && same_value(size->operand(0), x) ? 1 : kInf;
  }

  /// A square that underflows is lost from its norm, so the bound needs the divisor well above 0.
  void bound_ratio(double bound, double least_divisor) {
    const DType dtype = node_.results[0]->type.dtype;
    const double lost = bound * std::sqrt(limits(dtype).tiniest) / least_divisor;
    const double slack = 1 + 8 * epsilon(dtype) + 1e-3;
    const double largest = (lost < 0.01 ? bound : 4 * std::max(bound, lost)) * slack;
    if (largest > limits(dtype).highest) return;
    const Range specials = result_.range.non_finite_part();
    narrow(-largest, largest);
    result_.range |= specials;
  }

  void scale_by_inverse_root(const Operand& x, const Operand& factor) {
    const Node* inverse = made_by(factor, "rsqrt");
    if (inverse == nullptr) return;
    bound_ratio(ratio_bound(x, inverse->operand(0), true), 1 / facts_.range(factor).magnitude());
  }

  void divide(const Operand& a, const Operand& b) {
    const double least_divisor = facts_.range(b).without_zero().least_magnitude();
    if (never_negative(a) && at_most(a, b)) {
      const bool gets_inf = facts_.range(a).has_inf();
      narrow(0, 1);
      llvm::erase_if(outcome_.hazards,
                     [](const Hazard& h) { return h.kind == Hazard::Kind::Overflow; });
      result_.range.plus_inf = false;
      result_.range.nan |= gets_inf;
      const Reduction sum = aligned_reduction(b, "sum");
      if (sum && same_value(sum.source(), a) && !facts_.range(b).has_inf()) {
        const double count = static_cast<double>(count_along(sum.dims, a.value()->type));
        const Range largest = Range::between(count > 0 ? 0.99 / count : 0, 1);
        result_.rows.push_back({sum.dims, largest.join(result_.range.non_finite_part()), 1.01});
      }
    } else {
      const double bound = ratio_bound(a, b, false);
      if (bound == kInf) return;
      bound_ratio(bound, least_divisor);
    }
    // With a bounded quotient, backward overflows only where 1 / b does.
    const Range tiny = Range::symmetric(16 / limits(node_.results[0]->type.dtype).highest);
    for (Hazard& hazard : outcome_.gradient_hazards) {
      if (hazard.operand == 1 && hazard.kind != Hazard::Kind::Inherited) {
        hazard.region = hazard.region.meet(tiny);
      }
    }
    llvm::erase_if(outcome_.gradient_hazards, [](const Hazard& h) { return h.region.empty(); });
  }

  void subtract(const Operand& a, const Operand& b) {
    if (at_most(a, b)) narrow(-kInf, 0);
    if (at_most(b, a)) narrow(0, kInf);
    const Reduction extreme = aligned_reduction(b, "max amax min amin");
    if (!extreme || !same_value(extreme.source(), a)) return;
    const bool finite = facts_.range(b).is_finite();
    result_.rows.push_back(
        {extreme.dims, finite ? Range::point(0) : Range{.zero = true, .nan = true}});
  }

  /// For `exp(x - m)`, the subtraction.
  static const Node* shift_under_exp(const Operand& operand) {
    const Node* exp = made_by(operand, "exp");
    const Node* shift = exp == nullptr ? nullptr : made_by(exp->operand(0), "sub subtract");
    return shift != nullptr && is_unscaled(*shift) ? shift : nullptr;
  }

  /// One term of `exp(x - m) + exp(y - m)` is 1 if `m` is the larger of the two.
  void add(const Operand& a, const Operand& b) {
    const Node* left = shift_under_exp(a);
    const Node* right = shift_under_exp(b);
    if (left == nullptr || right == nullptr || !same_value(left->operand(1), right->operand(1)))
      return;
    const Node* larger = made_by(left->operand(1), "maximum max");
    if (larger == nullptr || larger->spec->form != Form::Elementwise) return;
    for (const size_t first : {0, 1}) {
      if (same_value(larger->operand(first), left->operand(0)) &&
          same_value(larger->operand(1 - first), right->operand(0))) {
        narrow(1, kInf);
      }
    }
  }

  /// A segment that is read back by the same index holds at least one element.
  void read_segments() {
    const Segments sums = segments_read_by(node_);
    if (sums.how != "sum" || !never_negative(sums.source()) ||
        !never_negative(sums.scatter->operand(0))) {
      return;
    }
    narrow(facts_.range(sums.source()).low(), kInf);
    const Node* shift = shift_under_exp(sums.source());
    const Segments tops = shift == nullptr ? Segments{} : segments_of(shift->operand(1));
    if (tops.how == "amax" && tops.scatter->operand("include_self").number() == 0 &&
        same_value(tops.index(), sums.index()) && same_value(tops.source(), shift->operand(0))) {
      narrow(1, kInf);
    }
  }

  /// Each row along the joined dimension has an element of every part.
  void join_rows() {
    const auto* parts = node_.operand(0).as<Operand::List>();
    const Operand dim = node_.operand(1).is_none() ? Operand{int64_t{0}} : node_.operand(1);
    const Dims dims = dims_of(dim, node_.results[0]->type);
    if (parts == nullptr || dims == 0) return;
    Abstract candidates{.range = result_.range};
    for (const Operand& part : *parts) {
      if (part.value() == nullptr || part.value()->type.count() <= 0) continue;
      const Abstract& known = facts_[*part.value()];
      const Range some = node_.is_any_of("stack") ? known.range : known.some_along(dims);
      candidates.rows.push_back({dims, some.rounded(node_.results[0]->type.dtype)});
    }
    const Range best = candidates.some_along(dims);
    if (best != result_.range) result_.rows.push_back({dims, best});
  }

  const Node& node_;
  const Facts& facts_;
  Outcome& outcome_;
  Abstract& result_;
};

}  // namespace

void apply_relations(const Node& node, const Facts& facts, Outcome& outcome) {
  if (node.spec == nullptr || node.results.size() != 1 || !node.results[0]->type.is_numeric())
    return;
  Relations(node, facts, outcome).apply();
  double& floor = outcome.results[0].eigenvalue_floor;
  floor = std::max(floor, eigenvalue_floor(node, facts));
}

}  // namespace torchvet
