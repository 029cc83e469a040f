#include <subgrad/core/from_values.hpp>
#include <subgrad/core/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/train/optim/clip.hpp>
#include <subgrad/train/optim/vector_norms.hpp>
#include <subgrad/train/settings.hpp>

#include <unordered_set>

namespace subgrad {

using namespace detail;

namespace {

using kernels::Elementwise;

std::vector<Tensor> distinct_gradients(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  std::unordered_set<const TensorBody*> seen;
  for (const Tensor& parameter : parameters) {
    if (parameter.has_grad() && seen.insert(&body_of(parameter)).second) gradients.push_back(parameter.grad());
  }
  return gradients;
}

/// gradient = op(gradient, number)
void combine_in_place(Elementwise op, const Tensor& gradient, double number) {
  const DType compute = compute_dtype(gradient.dtype());
  declare_write(gradient);
  launch(kernels::Map{op, compute}, {gradient}, {gradient, host_scalar(number, compute)});
}

}  // namespace

double clip_grad_norm(const std::vector<Tensor>& parameters, double max_norm, const ClipNormOptions& options) {
  const SettingsOf check("clip_grad_norm");
  if (!(max_norm >= 0)) check.refuse("max_norm must be 0 or more, not ", max_norm);
  if (!(options.p > 0)) check.refuse("p must be above 0, not ", options.p);
  const std::vector<Tensor> gradients = distinct_gradients(parameters);
  if (gradients.empty()) return 0;
  // The result is the one value that leaves the device.
  const Tensor norms = uninitialized({std::ssize(gradients)}, DType::float64, gradients[0].device());
  for (size_t i = 0; i < gradients.size(); ++i) {
    copy_into(view_of(norms, Layout(Shape{}), static_cast<int64_t>(i)), vector_norm(gradients[i], options.p));
  }
  const auto norm = vector_norm(norms, options.p).item<double>();
  // The small term is PyTorch's.
  const double factor = max_norm / (norm + 1e-6);
  if (factor >= 1) return norm;
  for (const Tensor& gradient : gradients) combine_in_place(Elementwise::mul, gradient, factor);
  return norm;
}

void clip_grad_value(const std::vector<Tensor>& parameters, double limit) {
  if (!(limit >= 0)) SettingsOf("clip_grad_value").refuse("limit must be 0 or more, not ", limit);
  for (const Tensor& gradient : distinct_gradients(parameters)) {
    combine_in_place(Elementwise::maximum, gradient, -limit);
    combine_in_place(Elementwise::minimum, gradient, limit);
  }
}

}  // namespace subgrad
