#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/logic.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/linalg/matmul.hpp>
#include <subgrad/ops/nn/attention.hpp>
#include <subgrad/ops/nn/layer_inputs.hpp>
#include <subgrad/ops/nn/softmax.hpp>
#include <subgrad/ops/random/random.hpp>
#include <subgrad/ops/reduce/extremes.hpp>
#include <subgrad/ops/reduce/sum.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/ops/shape/creation.hpp>
#include <subgrad/ops/shape/join.hpp>
#include <subgrad/ops/shape/rearrange.hpp>
#include <subgrad/ops/shape/views.hpp>
#include <subgrad/ops/table/rows.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

struct Operands {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor mask;
  /// The number of the first query, for the causal mask.
  int64_t first = 0;

  bool has_empty() const { return q.numel() == 0 || k.numel() == 0 || v.numel() == 0; }
};

struct Settings {
  /// The leading axes of the result.
  Shape heads;
  DType compute;
  /// The last key that the first query sees, if not all.
  std::optional<int64_t> diagonal;
  double scale;
  bool grouped;

  kernels::Attention kernel() const { return {diagonal.value_or(INT64_MAX / 2), scale}; }
  Shape matrices(int64_t rows, int64_t cols) const {
    Shape shape = heads;
    shape.push_back(rows);
    shape.push_back(cols);
    return shape;
  }
};

Shape leading_axes(const Tensor& x) { return Shape(std::span<const int64_t>(x.shape()).first(x.shape().size() - 2)); }

double scale_of(const Tensor& q, const AttentionOptions& options) {
  return options.scale.value_or(1 / std::sqrt(std::max(1.0, static_cast<double>(q.size(-1)))));
}

Settings checked_settings(const Operands& in, DType dtype, const AttentionOptions& options) {
  if (in.q.rank() < 2 || in.k.rank() < 2 || in.v.rank() < 2 || in.q.size(-1) != in.k.size(-1) ||
      in.k.size(-2) != in.v.size(-2)) {
    fail<ShapeError>("q, k and v must be [..., queries, width], [..., keys, width] and [..., keys, any], not ",
                     in.q.shape(), ", ", in.k.shape(), " and ", in.v.shape());
  }
  const double scale = scale_of(in.q, options);
  if (!std::isfinite(scale)) fail<ValueError>("the scale must be finite, not ", scale);
  if (in.q.rank() > 2 && in.k.rank() > 2 && in.k.size(-3) > 1 && in.q.size(-3) > in.k.size(-3)) {
    fail<ShapeError>("shapes ", in.q.shape(), " and ", in.k.shape(),
                     " do not broadcast; if the keys have fewer heads, set grouped");
  }
  std::optional<int64_t> diagonal;
  if (options.causal_from_end) diagonal = in.k.size(-2) - in.q.size(-2);
  if (options.causal) diagonal = std::min<int64_t>(diagonal.value_or(0), 0);
  Settings settings{broadcast_shapes(broadcast_shapes(leading_axes(in.q), leading_axes(in.k)), leading_axes(in.v)),
                    compute_dtype(dtype), diagonal, scale, options.grouped};
  if (in.mask.defined()) {
    if (is_integer(in.mask.dtype())) fail<DTypeError>("the mask must be bool or floating, not ", in.mask.dtype());
    const Shape scores = settings.matrices(in.q.size(-2), in.k.size(-2));
    if (broadcast_shapes(in.mask.shape(), scores) != scores) {
      fail<ShapeError>("a mask of shape ", in.mask.shape(), " does not broadcast to the scores, ", scores);
    }
  }
  return settings;
}

Tensor additive(const Tensor& given, DType compute) {
  const Tensor mask = on_current_device(given);
  return mask.dtype() == DType::boolean ? where(mask, parameter(0, compute), hidden) : cast(mask, compute);
}

// In recorded ops.

/// A query whose scores are all -inf sees no key, and gets zeros.
Tensor weights_from_scores(const Tensor& scores) {
  const Tensor blind = reduce_max(detach(scores), -1, {.keepdims = true}) == hidden;
  return where(blind, 0, softmax(where(blind, 0, scores)));
}

Tensor composed_weights(const Operands& in, const Settings& settings) {
  Tensor scores = matmul(cast(in.q, settings.compute), transpose(cast(in.k, settings.compute))) * settings.scale;
  if (in.mask.defined()) scores = scores + additive(in.mask, settings.compute);
  if (settings.diagonal) {
    const int64_t last = in.first + *settings.diagonal;
    scores = where(arange(in.k.size(-2)) <= unsqueeze(arange(last, last + in.q.size(-2)), 1), scores, hidden);
  }
  return weights_from_scores(scores);
}

/// Calls `give(input, gradient)` for each input that has a spec.
void composed_gradients(const Operands& in, const Tensor& upstream, const Settings& settings,
                        const std::array<std::optional<Spec>, 4>& specs, FunctionRef<void(size_t, Tensor)> give) {
  const auto wide = [&](const Tensor& x) { return cast(x, settings.compute); };
  const auto& [of_q, of_k, of_v, of_mask] = specs;
  const Tensor g = wide(upstream);
  const Tensor weights = composed_weights(in, settings);
  if (of_v) give(2, summed_product(transpose(weights), g, *of_v));
  const Tensor dscores = gradient_of_scores(weights, matmul(g, transpose(wide(in.v))), -1);
  const Tensor dproducts = dscores * settings.scale;
  if (of_q) give(0, summed_product(dproducts, wide(in.k), *of_q));
  if (of_k) give(1, summed_product(transpose(dproducts), wide(in.q), *of_k));
  if (of_mask) give(3, fit_to(dscores, *of_mask));
}

void composed_attention_rule(Backward& b, const Operands& in, const Settings& settings) {
  std::array<std::optional<Spec>, 4> specs;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (b.wants(i)) specs[i] = b.spec(i);
  }
  composed_gradients(in, b.grad(), settings, specs, [&](size_t i, Tensor gradient) { b.give(i, std::move(gradient)); });
}

// The same for a block of queries at a time, so that memory is linear in the length. Nothing here is recorded.

/// The part of `x`, which has the shape of the input at that position, that a block uses.
Tensor part_for(const Operands& block, size_t input, const Tensor& x) {
  const auto cut = [](const Tensor& y, int64_t axis, int64_t start, int64_t count) {
    return y.rank() < -axis || y.size(axis) == 1 ? y : slice(y, axis, start, start + count);
  };
  if (input == 1 || input == 2) return cut(x, -2, 0, block.k.size(-2));
  const Tensor rows = cut(x, -2, block.first, block.q.size(-2));
  return input == 0 ? rows : cut(rows, -1, 0, block.k.size(-2));
}

void for_each_block(const Operands& in, const Settings& settings, FunctionRef<void(const Operands&)> body) {
  constexpr int64_t fewest_queries = 128;
  constexpr int64_t wanted_scores = 1 << 18;
  const Operands wide{cast(in.q, settings.compute), cast(in.k, settings.compute), cast(in.v, settings.compute),
                      in.mask};
  const int64_t step = std::max(fewest_queries, wanted_scores / numel(settings.matrices(1, in.k.size(-2))));
  for (int64_t first = 0; first < in.q.size(-2); first += step) {
    const int64_t keys = std::max<int64_t>(std::min(first + step, in.q.size(-2)) + settings.kernel().diagonal, 1);
    Operands block{
        slice(wide.q, -2, first, first + step), slice(wide.k, -2, 0, keys), slice(wide.v, -2, 0, keys), {}, first};
    if (in.mask.defined()) block.mask = part_for(block, 3, in.mask);
    body(block);
  }
}

Tensor attend_by_blocks(const Operands& in, const Settings& settings) {
  Tensor out = uninitialized(settings.matrices(in.q.size(-2), in.v.size(-1)), settings.compute);
  for_each_block(in, settings, [&](const Operands& block) {
    copy_into(part_for(block, 0, out), matmul(composed_weights(block, settings), block.v));
  });
  return out;
}

void rule_by_blocks(Backward& b, const Operands& in, const Settings& settings) {
  std::array<Tensor, 4> totals;
  for (size_t i = 0; i < totals.size(); ++i) {
    if (b.wants(i)) totals[i] = filled(b.spec(i).shape, 0, settings.compute);
  }
  for_each_block(in, settings, [&](const Operands& block) {
    std::array<std::optional<Spec>, 4> specs;
    for (size_t i = 0; i < totals.size(); ++i) {
      if (b.wants(i)) specs[i] = Spec(part_for(block, i, totals[i]));
    }
    composed_gradients(block, part_for(block, 0, b.grad()), settings, specs,
                       [&](size_t i, const Tensor& gradient) { add_onto(part_for(block, i, totals[i]), gradient); });
  });
  for (size_t i = 0; i < totals.size(); ++i) {
    if (b.wants(i)) b.give(i, fit_to(totals[i], b.spec(i)));
  }
}

// On the kernels.

/// `x` as the kernels take it, copied only if its rows do not lie so.
Tensor by_heads(const Tensor& x, const Settings& settings) {
  const Strides& strides = x.strides();
  const DType dtype = compute_dtype(x.dtype()) == settings.compute ? x.dtype() : settings.compute;
  const bool fits = x.dtype() == dtype && (x.size(-1) == 1 || strides.back() == 1) &&
                    (x.size(-2) == 1 || strides[strides.size() - 2] >= x.size(-1));
  return broadcast_to(fits ? x : copy_of(x, dtype), settings.matrices(x.size(-2), x.size(-1)));
}

/// A new matrix for each head, with `times` the rows of `model`. The heads are interleaved if its are.
Tensor new_by_heads(const Tensor& model, int64_t cols, DType dtype, const Settings& settings, int64_t times = 1) {
  Shape shape = settings.matrices(times * model.size(-2), cols);
  const size_t rows = shape.size() - 2;
  const Strides& strides = model.strides();
  const auto is_within_row = [&](size_t axis) { return strides[axis] > 0 && strides[axis] < strides[rows]; };
  // Grouped heads take two axes.
  const size_t inner = rows == 0 || !is_within_row(rows - 1) ? 0 : settings.grouped && is_within_row(rows - 2) ? 2 : 1;
  std::rotate(shape.begin() + rows - inner, shape.begin() + rows, shape.begin() + rows + 1);
  Tensor result = uninitialized(shape, dtype);
  for (int64_t axis = -static_cast<int64_t>(inner) - 2; axis < -2; ++axis) result = transpose(result, axis, axis + 1);
  return result;
}

struct KernelOperands : Operands {
  KernelOperands(const Operands& in, const Settings& settings)
      : Operands{by_heads(in.q, settings), by_heads(in.k, settings), by_heads(in.v, settings), {}} {
    if (!in.mask.defined()) return;
    mask = additive(in.mask, settings.compute);
    const int64_t keys = k.size(-2);
    if (mask.rank() == 0 || mask.size(-1) != keys || mask.strides().back() != 1) {
      mask = copy_of(broadcast_to(mask, broadcast_shapes(mask.shape(), {keys})), settings.compute);
    }
    mask = broadcast_to(mask, settings.matrices(q.size(-2), keys));
  }
};

/// A device's kernel gives the result in the dtype of q, with statistics of each query. Its gradient reads both.
struct Attended {
  Tensor out;
  Tensor statistics = {};
};

bool device_takes(const Operands& in, const Settings& settings) {
  const kernels::Array arrays[] = {in.q, in.k, in.v};
  return !current_device.is_cpu() && !kernels::composes_everything &&
         kernels::DeviceBackend::of(current_device)->supports({settings.kernel(), {}, arrays});
}

Attended run_kernel(const Operands& in, const Settings& settings) {
  const KernelOperands ready(in, settings);
  const bool on_cpu = current_device.is_cpu();
  Attended y{new_by_heads(ready.q, in.v.size(-1), on_cpu ? settings.compute : in.q.dtype(), settings)};
  if (!on_cpu) y.statistics = uninitialized(settings.matrices(in.q.size(-2), 2), settings.compute);
  launch(settings.kernel(), {y.out, y.statistics}, {ready.q, ready.k, ready.v, ready.mask});
  return y;
}

Attended run_attention(const Operands& in, const Settings& settings) {
  const Shape shape = settings.matrices(in.q.size(-2), in.v.size(-1));
  if (in.k.size(-2) == 0 || numel(shape) == 0) return {filled(shape, 0, settings.compute)};
  if (in.q.size(-1) == 0) {
    // Without a width every product is 0, as it is for a width of one zero.
    const auto blank = [&](const Tensor& x) { return filled({x.size(-2), 1}, 0, settings.compute); };
    return run_attention({blank(in.q), blank(in.k), in.v, in.mask}, settings);
  }
  if (supports(settings.kernel()) || device_takes(in, settings)) return run_kernel(in, settings);
  return {attend_by_blocks(in, settings)};
}

/// Room for each head's gradients. If q, k and v are thirds of one projection, a device lays them side by side too, so
/// that the gradient of `split` need not copy them.
std::array<Tensor, 3> new_gradients(const KernelOperands& in, DType dtype, const Settings& settings) {
  const auto follows = [](const Tensor& x, const Tensor& before) {
    return body_of(x).storage.get() == body_of(before).storage.get() && body_of(x).data > body_of(before).data &&
           x.shape() == before.shape();
  };
  const auto like = [&](const Tensor& x, int64_t times) { return new_by_heads(x, x.size(-1), dtype, settings, times); };
  if (current_device.is_cpu() || !follows(in.k, in.q) || !follows(in.v, in.k))
    return {like(in.q, 1), like(in.k, 1), like(in.v, 1)};
  const Tensor all = like(in.q, 3);
  return {slice(all, -2, 0, {}, 3), slice(all, -2, 1, {}, 3), slice(all, -2, 2, {}, 3)};
}

/// The gradients of q, k and v. One that is a sum over heads is in the dtype to compute in. The CPU needs no `y`.
std::array<Tensor, 3> fused_gradients(const Operands& in, const Tensor& g, const Attended& y,
                                      const Settings& settings) {
  const std::array operands{in.q, in.k, in.v};
  const auto is_shared = [](const Tensor& x, int64_t axis) { return x.rank() < -axis || x.size(axis) == 1; };
  int64_t given = g.numel();
  int64_t by_head = 0;
  for (const Tensor& x : operands) {
    given += x.numel();
    by_head += numel(settings.matrices(x.size(-2), x.size(-1)));
  }
  std::array<Tensor, 3> gradients;
  if (by_head <= std::max(4 * given, int64_t{1} << 22)) {
    const KernelOperands ready(in, settings);
    const DType dtype = y.out.defined() ? y.out.dtype() : settings.compute;
    gradients = new_gradients(ready, dtype, settings);
    launch(kernels::AttentionGradient{settings.kernel()}, {gradients[0], gradients[1], gradients[2]},
           {ready.q, ready.k, ready.v, ready.mask, by_heads(g, settings), y.out, y.statistics});
    for (size_t i = 0; i < 3; ++i) {
      Spec spec(operands[i]);
      spec.dtype = operands[i].numel() == gradients[i].numel() ? dtype : settings.compute;
      gradients[i] = fit_to(std::move(gradients[i]), spec);
    }
    return gradients;
  }

  // The kernel gives each head a gradient of its own, so heads that share an operand are taken half at a time.
  int64_t axis = -g.rank();
  while (g.size(axis) == 1 || std::ranges::none_of(operands, [&](const Tensor& x) { return is_shared(x, axis); }))
    ++axis;
  const auto of_heads = [&](int64_t start, int64_t stop) {
    const auto part = [&](const Tensor& x) {
      return !x.defined() || is_shared(x, axis) ? x : slice(x, axis, start, stop);
    };
    Settings fewer = settings;
    fewer.heads[g.rank() + axis] = stop - start;
    return fused_gradients({part(in.q), part(in.k), part(in.v), part(in.mask)}, part(g),
                           {part(y.out), part(y.statistics)}, fewer);
  };
  gradients = of_heads(0, g.size(axis) / 2);
  const std::array later = of_heads(g.size(axis) / 2, g.size(axis));
  for (size_t i = 0; i < 3; ++i)
    gradients[i] = is_shared(operands[i], axis) ? cast(gradients[i], settings.compute) + later[i]
                                                : concat({gradients[i], later[i]}, axis);
  return gradients;
}

/// What a device's kernel gave. It runs again if the result has been overwritten since.
Attended kept_or_repeated(const Backward& b, const Operands& in, const Settings& settings) {
  const Saved& out = b.node().saved_extras[0];
  return Saved(out.value).version == out.version ? Attended{b.kept(0), b.kept(1)} : run_kernel(in, settings);
}

void fused_attention_rule(Backward& b, const Operands& in, const Attended& y, const Settings& settings) {
  const std::array gradients = fused_gradients(in, b.grad(), y, settings);
  for (size_t i = 0; i < 3; ++i) {
    if (b.wants(i)) b.give(i, fit_to(gradients[i], b.spec(i)));
  }
}

Tensor recorded_attention(const Operands& operands, const AttentionOptions& options, AttrList attrs) {
  const auto& [q, k, v, mask, first] = operands;
  Op op("attention", {q, k, v, mask}, attrs);
  const DType dtype = floating_result({q, k, v});
  const Settings settings = checked_settings(operands, dtype, options);
  op.keep_inputs();
  Attended y = run_attention(operands, settings);
  const bool keeps = y.statistics.defined();
  if (keeps) {
    op.keep(alias_of(y.out));
    op.keep(y.statistics);
  }
  return op.record(cast(y.out, dtype), [settings, keeps](Backward& b) {
    const Operands in{b.input(0), b.input(1), b.input(2), b.input(3)};
    if (!Backward::may_fuse() || in.has_empty()) return composed_attention_rule(b, in, settings);
    const bool fused = !b.wants(3) && (keeps || supports(kernels::AttentionGradient{settings.kernel()}));
    if (!fused) return rule_by_blocks(b, in, settings);
    fused_attention_rule(b, in, keeps ? kept_or_repeated(b, in, settings) : Attended{}, settings);
  });
}

/// `shape` with `heads` in place of the `count` axes before its last two.
Shape with_heads(const Shape& shape, size_t count, const Shape& heads) {
  Shape result(std::span<const int64_t>(shape).first(shape.size() - 2 - count));
  result.append(heads);
  result.append(std::span<const int64_t>(shape).last(2));
  return result;
}

/// How many heads of `q` each head of `k` serves.
int64_t checked_group(const Tensor& q, const Tensor& k, const Tensor& v) {
  if (q.rank() < 3 || k.rank() < 3 || v.rank() < 3 || k.size(-3) != v.size(-3) ||
      (k.size(-3) == 0 ? q.size(-3) : q.size(-3) % k.size(-3)) != 0) {
    fail<ShapeError>(
        "grouped heads need q, k and v [..., heads, length, width] in which k and v have as many heads, and that "
        "number divides those of q, not ",
        q.shape(), ", ", k.shape(), " and ", v.shape());
  }
  return k.size(-3) == 0 ? 1 : q.size(-3) / k.size(-3);
}

/// It is no op of its own, so a trace and `vmap` see the draw among its parts.
Tensor attention_with_dropout(const Tensor& q, Tensor k, Tensor v, const AttentionOptions& options) {
  const ErrorName name("attention");
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail<ValueError>("dropout must be from 0 to 1, not ", options.dropout);
  if (const int64_t group = options.grouped ? checked_group(q, k, v) : 1; group != 1) {
    k = repeat_interleave(k, group, -3);
    v = repeat_interleave(v, group, -3);
  }
  const DType dtype = floating_result({q, k, v});
  const Settings settings = checked_settings({q, k, v, options.mask}, dtype, options);
  if (autocast_narrows({q, k, v})) return matmul(dropout(attention_weights(q, k, options), options.dropout), v);
  const Tensor weights = attention_weights(cast(q, settings.compute), cast(k, settings.compute), options);
  return cast(matmul(dropout(weights, options.dropout), cast(v, settings.compute)), dtype);
}

MaybeShape attention_shape(const PartialCall& call) {
  using infer::with;
  Shape from_keys = infer::broadcast(with(with(call.x(1), -1, 1), -2, 1), with(call.x(2), -2, 1));
  if (from_keys.size() > 2 && (!call.attrs.has("grouped") || call.attrs.flag("grouped")))
    from_keys = with(from_keys, -3, 1);
  return infer::broadcast(with(call.x(0), -1, 1), from_keys);
}

/// The mask has no say in it.
DType attention_dtype(const PartialCall& call) {
  return promote(promote(call.inputs[0]->dtype, call.inputs[1]->dtype), call.inputs[2]->dtype);
}

}  // namespace

Tensor detail::attention_weights(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  Tensor scores = matmul(q * scale_of(q, options), transpose(k));
  if (const Tensor& mask = options.mask; mask.defined())
    scores = mask.dtype() == DType::boolean ? where(mask, scores, hidden) : scores + mask;
  const auto everywhere = [&] { return ones_like(scores, DType::boolean); };
  if (options.causal) scores = where(tril(everywhere()), scores, hidden);
  if (options.causal_from_end) scores = where(flip(triu(everywhere()), {-2, -1}), scores, hidden);
  return weights_from_scores(scores);
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  if (options.dropout != 0) return attention_with_dropout(q, k, v, options);
  if (autocast_narrows({q, k, v}))
    return attention(narrowed_for_autocast(q), narrowed_for_autocast(k), narrowed_for_autocast(v), options);
  const AttrList attrs = {{"causal", options.causal},
                          {"scale", options.scale},
                          {"causal_from_end", options.causal_from_end},
                          {"grouped", options.grouped}};
  if (!options.grouped) return recorded_attention({q, k, v, options.mask}, options, attrs);
  ComposedOp op("attention", {q, k, v, options.mask}, attrs);
  // Each group gets an axis of its own, along which the keys broadcast.
  const int64_t group = checked_group(q, k, v);
  const auto in_groups = [&](const Tensor& x) {
    if (!x.defined() || x.rank() < 3) return x;
    if (x.size(-3) == 1) return unsqueeze(x, -3);
    if (x.size(-3) != q.size(-3))
      fail<ShapeError>("a mask of shape ", x.shape(), " does not fit the ", q.size(-3), " heads of q");
    return reshape(x, with_heads(x.shape(), 1, {k.size(-3), group}));
  };
  const Tensor y =
      recorded_attention({in_groups(q), unsqueeze(k, -3), unsqueeze(v, -3), in_groups(options.mask)}, options, attrs);
  return op.result(reshape(y, with_heads(y.shape(), 2, {q.size(-3)})));
}

std::vector<OpRow> detail::attention_rows() {
  return {
      {.name = "attention",
       .summary = "softmax(q k^T * scale + mask) v over the last two axes. A bool mask is true where a query may look.",
       .inputs = {{"q"}, {"k"}, {"v"}, {"mask", Domain::real, InputSpec::Count::optional}},
       .attrs = {attr("causal", false), optional_attr("scale", Kind::number), attr("causal_from_end", false),
                 attr("grouped", false)},
       .dtypes = DTypes::floats,
       .run = [](Inputs x, const Attrs& a) -> Outputs {
         const std::optional<double> scale = a.has("scale") ? std::optional(a.real("scale")) : std::nullopt;
         return {attention(x[0], x[1], x[2],
                           {a.flag("causal"), x[3], scale, a.flag("causal_from_end"), a.flag("grouped")})};
       },
       .samples = {{{{2, 3, 2}, {2, 4, 2}, {2, 4, 3}}},
                   {{{2, 2, 3, 2}, {2, 1, 3, 2}, {3, 2}}, {{"causal", true}}},
                   {{{3, 8}, {3, 8}, {3, 8}}, {{"causal", true}}},  // wide enough for tensor cores
                   {{{2, 3}, {3, 3}, {3, 2}, {2, 3}}, {{"scale", 0.3}}},
                   {{{4, 2, 2}, {2, 3, 2}, {2, 3, 3}}, {{"causal_from_end", true}, {"grouped", true}}}},
       .result = {attention_shape, attention_dtype},
       .batch = batch::attending},
  };
}

}  // namespace subgrad
