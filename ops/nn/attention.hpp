#pragma once

#include <subgrad/core/tensor.hpp>

#include <optional>

namespace subgrad {

struct AttentionOptions {
  /// Query i sees keys 0 to i only.
  bool causal = false;
  /// Broadcasts to [..., queries, keys]. A bool one is true where a query may look; a floating one adds to the scores.
  Tensor mask = {};
  /// Multiplies the scores; 1 / sqrt(width) by default.
  std::optional<double> scale = std::nullopt;
  /// The last query sees all keys, and each one before it sees one fewer. It is `causal` for queries that come after
  /// cached keys.
  bool causal_from_end = false;
  /// Grouped-query attention: `k` and `v` have fewer heads, on the axis before their last two, and each serves as many
  /// neighbouring heads of `q`.
  bool grouped = false;
  /// The `dropout` of the weights, so set it only in training. Above 0, all the weights are stored.
  double dropout = 0;
};

/// softmax(q k^T * scale + mask) v, for `q` [..., queries, width], `k` [..., keys, width] and `v` [..., keys, any].
/// The leading axes broadcast. A query that sees no key gives zeros. If the heads of `q` are interleaved, as after a
/// transpose of [batch, queries, heads, width], so are those of the result, and joining them again copies nothing.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

namespace detail {

/// The softmax that `attention` never stores, in recorded ops that follow the free axes of a trace. The heads are not
/// grouped.
Tensor attention_weights(const Tensor& q, const Tensor& k, const AttentionOptions& options);

}  // namespace detail
}  // namespace subgrad
