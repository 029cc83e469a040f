#include <subgrad/autograd/engine/accumulate.hpp>
#include <subgrad/autograd/engine/sweep.hpp>
#include <subgrad/autograd/engine/untaped.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/generator.hpp>

namespace subgrad::detail {

std::optional<std::vector<Tensor>> through_ops(const ListFunction& f, std::vector<Tensor> inputs, size_t output,
                                               const Tensor& expected, const Tensor& upstream) {
  const bool create_graph = grad_enabled();
  const GradMode recorded(true);
  // Each gets a node of its own, so that the sweep stops there even if one input was computed from another.
  std::vector<Tensor> tracked;
  for (Tensor& x : inputs) {
    if (is_tracked(x)) tracked.push_back(x = moved_to(x.device(), x));
  }

  std::vector<Tensor> results;
  {
    PrivateStream leaves_the_run_alone;
    const ScopedValue<const RandomSource*> unrecorded_draws(random_source, nullptr);
    UntapedUse watch;
    results = f(inputs);
    if (!watch.tensors().empty() || output >= results.size() || !results[output].defined()) return std::nullopt;
  }
  std::vector<Tensor> gradients(inputs.size());
  const Seed seed{results[output], upstream};
  if (!seed.result.requires_grad()) return gradients;

  const TracePause compared_only;
  if (seed.result.shape() != expected.shape() || DenseBytes(seed.result).view() != DenseBytes(expected).view())
    return std::nullopt;
  const std::vector<Tensor> found = sweep_to({&seed, 1}, tracked, {.create_graph = create_graph});
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (is_tracked(inputs[i])) gradients[i] = found[next++];
  }
  return gradients;
}

}  // namespace subgrad::detail
