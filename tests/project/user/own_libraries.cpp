// Instantiates the parts of Eigen, xsimd and nlohmann/json that subgrad uses inside, from the user's own versions.

#include <subgrad/subgrad.hpp>

#include <Eigen/Core>
#include <nlohmann/json.hpp>
#include <xsimd/xsimd.hpp>

namespace sg = subgrad;

bool own_libraries_work() {
  const Eigen::MatrixXf matrix = Eigen::MatrixXf::Constant(64, 64, nlohmann::json::parse("[0.5]")[0].get<float>());
  const Eigen::VectorXf product = matrix * Eigen::VectorXf::Ones(64);
  const auto total = sg::sum(sg::matmul(sg::ones({64, 64}), sg::ones({64}))).item<float>();
  return product.sum() == 2048 && total == 4096 && xsimd::sqrt(xsimd::batch<float>(total)).get(0) == 64;
}
