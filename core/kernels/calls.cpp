#include <subgrad/core/kernels/calls.hpp>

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

}  // namespace subgrad::detail::kernels
