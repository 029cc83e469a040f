#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/sizes.hpp>
#include <subgrad/ops/autocast_inputs.hpp>
#include <subgrad/ops/nn/attention.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/ops/shape/copies.hpp>
#include <subgrad/train/modules/multihead_attention.hpp>
#include <subgrad/train/modules/setup.hpp>
#include <subgrad/train/settings.hpp>

#include <cmath>
#include <limits>

namespace subgrad {

using namespace detail;

namespace {

constexpr const char* layer = "MultiheadAttention";
constexpr SettingsOf check(layer);
constexpr double hidden = -std::numeric_limits<double>::infinity();

/// Glorot's uniform start.
Tensor projection(int64_t outputs, int64_t inputs) {
  return uniform_parameter({outputs, inputs}, std::sqrt(6 / static_cast<double>(outputs + inputs)));
}

/// Checks the query, the key and perhaps the value against each other and the `widths` of the projections.
void check_inputs(const std::vector<Tensor>& inputs, const Ints& widths, bool batch_first) {
  constexpr const char* names[] = {"query", "key", "value"};
  const Tensor& query = inputs[0];
  if (query.rank() != 2 && query.rank() != 3) {
    fail<ShapeError>(layer, ": the query must have 2 or 3 axes, not shape ", query.shape());
  }
  const size_t length_axis = query.rank() == 3 && batch_first ? 1 : 0;
  Shape wanted = query.shape();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == 1 && inputs[i].rank() == query.rank()) wanted[length_axis] = inputs[i].shape()[length_axis];
    wanted[wanted.size() - 1] = widths[i];
    if (inputs[i].shape() != wanted) {
      fail<ShapeError>(layer, ": the ", names[i], " must have shape ", wanted, ", not ", inputs[i].shape(),
                       "; batch_first is ", batch_first);
    }
  }
}

Tensor additive(const Tensor& mask, DType dtype) {
  if (is_floating(mask.dtype())) return cast(mask, dtype);
  if (mask.dtype() != DType::boolean) fail<DTypeError>(layer, ": a mask must be bool or floating, not ", mask.dtype());
  return where(mask, to(full({}, hidden, dtype), mask.device()), 0);
}

/// What the masks add to the scores of `q` and `k` [batch, heads, length, width]; undefined if nothing.
Tensor score_offsets(const AttentionMasks& masks, const Tensor& q, const Tensor& k) {
  const int64_t batch = q.size(0), heads = q.size(1), queries = q.size(2), keys = k.size(2);
  const DType dtype = autocast_widens({q}) ? DType::float32 : q.dtype();
  Tensor offsets;
  if (masks.mask.defined()) {
    const Shape shared{queries, keys}, each{batch * heads, queries, keys};
    if (masks.mask.shape() != shared && masks.mask.shape() != each) {
      fail<ShapeError>(layer, ": the mask must have shape ", shared, " or ", each, ", not ", masks.mask.shape());
    }
    offsets = additive(masks.mask, dtype);
    if (offsets.rank() == 3) offsets = reshape_to(offsets, {{q, 0}, heads, {q, 2}, {k, 2}});
  }
  if (masks.key_padding.defined()) {
    const Shape& given = masks.key_padding.shape();
    if (given != Shape{batch, keys} && (batch != 1 || given != Shape{keys})) {
      fail<ShapeError>(layer, ": key_padding must have shape ", Shape{batch, keys}, ", not ", given);
    }
    const Tensor padding = reshape_to(additive(masks.key_padding, dtype), {{q, 0}, 1, 1, {k, 2}});
    offsets = offsets.defined() ? offsets + padding : padding;
  }
  return offsets;
}

/// Where query i would see a key after key i.
Tensor later_keys(const Tensor& q, const Tensor& k) {
  return triu(logical_not(zeros_of({{q, 2}, {k, 2}}, DType::boolean, q.device())), {.diagonal = 1});
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options)
    : out_proj(check.at_least("width", width, 1), width, {.bias = false}),
      heads_(check.at_least("heads", heads, 1)),
      dropout_(check.probability("dropout", options.dropout)),
      batch_first_(options.batch_first),
      add_zero_attn_(options.add_zero_attn) {
  if (width % heads != 0) check.refuse(heads, " heads do not divide the width ", width);
  const int64_t key_width = check.at_least("key_width", options.key_width.value_or(width), 1);
  const int64_t value_width = check.at_least("value_width", options.value_width.value_or(width), 1);
  if (key_width == width && value_width == width) {
    in_proj_weight = projection(3 * width, width);
  } else {
    q_proj_weight = projection(width, width);
    k_proj_weight = projection(width, key_width);
    v_proj_weight = projection(width, value_width);
  }
  if (options.bias) {
    in_proj_bias = variable(zeros({3 * width}));
    out_proj.bias = variable(zeros({width}));
  }
  if (options.add_bias_kv) {
    const double deviation = 1 / std::sqrt(static_cast<double>(width));
    const auto draw = [&] { return randn({1, 1, width}) * deviation; };
    bias_k = drawn_parameter({1, 1, width}, draw);
    bias_v = drawn_parameter({1, 1, width}, draw);
  }
}

/// The query, the key and perhaps the value, each as [batch, heads, length, width / heads].
std::vector<Tensor> MultiheadAttention::project(const std::vector<Tensor>& inputs) const {
  const int64_t width = out_proj.weight.size(1);
  const Ints thirds{width, width, width};
  const bool packed = in_proj_weight.defined();
  check_inputs(inputs, packed ? thirds : Ints{width, k_proj_weight.size(1), v_proj_weight.size(1)}, batch_first_);

  std::vector<Tensor> projected;
  if (packed && &body_of(inputs[0]) == &body_of(inputs[1]) && &body_of(inputs[0]) == &body_of(inputs.back())) {
    projected = split(linear(inputs[0], in_proj_weight, in_proj_bias), thirds, -1);
  } else {
    const auto matrices =
        packed ? split(in_proj_weight, thirds) : std::vector<Tensor>{q_proj_weight, k_proj_weight, v_proj_weight};
    const auto biases = in_proj_bias.defined() ? split(in_proj_bias, thirds) : std::vector<Tensor>(3);
    for (size_t i = 0; i < inputs.size(); ++i) projected.push_back(linear(inputs[i], matrices[i], biases[i]));
  }

  for (Tensor& x : projected) {
    const bool batched = x.rank() == 3;
    x = reshape_to(x, {batched ? Size(x, 0) : Size(1), {x, -2}, heads_, width / heads_});
    x = permute(x, batched && !batch_first_ ? Ints{1, 2, 0, 3} : Ints{0, 2, 1, 3});
  }
  return projected;
}

/// Appends the extra keys, and perhaps values, to what `project` gave. The `mask` of the result is ready to be added to
/// the scores.
AttentionMasks MultiheadAttention::append_keys(std::vector<Tensor>& projected, const AttentionMasks& masks) const {
  const Tensor q = projected[0];
  Tensor offsets = score_offsets(masks, q, projected[1]);
  const int64_t extra = (bias_k.defined() ? 1 : 0) + (add_zero_attn_ ? 1 : 0);
  if (extra == 0) return {masks.causal, offsets};

  if (masks.causal) {
    const Tensor later = later_keys(q, projected[1]);
    offsets = offsets.defined() ? where(later, hidden, offsets) : additive(later, q.dtype());
  }
  if (offsets.defined()) {
    Ints after = Ints::filled(offsets.shape().size(), 0);
    after.back() = extra;
    offsets = pad(offsets, Ints::filled(after.size(), 0), after);
  }
  for (size_t i = 1; i < projected.size(); ++i) {
    const Tensor blank = zeros_of({{q, 0}, heads_, 1, q.size(3)}, q.dtype(), q.device());
    std::vector<Tensor> parts{projected[i]};
    if (bias_k.defined()) parts.push_back(blank + cast(reshape(i == 1 ? bias_k : bias_v, {heads_, 1, -1}), q.dtype()));
    if (add_zero_attn_) parts.push_back(blank);
    projected[i] = concat(parts, 2);
  }
  return {false, offsets};
}

Tensor MultiheadAttention::operator()(const Tensor& input, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) const {
  return hooked(input, [&](const Tensor& query) {
    std::vector<Tensor> projected = project({query, key, value});
    const AttentionMasks added = append_keys(projected, masks);
    const Tensor mixed = attention(projected[0], projected[1], projected[2],
                                   {.causal = added.causal, .mask = added.mask, .dropout = training() ? dropout_ : 0});
    const Tensor by_position = permute(mixed, query.rank() == 3 && !batch_first_ ? Ints{2, 0, 1, 3} : Ints{0, 2, 1, 3});
    return out_proj(reshape_to(by_position, leading_sizes(query, query.rank())));
  });
}

Tensor MultiheadAttention::weights(const Tensor& query, const Tensor& key, const AttentionMasks& masks) const {
  std::vector<Tensor> projected = project({query, key});
  const AttentionMasks added = append_keys(projected, masks);
  const Tensor all = attention_weights(projected[0], projected[1], {.causal = added.causal, .mask = added.mask});
  return query.rank() == 3 ? all : squeeze(all, 0);
}

void MultiheadAttention::name_parts(Parts& parts) {
  parts.parameter("in_proj_weight", in_proj_weight);
  parts.parameter("q_proj_weight", q_proj_weight);
  parts.parameter("k_proj_weight", k_proj_weight);
  parts.parameter("v_proj_weight", v_proj_weight);
  parts.parameter("in_proj_bias", in_proj_bias);
  parts.parameter("bias_k", bias_k);
  parts.parameter("bias_v", bias_v);
  parts.module("out_proj", out_proj);
}

std::string MultiheadAttention::settings() const {
  return text(out_proj.weight.size(1), ", ", heads_, dropout_ > 0 ? text(", dropout ", dropout_) : "",
              in_proj_bias.defined() ? "" : ", no bias", batch_first_ ? ", batch first" : "",
              bias_k.defined() ? ", key and value biases" : "", add_zero_attn_ ? ", zero key" : "");
}

}  // namespace subgrad
