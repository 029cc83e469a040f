// Products, normalizations, losses and quantization.

#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {
namespace {

double epsilon(const Node& n) { return n.real("epsilon", 1e-5F); }

/// Whether `x` is sure to be a vector that does not broadcast.
bool is_full_vector(Value x) { return x.fact().shape && x.rank() == 1 && x.fact().size(0) > 1; }

Value gemm(const Node& n) {
  const auto transposed_if = [](bool flag, Value x) { return flag ? call("transpose", {x}) : x; };
  const Value a = transposed_if(n.flag("transA") && (n.opset < 29 || n[0].rank() > 1), n[0]);
  const double alpha = n.real("alpha", 1);
  const double beta = n.real("beta", 1);
  const Value c = beta == 0 ? Value() : n.optional(2);
  if (alpha == 1 && beta == 1 && c && is_full_vector(c))
    return call("linear", {a, transposed_if(!n.flag("transB"), n[1]), c});
  const auto scaled = [](Value x, double factor) {
    return (factor == 1 || is_floating(x.dtype()) ? x : cast(x, DType::float64)) * factor;
  };
  const Value product = scaled(call("matmul", {a, transposed_if(n.flag("transB"), n[1])}), alpha);
  return cast(c ? product + scaled(c, beta) : product, a.dtype());
}

ValueList batch_normalization(const Node& n) {
  if (!n.flag("spatial", true)) unsupported("that is not spatial");
  if (n.opset < 14 && n.wants(1)) unsupported("in training before opset 14");
  // A vector is a batch with one channel.
  const bool has_channels = n[0].fact().shape && n[0].rank() > 1;
  const Value x = has_channels ? n[0] : reshape(n[0], {size(n[0], 0), count(n[0], 1, 2), count(n[0], 2)});
  const bool training = n.flag("training_mode");
  // Our op does not train on one value a channel. Two copies of it have the same statistics.
  const bool may_be_single = training && !(size(x, 0) > 1).is(1) && !(count(x, 2) > 1).is(1);
  Value y = x;
  if (may_be_single) {
    const Value batch = where(equal(size(x, 0) * count(x, 2), 1), 2, size(x, 0));
    y = call("broadcast_to", {x}, {{"shape", list({batch, sizes(x, 1)})}});
  }
  y = call("batch_norm", {y, n[3], n[4], n[1], n[2]}, {{"eps", epsilon(n)}, {"training", training}});
  if (may_be_single) y = reshape(slice(y, 0, 0, size(x, 0)), {sizes(x)});
  y = cast(has_channels ? y : reshape(y, {sizes(n[0])}), x.dtype());
  if (!training) return {y};
  Ints axes = axes_between(0, x.rank());
  axes.erase_at(x.axis(1));
  const double momentum = n.real("momentum", 0.9F);
  const auto running = [&](Value old, const char* op) {
    return cast(old * momentum + call(op, {call("detach", {x})}, {{"axes", axes}}) * (1 - momentum), old.dtype());
  };
  return {y, running(n[3], "mean"), running(n[4], "var")};
}

ValueList layer_normalization(const Node& n) {
  const Value x = n[0];
  const char* const op = n.is("RMSNormalization") ? "rms_norm" : "layer_norm";
  const int64_t axis = n.integer("axis", -1);
  const bool last = axis == -1 || x.axis(axis) == x.rank() - 1;
  const Value bias = n.optional(2);
  Value y;
  if (last && is_full_vector(n[1]) && (!bias || is_full_vector(bias))) {
    y = call(op, {x, n[1], bias}, {{"eps", epsilon(n)}});
  } else {
    y = call(op, {reshape(x, {sizes(x, 0, axis), count(x, axis)})}, {{"eps", epsilon(n)}});
    y = reshape(y, {sizes(x)}) * n[1] + (bias ? Term(bias) : Term(0));
  }
  y = cast(y, n[1].dtype());
  if (!n.wants(1) && !n.wants(2)) return {y};
  const Value stashed = cast(x, n.dtype("stash_type", DType::float32));
  const Ints axes = axes_between(x.axis(axis), x.rank());
  const auto over = [&](const char* statistic) {
    return call(statistic, {stashed}, {{"axes", axes}, {"keepdims", true}});
  };
  return {y, over("mean"), call("rsqrt", {over("var") + epsilon(n)})};
}

Value group_normalization(const Node& n) {
  const Value x = n[0];
  if (n.is("InstanceNormalization")) return call("instance_norm", {x, n[1], n[2]}, {{"eps", epsilon(n)}});
  const int64_t groups = n.positive("num_groups");
  // Before opset 21, the scale and the bias have an element for each group, not for each channel.
  const auto by_channel = [&](Value z) {
    return n.opset < 21 ? take(z, floor_divide(iota(size(x, 1)) * groups, size(x, 1)), 0) : z;
  };
  return call("group_norm", {x, by_channel(n[1]), by_channel(n[2])}, {{"groups", groups}, {"eps", epsilon(n)}});
}

/// `op` takes scores, labels and perhaps the weights of the classes.
Value labelled_loss(const Node& n, const char* op) {
  const auto ignored = n.has("ignore_index") ? std::optional(n.get<int64_t>("ignore_index")) : std::nullopt;
  return call(op, n.optional(2) ? ValueList{n[0], n[1], n[2]} : ValueList{n[0], n[1]},
              {{"ignore_index", ignored}, {"reduction", n.choice("reduction", "mean sum none")}});
}

ValueList softmax_cross_entropy(const Node& n) {
  return {labelled_loss(n, n.optional(2) ? "weighted_cross_entropy" : "cross_entropy"),
          call("log_softmax", {n[0]}, {{"axis", 1}})};
}

/// A scale or a zero point, laid against `x`: one for all, one for each place along the axis, or one for each block.
Value against(const Node& n, Value x, Value setting) {
  const int64_t axis = n.integer("axis", 1);
  if (n.integer("block_size", 0) > 0)
    return take(setting, floor_divide(iota(size(x, axis)), n.positive("block_size")), axis);
  return count(setting).is(1) ? reshape(setting, {integers({})}) : trailing(setting, x.rank() - 1 - x.axis(axis));
}

Value quantize(const Node& n) {
  const DType dtype = n.optional(2)            ? n[2].dtype()
                      : n.flag("output_dtype") ? n.dtype("output_dtype", {})
                                               : DType::uint8;
  if (!is_integer(dtype)) unsupported("to ", dtype);
  const DType precision = n.flag("precision") ? n.dtype("precision", {}) : n[1].dtype();
  Value y = cast(call("round", {cast(n[0], precision) / cast(against(n, n[0], n[1]), precision)}), DType::float64);
  if (n.optional(2)) y = y + against(n, n[0], n[2]);
  const double steps = item_size(dtype) == 1 ? 256 : 65536;
  const double lowest = dtype == DType::uint8 ? 0 : -steps / 2;
  return cast(call("clamp", {y}, {{"min", lowest}, {"max", lowest + steps - 1}}), dtype);
}

Value dequantize(const Node& n) {
  const Value steps = cast(n[0], DType::int32) - (n.optional(2) ? Term(against(n, n[0], n[2])) : Term(0));
  const DType dtype = n.flag("output_dtype") ? n.dtype("output_dtype", {}) : n[1].dtype();
  return cast(cast(steps, DType::float32) * against(n, n[0], n[1]), dtype);
}

/// To uint8, over the range of the values and 0.
ValueList quantize_dynamically(const Node& n) {
  const auto byte = [](Value x) { return call("clamp", {x}, {{"min", 0}, {"max", 255}}); };
  const Value low = minimum(call("reduce_min", {n[0]}), 0);
  const Value range = maximum(call("reduce_max", {n[0]}), 0) - low;
  const Value scale = where(equal(range, 0), 1, range / 255);
  const Value zero = byte(call("round", {0 - low / scale}));
  return {cast(byte(call("round", {n[0] / scale}) + zero), DType::uint8), scale, cast(zero, DType::uint8)};
}

Value matmul_integer(const Node& n) {
  const auto centred = [&](size_t side) {
    const Value zero = n.optional(2 + side);
    if (!zero) return n[side];
    const Value x = cast(n[side], DType::int16);
    // A vector of zero points has one for each row of the first matrix, or for each column of the second.
    const Value shifted = x - trailing(zero, side == 0 && zero.rank() == 1 ? 1 : 0);
    // They must not make a matrix of a vector.
    return x.fact().shape && x.rank() > 1 ? shifted : reshape(shifted, {sizes(x)});
  };
  const Value left = centred(0);
  const Value zero = n.optional(3);
  if (!zero || !n[1].fact().shape || n[1].rank() != 2 || zero.rank() > 1)
    return call("wide_matmul", {left, centred(1)});
  // A weight is large, so it is read as it is, and its zero points are taken off the result.
  const Value product = call("wide_matmul", {left, n[1]});
  if (zero.is(0)) return product;
  return product - call("sum", {left}, {{"axes", Ints{-1}}, {"keepdims", true}}) * zero;
}

}  // namespace

Translations layer_translations() {
  return {
      {"MatMul",
       [](const Node& n) {
         return call("matmul", {n[0], n[1]});
       }},
      {"Gemm", gemm, widens},
      {"BatchNormalization", batch_normalization, {.first_setting = 3}},
      {"LayerNormalization RMSNormalization", layer_normalization},
      {"InstanceNormalization GroupNormalization", group_normalization, widens},
      {"NegativeLogLikelihoodLoss",
       [](const Node& n) { return labelled_loss(n, "nll_loss"); },
       {.widens = true, .first_setting = 1}},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, {.widens = true, .first_setting = 1}},
      {"QuantizeLinear", quantize, {.first_setting = 1}},
      {"DequantizeLinear", dequantize, {.first_setting = 1}},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", matmul_integer},
  };
}

}  // namespace subgrad::detail::onnx
