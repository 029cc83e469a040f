#include <subgrad/autograd/engine/op.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/elementwise/minimum.hpp>
#include <subgrad/train/optim/clip.hpp>
#include <subgrad/train/optim/gradients.hpp>
#include <subgrad/train/optim/vector_norms.hpp>
#include <subgrad/train/settings.hpp>

namespace subgrad {

using namespace detail;

namespace {

using kernels::Elementwise;

Tensor factor_for(const Tensor& norm, double max_norm) {
  const ComposedOp unobserved("clip_grad_norm", {norm});
  // The small term is PyTorch's.
  return minimum(max_norm / (norm + 1e-6), 1);
}

}  // namespace

Tensor clip_grad_norm_tensor(const std::vector<Tensor>& parameters, double max_norm, const ClipNormOptions& options) {
  const SettingsOf check("clip_grad_norm");
  if (!(max_norm >= 0)) check.refuse("max_norm must be 0 or more, not ", max_norm);
  if (!(options.p > 0)) check.refuse("p must be above 0, not ", options.p);
  const std::vector<Tensor> gradients = distinct_gradients(parameters);
  if (gradients.empty()) return host_scalar(0, DType::float64);
  const Tensor norms = uninitialized({std::ssize(gradients)}, DType::float64, gradients[0].device());
  for (size_t i = 0; i < gradients.size(); ++i) {
    copy_into(view_of(norms, Layout(Shape{}), static_cast<int64_t>(i)), vector_norm(gradients[i], options.p));
  }
  Tensor norm = vector_norm(norms, options.p);
  const Tensor factor = factor_for(norm, max_norm);
  // On the host it costs nothing to look, and saves a pass.
  if (factor.device().is_cpu() && factor.item<double>() == 1) return norm;
  for (const Tensor& gradient : gradients) {
    const bool is_beside = factor.device().is_cpu() || factor.device() == gradient.device();
    combine_in_place(Elementwise::mul, gradient, is_beside ? factor : on_host(factor));
  }
  return norm;
}

double clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm, const ClipNormOptions& options) {
  return clip_grad_norm_tensor(parameters, max_norm, options).item<double>();
}

void clip_grad_value(const std::vector<Tensor>& parameters, double limit) {
  if (!(limit >= 0)) SettingsOf("clip_grad_value").refuse("limit must be 0 or more, not ", limit);
  for (const Tensor& gradient : distinct_gradients(parameters)) {
    combine_in_place(Elementwise::maximum, gradient, host_scalar(-limit, DType::float64));
    combine_in_place(Elementwise::minimum, gradient, host_scalar(limit, DType::float64));
  }
}

}  // namespace subgrad
