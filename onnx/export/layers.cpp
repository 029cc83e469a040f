// Products, normalizations and losses.

#include <subgrad/onnx/export/symbol.hpp>

#include <cmath>
#include <numeric>

namespace subgrad::detail::onnx {
namespace {

Symbol transposed(const Symbol& x, int64_t rank) {
  if (rank < 2) fail<ShapeError>("a matrix cannot have rank ", rank);
  Ints order = Ints::filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  return node("Transpose", {x}, {{"perm", order}});
}

Symbol linear(const Call& c) {
  if (is_floating(c.work) && c.fact().shape && c.fact().rank() == 2)
    return node("Gemm", {c[0], c[1], c[2]}, {{"transB", 1}});
  const Symbol product = node("MatMul", {c[0], transposed(c[1], 2)});
  return c.has_input(2) ? product + c[2] : product;
}

Symbol attention(const Call& c) {
  const Symbol q = c[0];
  const auto for_each_head = [&](const Symbol& x) {
    if (!c.attrs.flag("grouped")) return x;
    const Symbol heads = size(q, -3);
    return node("Gather", {x, iota(heads) * size(x, -3) / heads}, {{"axis", -3}});
  };
  const Symbol k = for_each_head(c[1]);
  const Symbol v = for_each_head(c[2]);
  const Symbol given = c.scalar("scale", c.work);
  Symbol scores = node(
      "MatMul", {given ? q * given : q / node("Sqrt", {cast(size(q, -1), c.work)}), transposed(k, c.fact(1).rank())});
  const auto hide_unless = [&](const Symbol& allowed) { scores = where(allowed, scores, scores.like(-HUGE_VAL)); };
  if (c.has_input(3) && c.fact(3).dtype != DType::boolean) scores = scores + c[3];
  if (c.has_input(3) && c.fact(3).dtype == DType::boolean) hide_unless(c.raw(3));
  const auto hide_after = [&](const Symbol& last) {
    hide_unless(node("LessOrEqual", {iota(size(k, -2)), trailing(last, 1)}));
  };
  const bool from_end = c.attrs.flag("causal_from_end");
  if (c.attrs.flag("causal")) hide_after(iota(size(q, -2)));
  if (from_end) hide_after(iota(size(q, -2)) + (size(k, -2) - size(q, -2)));
  if (!c.has_input(3) && !from_end) return node("MatMul", {node("Softmax", {scores}), v});
  // A query that sees no key gives zeros.
  const Symbol blind = equal(node("ReduceMax", {scores}, {{"axes", Ints{-1}}}), -HUGE_VAL);
  return node("MatMul", {where(blind, q.like(0), node("Softmax", {where(blind, q.like(0), scores)})), v});
}

Symbol mean_over(const Symbol& x, const Ints& axes) { return node("ReduceMean", {x}, {{"axes", axes}}); }

Symbol scaled(const Call& c, const Symbol& deviation, const Symbol& variance, const Symbol& weight,
              const Symbol& bias) {
  Symbol y = deviation / node("Sqrt", {variance + c.attrs.real("eps")});
  if (weight) y = y * weight;
  return bias ? y + bias : y;
}

// ONNX's own normalizations hold `eps` as a float32 and need their weights, so the other calls are written out.

Symbol layer_norm(const Call& c) {
  const Symbol x = c[0];
  if (c.is("layer_norm") && c.work == DType::float32 && c.has_input(1)) {
    return node("LayerNormalization", {x, c[1], c[2]}, {{"epsilon", c.attrs.real("eps")}});
  }
  const Symbol deviation = c.is("layer_norm") ? x - mean_over(x, {-1}) : x;
  return scaled(c, deviation, mean_over(deviation * deviation, {-1}), c[1], c[2]);
}

Symbol batch_norm(const Call& c) {
  const Symbol x = c[0];
  const bool training = c.attrs.flag("training");
  if (!training && !(c.has_input(1) && c.has_input(2)))
    fail<ValueError>("batch_norm: it needs a mean and a variance, or training");
  if (!training && c.work == DType::float32 && c.has_input(3) && c.has_input(4)) {
    return node("BatchNormalization", {x, c[3], c[4], c[1], c[2]}, {{"epsilon", c.attrs.real("eps")}});
  }
  const auto by_channel = [&](size_t input) {
    return c.has_input(input) ? trailing(c[input], c.fact().rank() - 2) : Symbol();
  };
  Ints axes{0};
  for (int64_t axis = 2; axis < c.fact().rank(); ++axis) axes.push_back(axis);
  const Symbol deviation = x - (training ? mean_over(x, axes) : by_channel(1));
  return scaled(c, deviation, training ? mean_over(deviation * deviation, axes) : by_channel(2), by_channel(3),
                by_channel(4));
}

Symbol total(const Symbol& x) { return node("ReduceSum", {x}, {{"keepdims", 0}}); }

Symbol reduced_loss(const Call& c, const Symbol& losses) {
  const std::string& reduction = c.attrs.word("reduction");
  return reduction == "none"  ? losses
         : reduction == "sum" ? total(losses)
                              : node("ReduceMean", {losses}, {{"keepdims", 0}});
}

Symbol cross_entropy(const Call& c) {
  const int64_t axis = c.fact().rank() == 1 ? 0 : 1;
  const Symbol log_p = node("LogSoftmax", {c[0]}, {{"axis", axis}});
  const Symbol classes = log_p.ints({axis});
  const Symbol zero = log_p.like(0);
  Symbol counted;
  Symbol likelihood;
  if (is_floating(c.fact(1).dtype)) {
    likelihood = node("ReduceSum", {c[1] * where(equal(c[1], 0), zero, log_p), classes}, {{"keepdims", 0}});
  } else {
    Symbol labels = cast(c.raw(1), DType::int64);
    if (c.attrs.has("ignore_index")) counted = negated(equal(labels, c.scalar("ignore_index", DType::int64)));
    if (counted) labels = where(counted, labels, labels.like(0));
    likelihood =
        node("Squeeze", {node("GatherElements", {log_p, unsqueeze(labels, {axis})}, {{"axis", axis}}), classes});
  }
  if (const double smoothing = c.attrs.real("label_smoothing"); smoothing != 0) {
    likelihood =
        likelihood * (1 - smoothing) + node("ReduceMean", {log_p}, {{"axes", Ints{axis}}, {"keepdims", 0}}) * smoothing;
  }
  if (!counted) return reduced_loss(c, -likelihood);
  const Symbol losses = where(counted, -likelihood, zero);
  return c.attrs.word("reduction") == "mean" ? total(losses) / total(cast(counted, c.work)) : reduced_loss(c, losses);
}

Symbol binary_cross_entropy(const Call& c) {
  const Symbol x = c[0];
  return reduced_loss(c, node("Relu", {x}) - x * c[1] + node("Softplus", {-node("Abs", {x})}));
}

Symbol binary_cross_entropy_of_probabilities(const Call& c) {
  const auto floored_log = [](const Symbol& x) { return node("Max", {node("Log", {x}), x.like(-100)}); };
  const Symbol losses = (c[1] - 1) * floored_log(-c[0] + 1) - c[1] * floored_log(c[0]);
  return reduced_loss(c, c.has_input(2) ? losses * c[2] : losses);
}

Symbol squared_error(const Call& c) {
  const Symbol errors = c[0] - c[1];
  return reduced_loss(c, errors * errors);
}

}  // namespace

Exports layer_exports() {
  using enum Work;
  return {
      {"matmul wide_matmul", direct,
       [](const Call& c) {
         return node("MatMul", {c[0], c[1]});
       }},
      {"linear", direct, linear},
      {"attention", wide, attention, "scale"},
      {"layer_norm rms_norm", wide, layer_norm},
      {"batch_norm", wide, batch_norm},
      {"cross_entropy", wide, cross_entropy},
      {"binary_cross_entropy_with_logits", wide, binary_cross_entropy},
      {"binary_cross_entropy", wide, binary_cross_entropy_of_probabilities},
      {"mse_loss", wide, squared_error},
  };
}

}  // namespace subgrad::detail::onnx
