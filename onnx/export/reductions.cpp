// Reductions, scans and sorting.

#include <subgrad/onnx/export/symbol.hpp>

#include <cmath>

namespace subgrad::detail::onnx {
namespace {

/// How many elements each result of the reduction takes.
Symbol count(const Call& c, const Symbol& x) {
  const Symbol axes = c.list("axes");
  return cast(axes ? node("ReduceProd", {node("Gather", {sizes(x), axes})}, {{"keepdims", 0}}) : node("Size", {x}),
              x.dtype);
}

Symbol reduced(const Call& c, const char* op, const Symbol& x, bool keepdims) {
  Attributes attrs = {{"keepdims", keepdims ? 1 : 0}};
  const bool linked = link_of(c.step, "axes") != nullptr;
  if (op == std::string_view("ReduceSum") || linked) {
    const Symbol axes = c.list("axes");
    attrs["noop_with_empty_axes"] = axes ? 1 : 0;
    // In this opset only a sum takes its axes from a tensor. The one other op that is asked to is the mean.
    const Symbol total = node("ReduceSum", {x, axes}, attrs);
    return op == std::string_view("ReduceSum") ? total : total / count(c, x);
  }
  if (!c.attrs.has("axes")) return node(op, {x}, attrs);
  // To these nodes an empty list would mean all axes.
  if (c.attrs.integers("axes").empty()) return node(op, {trailing(x, 1)}, {{"axes", Ints{-1}}, {"keepdims", 0}});
  attrs["axes"] = c.attrs.integers("axes");
  return node(op, {x}, attrs);
}

Symbol reduced(const Call& c, const char* op, const Symbol& x) { return reduced(c, op, x, c.attrs.flag("keepdims")); }

/// As `work`, by way of the dtype that the step asks for.
Symbol terms(const Call& c) { return cast(cast(c.raw(0), c.attrs.optional_dtype().value_or(c.work)), c.work); }

Symbol mean(const Call& c) {
  return reduced(c, "ReduceMean", is_floating(c.fact().dtype) ? terms(c) : cast(c.raw(0), DType::float64));
}

Symbol spread(const Call& c) {
  const Symbol x = c[0];
  const Symbol deviation = x - reduced(c, "ReduceMean", x, true);
  const Symbol variance = reduced(c, "ReduceSum", deviation * deviation) /
                          node("Max", {count(c, x) - c.attrs.real("correction"), x.like(0)});
  return c.is("var") ? variance : node("Sqrt", {variance});
}

Symbol norm(const Call& c) {
  const Symbol x = c[0];
  const double p = c.attrs.real("p");
  if (p == 1 || p == 2) return reduced(c, p == 1 ? "ReduceL1" : "ReduceL2", x);
  if (p == 0) return reduced(c, "ReduceSum", cast(negated(equal(x, 0)), x.dtype));
  if (std::isinf(p)) return reduced(c, p > 0 ? "ReduceMax" : "ReduceMin", node("Abs", {x}));
  return node("Pow", {reduced(c, "ReduceSum", node("Pow", {node("Abs", {x}), x.like(p)})), x.like(1 / p)});
}

Symbol truth(const Call& c) {
  const Symbol holds = cast(c.raw(0), DType::boolean);
  const Symbol found = reduced(c, "ReduceSum", cast(c.is("any") ? holds : negated(holds), DType::int64));
  return c.is("any") ? found > 0 : equal(found, 0);
}

Symbol arg_extreme(const Call& c) {
  const char* const op = c.is("argmin") ? "ArgMin" : "ArgMax";
  const Symbol x = c[0];
  const bool keepdims = c.attrs.flag("keepdims");
  if (c.attrs.has("axis")) return node(op, {x}, {{"axis", c.attrs.integer("axis")}, {"keepdims", keepdims ? 1 : 0}});
  const Symbol index = node(op, {reshape(x, x.ints({-1}))}, {{"keepdims", 0}});
  return keepdims ? trailing(index, c.fact().rank()) : index;
}

/// Opset 17 has no scan but the sum. The others double the reach of each element until it spans the axis.
class Doubling {
 public:
  explicit Doubling(const Call& c) : Doubling(c, c.attrs.integer("axis")) {}
  Doubling(const Call& c, int64_t axis)
      : result_(c.facts.at(c.step.outputs[0])), axis_(axis), reverse_(c.attrs.flag("reverse")) {
    if (length() == any_size) unsupported("along an axis of free size");
  }

  int64_t length() const { return result_.size(axis_); }

  /// Each element moves on by `distance`, and `fill` takes the places that they leave.
  Symbol shifted(const Symbol& x, int64_t distance, Scalar fill) const {
    Ints pads = Ints::filled(2 * result_.rank(), 0);
    pads[checked_axis(axis_, *result_.shape) + (reverse_ ? result_.rank() : 0)] = distance;
    const int64_t start = reverse_ ? distance : 0;
    return node("Slice", {node("Pad", {x, x.ints(pads), x.like(fill)}), x.ints({start}), x.ints({start + length()}),
                          x.ints({axis_})});
  }

 private:
  const Fact& result_;
  int64_t axis_;
  bool reverse_;
};

/// What a scan gives for no elements.
Scalar identity_of(const Call& c) {
  if (c.is("cumprod")) return 1;
  if (c.is("segment_cumsum")) return 0;
  const DType dtype = c.fact().dtype;
  const bool low = c.is("cummax segment_cummax logcumsumexp");
  if (is_floating(c.work)) return low ? -HUGE_VAL : HUGE_VAL;
  if (dtype == DType::boolean || dtype == DType::uint8) return low ? 0 : dtype == DType::uint8 ? 255 : 1;
  const int64_t highest = INT64_MAX >> (64 - 8 * item_size(dtype));
  return low ? -highest - 1 : highest;
}

Symbol running(const Call& c) {
  const Doubling scan(c);
  Symbol y = terms(c);
  for (int64_t reach = 1; reach < scan.length(); reach *= 2) {
    const Symbol earlier = scan.shifted(y, reach, identity_of(c));
    y = c.is("logcumsumexp") ? log_add_exp(y, earlier)
                             : node(c.is("cumprod")  ? "Mul"
                                    : c.is("cummin") ? "Min"
                                                     : "Max",
                                    {y, earlier});
  }
  return c.attrs.flag("exclusive") ? scan.shifted(y, 1, identity_of(c)) : y;
}

Symbol segment_scan(const Call& c) {
  const Doubling scan(c, c.fact(1).rank() - 1);
  const Symbol ids = trailing(cast(c.raw(1), DType::int64), c.fact().rank() - c.fact(1).rank());
  // Whether the element that is `reach` places earlier is in the same segment. What fills the ends changes nothing.
  const Symbol adjoins = cast(equal(ids, scan.shifted(ids, 1, 0)), DType::int64);
  Symbol joined = adjoins;
  Symbol y = c[0];
  const char* const op = c.is("segment_cumsum") ? "Add" : c.is("segment_cummin") ? "Min" : "Max";
  for (int64_t reach = 1; reach < scan.length(); reach *= 2) {
    if (reach > 1) joined = joined * scan.shifted(joined, reach / 2, 0);
    y = where(joined > 0, node(op, {y, scan.shifted(y, reach, identity_of(c))}), y);
  }
  return c.attrs.flag("exclusive") ? where(adjoins > 0, scan.shifted(y, 1, identity_of(c)), y.like(identity_of(c))) : y;
}

Symbol linear_scan(const Call& c) {
  const Doubling scan(c);
  Symbol a = node("Expand", {c[0], sizes(c.raw(1))});
  Symbol h = node("Expand", {c[1], sizes(a)});
  // The first step multiplies by 0 too, which a NaN must survive.
  if (scan.length() == 1) return a * 0 + h;
  for (int64_t reach = 1; reach < scan.length(); reach *= 2) {
    if (reach > 1) a = a * scan.shifted(a, reach / 2, 1);
    h = a * scan.shifted(h, reach, 0) + h;
  }
  return h;
}

Symbols top_k(const Call& c) {
  const Symbol x = c[0];
  const int64_t axis = c.attrs.integer("axis");
  const bool largest = c.attrs.flag(c.is("sort") ? "descending" : "largest");
  return c.emitter.add("TopK", {x, c.is("sort") ? trailing(size(x, axis), 1) : c.list("k")},
                       {{"axis", axis}, {"largest", largest ? 1 : 0}}, {x.dtype, DType::int64});
}

Symbol searchsorted(const Call& c) {
  const Symbol sorted = c.fact().rank() == 1 ? c[0] : unsqueeze(c[0], {-2});
  const Symbol before = node(c.attrs.flag("right") ? "LessOrEqual" : "Less", {sorted, trailing(c[1], 1)});
  return node("ReduceSum", {cast(before, DType::int64), sorted.ints({-1})}, {{"keepdims", 0}});
}

}  // namespace

Exports reduction_exports() {
  using enum Work;
  return {
      {"sum", direct, [](const Call& c) { return reduced(c, "ReduceSum", terms(c)); }, "axes"},
      {"mean", direct, mean, "axes"},
      {"prod", direct, [](const Call& c) { return reduced(c, "ReduceProd", terms(c)); }},
      {"reduce_min reduce_max", direct,
       [](const Call& c) { return reduced(c, c.is("reduce_min") ? "ReduceMin" : "ReduceMax", c[0]); }},
      {"logsumexp", direct, [](const Call& c) { return reduced(c, "ReduceLogSumExp", c[0]); }},
      {"var stddev", wide, spread, "axes"},
      {"norm", wide, norm},
      {"any all", result, truth, "axes"},
      {"argmin argmax", inputs, arg_extreme},
      {"softmax log_softmax", direct,
       [](const Call& c) {
         return node(c.is("softmax") ? "Softmax" : "LogSoftmax", {c[0]}, {{"axis", c.attrs.integer("axis")}});
       }},
      {"cumsum", wide,
       [](const Call& c) {
         return node("CumSum", {terms(c), c.scalar("axis", DType::int64)},
                     {{"exclusive", c.attrs.flag("exclusive") ? 1 : 0}, {"reverse", c.attrs.flag("reverse") ? 1 : 0}});
       },
       "axis"},
      {"cumprod cummin cummax logcumsumexp", wide, running},
      {"segment_cumsum segment_cummin segment_cummax", wide, segment_scan},
      {"linear_scan", wide, linear_scan},
      {"sort topk", wide, top_k, "k"},
      {"searchsorted", inputs, searchsorted},
  };
}

}  // namespace subgrad::detail::onnx
