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
};

/// softmax(q k^T * scale + mask) v, for `q` [..., queries, width], `k` [..., keys, width] and `v` [..., keys, any].
/// The leading axes broadcast. A query that sees no key gives zeros. If the heads of `q` are interleaved, as after a
/// transpose of [batch, queries, heads, width], so are those of the result, and joining them again copies nothing.
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

namespace detail {

/// The softmax of `scores` along the keys, in recorded ops. A query whose scores are all -inf sees no key: it gets
/// zeros.
Tensor weights_from_scores(const Tensor& scores);

}  // namespace detail
}  // namespace subgrad
