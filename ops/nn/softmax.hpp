#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad {

/// exp(x) / sum(exp(x)) along `axis`, without overflow.
Tensor softmax(const Tensor& x, int64_t axis = -1);
/// x - log(sum(exp(x))) along `axis`, without overflow.
Tensor log_softmax(const Tensor& x, int64_t axis = -1);

namespace detail {
/// The gradient of the scores whose softmax is `y`, in recorded ops.
Tensor gradient_of_scores(const Tensor& y, const Tensor& g, int64_t axis);
}  // namespace detail

}  // namespace subgrad
