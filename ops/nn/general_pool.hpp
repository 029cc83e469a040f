#pragma once

// Pools over any number of axes.

#include <subgrad/ops/nn/pool.hpp>

namespace subgrad {

// Windows slide over as many of the last axes as `kernel` has sizes, from one to three.

/// The largest element of each window, by the rules of `max_pool2d`.
Tensor max_pool(const Tensor& x, const Ints& kernel, const MaxPoolOptions& options = {});
/// The mean of each window, by the rules of `avg_pool2d`.
Tensor avg_pool(const Tensor& x, const Ints& kernel, const AvgPoolOptions& options = {});

Tensor max_pool1d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const PerAxis& kernel, const MaxPoolOptions& options = {});
Tensor avg_pool1d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const PerAxis& kernel, const AvgPoolOptions& options = {});

struct AdaptiveMaxPoolOptions {
  Ties ties = Ties::first;
};

// These give the last axes the sizes in `size`. Window i of m, on an axis of size n, runs from floor(i * n / m) to
// short of ceil((i + 1) * n / m).

/// The largest element of each window. A NaN wins.
Tensor adaptive_max_pool(const Tensor& x, const Ints& size, const AdaptiveMaxPoolOptions& options = {});
/// The mean of each window.
Tensor adaptive_avg_pool(const Tensor& x, const Ints& size);

Tensor adaptive_max_pool1d(const Tensor& x, const PerAxis& size, const AdaptiveMaxPoolOptions& options = {});
Tensor adaptive_max_pool2d(const Tensor& x, const PerAxis& size, const AdaptiveMaxPoolOptions& options = {});
Tensor adaptive_max_pool3d(const Tensor& x, const PerAxis& size, const AdaptiveMaxPoolOptions& options = {});
Tensor adaptive_avg_pool1d(const Tensor& x, const PerAxis& size);
Tensor adaptive_avg_pool2d(const Tensor& x, const PerAxis& size);
Tensor adaptive_avg_pool3d(const Tensor& x, const PerAxis& size);

}  // namespace subgrad
