#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/autograd/grad.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/train/optim/clip.hpp>
#include <subgrad/train/optim/gradients.hpp>
#include <subgrad/train/optim/vector_norms.hpp>
#include <subgrad/train/settings.hpp>

#include <algorithm>

namespace subgrad {

using namespace detail;

namespace {

using kernels::Elementwise;

Tensor factor_for(const Tensor& norm, double max_norm) {
  const ComposedOp unobserved("clip_grad_norm", {norm});
  // The small term is PyTorch's.
  return minimum(max_norm / (norm + 1e-6), 1);
}

/// Returns the norm before.
Tensor clip_norm(std::span<const Tensor> gradients, double max_norm, double p) {
  if (gradients.empty()) return host_scalar(0, DType::float64);
  const Tensor norms = uninitialized({std::ssize(gradients)}, DType::float64, gradients[0].device());
  for (size_t i = 0; i < gradients.size(); ++i) {
    copy_into(view_of(norms, Layout(Shape{}), static_cast<int64_t>(i)), vector_norm(gradients[i], p));
  }
  Tensor norm = vector_norm(norms, p);
  const Tensor factor = factor_for(norm, max_norm);
  // On the host it costs nothing to look, and saves a pass.
  if (factor.device().is_cpu() && factor.item<double>() == 1) return norm;
  for (const Tensor& gradient : gradients) {
    const bool is_beside = factor.device().is_cpu() || factor.device() == gradient.device();
    combine_in_place(Elementwise::mul, gradient, is_beside ? factor : on_host(factor));
  }
  return norm;
}

/// Has a plan call `clip(gradients, results)` in each run.
template <class Clip>
void leave_to_plan(const char* name, const std::vector<Tensor>& parameters, const HostStep::Tensors& results,
                   Clip clip) {
  const auto is_sparse = [](const Tensor& x) { return is_variable(x) && variable_behind(x).keeps_rows_apart(); };
  if (std::ranges::any_of(parameters, is_sparse)) {
    // How many rows such a gradient has is known only in the run.
    static const Lifetime program;
    const auto run = [=](const HostStep::Tensors& x) { clip(distinct_gradients(parameters), x); };
    return run_host_step({name, run, &program}, results);
  }
  HostStep::Tensors written = distinct_gradients(parameters);
  const size_t count = written.size();
  written.insert(written.end(), results.begin(), results.end());
  const auto run = [=](std::span<const Tensor> x) { clip(x.first(count), x.subspan(count)); };
  run_host_step({name, run}, written);
}

}  // namespace

Tensor clip_grad_norm_tensor(const std::vector<Tensor>& parameters, double max_norm, const ClipNormOptions& options) {
  const SettingsOf check("clip_grad_norm");
  if (!(max_norm >= 0)) check.refuse("max_norm must be 0 or more, not ", max_norm);
  if (!(options.p > 0)) check.refuse("p must be above 0, not ", options.p);
  if (!is_capturing()) return clip_norm(distinct_gradients(parameters), max_norm, options.p);
  const auto first = std::ranges::find_if(parameters, &Tensor::has_grad);
  Tensor norm = uninitialized({}, DType::float64, first != parameters.end() ? first->device() : Device());
  leave_to_plan("clip_grad_norm", parameters, {norm},
                [max_norm, p = options.p](std::span<const Tensor> gradients, std::span<const Tensor> results) {
                  copy_into(results[0], clip_norm(gradients, max_norm, p));
                });
  return norm;
}

double clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm, const ClipNormOptions& options) {
  refuse_capture("clip_grad_norm to read the norm on the host", "call clip_grad_norm_tensor");
  return clip_grad_norm_tensor(parameters, max_norm, options).item<double>();
}

void clip_grad_value(const std::vector<Tensor>& parameters, double limit) {
  if (!(limit >= 0)) SettingsOf("clip_grad_value").refuse("limit must be 0 or more, not ", limit);
  const auto clip = [limit](std::span<const Tensor> gradients, std::span<const Tensor> /*results*/) {
    for (const Tensor& gradient : gradients) {
      combine_in_place(Elementwise::maximum, gradient, host_scalar(-limit, DType::float64));
      combine_in_place(Elementwise::minimum, gradient, host_scalar(limit, DType::float64));
    }
  };
  is_capturing() ? leave_to_plan("clip_grad_value", parameters, {}, clip) : clip(distinct_gradients(parameters), {});
}

}  // namespace subgrad
