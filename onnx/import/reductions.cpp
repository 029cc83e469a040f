// Reductions, scans, and the other ops along axes.

#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {
namespace {

/// None for all axes. In ONNX an empty list means that too, unless `noop_with_empty_axes` is set.
Value axes_of(const Node& n) {
  const Value axes = n.moved("axes", n.is("ReduceSum") ? 13 : 18, 1);
  if (n.flag("noop_with_empty_axes")) return axes ? axes : integers({});
  if (!axes) return axes;
  const Value empty = equal(count(axes), 0);
  if (empty.is_known()) return empty.is(1) ? Value() : axes;
  return list({axes, iota(where(empty, size(sizes(n[0]), 0), 0))});
}

Value reduce(const Node& n) {
  const Value x = n[0];
  const Value axes = axes_of(n);
  const auto over = [&](const char* op, Value y) {
    return call(op, {y}, {{"axes", axes}, {"keepdims", n.flag("keepdims", true)}});
  };
  // ONNX keeps the dtype where we would widen it or make it floating.
  const auto kept = [&](Value y) { return cast(y, x.dtype()); };
  if (n.is("ReduceMin")) return over("reduce_min", x);
  if (n.is("ReduceMax")) return over("reduce_max", x);
  if (n.is("ReduceSum")) return kept(over("sum", x));
  if (n.is("ReduceProd")) return kept(over("prod", x));
  if (n.is("ReduceL1")) return kept(over("sum", call("abs", {x})));
  if (n.is("ReduceSumSquare")) return kept(over("sum", call("square", {x})));
  const Value real = is_floating(x.dtype()) ? x : cast(x, DType::float64);
  if (n.is("ReduceLogSum")) return kept(call("log", {over("sum", real)}));
  return kept(over(n.is("ReduceMean") ? "mean" : n.is("ReduceL2") ? "norm" : "logsumexp", real));
}

Value arg_extreme(const Node& n) {
  const int64_t axis = n.integer("axis", 0);
  const bool last = n.flag("select_last_index");
  const Value index =
      call(n.is("ArgMin") ? "argmin" : "argmax", {last ? call("flip", {n[0]}, {{"axes", Ints{axis}}}) : n[0]},
           {{"axis", axis}, {"keepdims", n.flag("keepdims", true)}});
  return last ? size(n[0], axis) - 1 - index : index;
}

Value scan(const Node& n) {
  const Value y = call(n.is("CumSum") ? "cumsum" : "cumprod", {n[0]},
                       {{"axis", n[1]}, {"exclusive", n.flag("exclusive")}, {"reverse", n.flag("reverse")}});
  return cast(y, n[0].dtype());
}

Value softmax_along(const Node& n, Value x, int64_t axis) {
  if (n.is("Softmax")) return softmax(x, axis);
  if (n.is("LogSoftmax")) return call("log_softmax", {x}, {{"axis", axis}});
  const Value winner = call("argmax", {x}, {{"axis", axis}, {"keepdims", true}});
  return cast(equal(winner, trailing(iota(size(x, axis)), x.rank() - 1 - x.axis(axis))), x.dtype());
}

Value softmax_node(const Node& n) {
  const Value x = n[0];
  const int64_t axis = n.integer("axis", n.opset < 13 ? 1 : -1);
  if (n.opset >= 13 || axis == -1 || x.axis(axis) == x.rank() - 1) return softmax_along(n, x, axis);
  // Before opset 13, the axis and all after it count as one.
  return reshape(softmax_along(n, reshape(x, {count(x, 0, axis), count(x, axis)}), 1), {sizes(x)});
}

ValueList top_k(const Node& n) {
  const Term k = n.opset < 10 ? Term(n.get<int64_t>("k")) : Term(n[1]);
  return call(2, "topk", {n[0]}, {{"k", k}, {"axis", n.integer("axis", -1)}, {"largest", n.flag("largest", true)}});
}

Value global_pool(const Node& n) {
  const Ints axes = axes_between(2, n[0].rank());
  if (!n.is("GlobalLpPool"))
    return call(n.is("GlobalMaxPool") ? "reduce_max" : "mean", {n[0]}, {{"axes", axes}, {"keepdims", true}});
  const double p = n.opset < 2 ? n.real("p", 2) : static_cast<double>(n.integer("p", 2));
  return call("norm", {n[0]}, {{"axes", axes}, {"keepdims", true}, {"p", p}});
}

Value lp_normalization(const Node& n) {
  const Value norm =
      call("norm", {n[0]}, {{"axes", Ints{n.integer("axis", -1)}}, {"keepdims", true}, {"p", n.integer("p", 2)}});
  return n[0] / where(equal(norm, 0), 1, norm);
}

Value mean_variance_normalization(const Node& n) {
  const Ints listed = n.has("axes") ? n.get<Ints>("axes") : Ints{0, 2, 3};
  const Axes axes = listed.empty() ? Axes(all_axes) : listed;
  const auto over = [&](const char* op) { return call(op, {n[0]}, {{"axes", axes}, {"keepdims", true}}); };
  return (n[0] - over("mean")) / (over("stddev") + n.real("epsilon", 1e-9));
}

}  // namespace

Value softmax(Value x, int64_t axis) {
  if (x.dtype() != DType::float16) return call("softmax", {x}, {{"axis", axis}});
  const Value powers =
      call("exp", {x - call("reduce_max", {call("detach", {x})}, {{"axes", Ints{axis}}, {"keepdims", true}})});
  const Value total = call("sum", {powers}, {{"axes", Ints{axis}}, {"keepdims", true}, {"dtype", DType::float32}});
  // The total of a long axis may not fit.
  const Value rounded = cast(total, DType::float16);
  return cast(powers / where(call("isinf", {rounded}), total, rounded), DType::float16);
}

Translations reduction_translations() {
  return {
      {"ReduceMin ReduceMax ReduceSum ReduceProd ReduceMean ReduceL1 ReduceL2 ReduceLogSumExp", reduce},
      {"ReduceSumSquare ReduceLogSum", reduce, widens},
      {"ArgMin ArgMax", arg_extreme},
      {"CumSum CumProd", scan},
      {"LogCumSumExp",
       [](const Node& n) {
         return call("logcumsumexp", {n[0]}, {{"axis", n.integer("axis", 0)}});
       }},
      {"Softmax LogSoftmax Hardmax", softmax_node},
      {"TopK", top_k},
      {"GlobalAveragePool GlobalMaxPool GlobalLpPool", global_pool},
      {"LpNormalization", lp_normalization, widens},
      {"MeanVarianceNormalization", mean_variance_normalization, widens},
  };
}

}  // namespace subgrad::detail::onnx
