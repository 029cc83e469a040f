#pragma once

#include <subgrad/core/tensor.hpp>

namespace subgrad::detail {

/// The softmax of `scores` along the keys, in recorded ops. A query whose scores are all -inf sees no key: it gets
/// zeros.
Tensor weights_from_scores(const Tensor& scores);

}  // namespace subgrad::detail
