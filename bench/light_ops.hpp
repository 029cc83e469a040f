#pragma once

// Work that is made of many light ops. jax_worker.py has the same four.

#include <subgrad/subgrad.hpp>

#include "workload.hpp"

namespace bench {

/// A dozen element-wise ops, and then a mean.
inline subgrad::Tensor robust_loss(const subgrad::Tensor& x, const subgrad::Tensor& y) {
  using namespace subgrad;
  const Tensor error = x * sigmoid(x) - tanh(y);
  return mean(sqrt(error * error + 1) * exp(-abs(y)) + maximum(x, y) * 0.1);
}

/// Steps of the midpoint method for Van der Pol oscillators, each with a damping of its own.
inline subgrad::Tensor oscillators(subgrad::Tensor x, subgrad::Tensor v, const subgrad::Tensor& damping,
                                   int64_t steps) {
  using namespace subgrad;
  const auto force = [&](const Tensor& at, const Tensor& speed) { return damping * (1 - at * at) * speed - at; };
  for (int64_t step = 0; step < steps; ++step) {
    const Tensor middle = v + 0.005 * force(x, v);
    v = v + 0.01 * force(x + 0.005 * v, middle);
    x = x + 0.01 * middle;
  }
  return mean(x * x + v * v);
}

/// Steps of the heat equation on a grid whose edge is held at 0.
inline subgrad::Tensor diffusion(subgrad::Tensor u, int64_t steps) {
  using namespace subgrad;
  const Slice before{0, -2};
  const Slice inner{1, -1};
  const Slice after{2};
  for (int64_t step = 0; step < steps; ++step) {
    const Tensor around = u(before, inner) + u(after, inner) + u(inner, before) + u(inner, after);
    u = pad(u(inner, inner) + 0.2 * (around - 4 * u(inner, inner)), {1, 1}, {1, 1});
  }
  return mean(u * u);
}

inline subgrad::Tensor chamfer(const subgrad::Tensor& a, const subgrad::Tensor& b) {
  using namespace subgrad;
  const Tensor distances = sum(square(unsqueeze(a, 1) - b), -1);
  return mean(reduce_min(distances, 1)) + mean(reduce_min(distances, 0));
}

inline subgrad::Tensor light_ops(const Workload& workload, const std::vector<subgrad::Tensor>& x) {
  if (workload.op == Op::loss) return robust_loss(x[0], x[1]);
  if (workload.op == Op::ode) return oscillators(x[0], x[1], x[2], workload.length);
  return workload.op == Op::stencil ? diffusion(x[0], workload.length) : chamfer(x[0], x[1]);
}

}  // namespace bench
