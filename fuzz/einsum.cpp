// An input is an equation. Its operands are ones, with an axis for each letter and for an ellipsis.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/ops/linalg/einsum.hpp>

#include <map>

#include "harness.hpp"

using namespace subgrad;
using namespace subgrad::detail;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string equation(fuzz::as_text(data, size));
  // The sizes of an equation that ends in a space need not agree.
  const bool fits = !equation.ends_with(' ');
  std::string terms = equation;
  std::erase(terms, ' ');
  std::vector<Shape> shapes(1);
  std::map<char, int64_t> sizes;
  for (size_t i = 0; i < terms.size() && terms[i] != '-'; ++i) {
    const auto code = static_cast<uint8_t>(terms[i]);
    if (terms[i] == ',') {
      shapes.emplace_back();
    } else if (terms[i] != '.' || terms[i + 1] != '.') {
      shapes.back().push_back(sizes[terms[i]] = fits ? 1 + code % 3 : (code + i) % 4);
    }
  }
  return fuzz::may_refuse([&] {
    Budget budget({{1 << 10}, {fuzz::most_bytes}, {fuzz::case_limits.work}});
    std::vector<Tensor> operands(shapes.size());
    for (size_t i = 0; i < shapes.size(); ++i) operands[i] = ones(shapes[i], DType::float64);
    double difference = 1;
    for (const auto& [letter, count] : sizes) difference *= static_cast<double>(count);
    for (const double value : einsum(equation, operands).to_vector<double>()) difference -= value;
    fuzz::require(!fits || difference == 0, "the result does not count each product once");
  });
}
