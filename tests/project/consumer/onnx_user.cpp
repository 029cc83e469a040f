#include <subgrad/onnx.hpp>
#include <subgrad/subgrad.hpp>

#include <iostream>

namespace sg = subgrad;

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape)
  sg::write_onnx(argv[1], sg::trace([](const sg::Tensor& x) { return sg::sum(x * x); }, {{"x", sg::ones({2})}}));
  std::cout << sg::read_onnx(argv[1]).run({{"x", sg::tensor({3.F, 4.F})}})["output"].item<int>();
}
