#include <subgrad/core/kernels/fused_calls.hpp>

#include <cmath>
#include <limits>

namespace subgrad::detail::kernels {

Scalar only_element(const Array& x) {
  return visit_dtype(x.dtype, [&]<class T>(T) { return Scalar(*reinterpret_cast<const T*>(x.data)); });
}

double first_state(Recurrence step) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (step == Recurrence::tally_min) return infinity;
  if (step == Recurrence::tally_max || step == Recurrence::log_sum_exp) return -infinity;
  return step == Recurrence::product ? 1 : 0;
}

std::optional<MatrixLayout> matrix_layout(const Layout& layout) {
  const size_t last = layout.rank() - 1;
  for (const bool transposed : {false, true}) {
    const size_t fast = transposed ? last - 1 : last;
    const size_t slow = transposed ? last : last - 1;
    const int64_t pitch = layout.shape()[slow] == 1 ? layout.shape()[fast] : layout.strides()[slow];
    if ((layout.shape()[fast] == 1 || layout.strides()[fast] == 1) && pitch >= layout.shape()[fast]) {
      return MatrixLayout{pitch, transposed};
    }
  }
  return std::nullopt;
}

Update Update::at_step(int64_t step) const {
  Update corrected = *this;
  if (rule == UpdateRule::sgd && step == 1) corrected.velocity.take = 1;
  if (rule != UpdateRule::adam) return corrected;
  // The means start from zero, and dividing by 1 - beta^step takes that bias out.
  corrected.rate = rate / (1 - std::pow(mean.keep, step));
  corrected.root_scale = 1 / std::sqrt(1 - std::pow(square.keep, step));
  return corrected;
}

}  // namespace subgrad::detail::kernels
