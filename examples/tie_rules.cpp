// The four ways to pass a gradient back through a tied maximum, and what the checker says of each.

#include <subgrad/subgrad.hpp>

namespace sg = subgrad;

int main() try {
  const sg::Tensor x = sg::variable(sg::tensor({7.F, 7.F, 2.F, 7.F}));
  for (const sg::Ties ties : {sg::Ties::split, sg::Ties::first, sg::Ties::last, sg::Ties::all}) {
    const auto largest = [=](const sg::Tensor& v) { return sg::reduce_max(v, sg::all_axes, {.ties = ties}); };
    std::cout << name_of(ties) << ": " << sg::grad(largest(x), {x})[0] << '\n' << sg::gradcheck(largest, x) << "\n\n";
  }
} catch (const std::exception& error) {
  std::cerr << "tie_rules: " << error.what() << '\n';
  return 2;
}
