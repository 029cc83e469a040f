// The part of the API that is frozen. This program must keep compiling as it stands, with this one include.

// clang-format off
#include <subgrad/subgrad.hpp>          // CMake: find_package(subgrad), link subgrad::subgrad
namespace sg = subgrad;

int main() {  // NOLINT(bugprone-exception-escape)
  sg::Tensor a = sg::tensor({{5.f, 1.f}, {20.f, 1.f}});      // nested lists; the dtype follows the C++ type
  sg::Tensor b = sg::tensor(std::vector<double>(6), {2, 3}); // flat values and a shape
  sg::manual_seed(7);
  sg::Tensor r = sg::randn({4, 5});                          // zeros, ones, rand alike; float32 by default
  sg::Tensor d = sg::ones({4, 5}, sg::DType::float64);
  sg::Shape  s = r.shape();                                  // also built from a std::vector<int64_t>  // NOLINT(performance-unnecessary-copy-initialization)

  sg::Tensor x = sg::variable(a);                            // a leaf that collects a gradient
  sg::Tensor m = sg::reduce_min(x, {0}, {.keepdims = true, .ties = sg::Ties::split});
  sg::Tensor c = sg::cumsum(m, 1, {.exclusive = true, .reverse = true});
  sg::Tensor e = sg::minimum(x, sg::tensor({2.f, 3.f}), {.axis = 1});
  sg::Tensor t = sg::sum(x, sg::all_axes, {.keepdims = true});
  sg::Tensor loss = sg::mean(c * 2 + e);                     // no axes given: all of them
  loss.backward();
  std::cout << x.grad() << loss.item<float>();               // and to_vector<T>(), row-major

  std::vector<sg::Tensor> g = sg::grad(x * x, {x}, {.grad_output = a, .create_graph = true});
  { sg::NoGrad guard; /* nothing is recorded here */ }
  sg::set_num_threads(2);

  auto report = sg::gradcheck([](const std::vector<sg::Tensor>& v) { return sg::reduce_max(v[0]); }, {a});
  if (!report.passed()) std::cerr << report;
}
