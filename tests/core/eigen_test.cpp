#include <subgrad/eigen.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("an Eigen map reads a tensor under any strides") {
  for (const Placement placement : all_placements) {
    const Tensor x = placed(tensor({{1., 2., 3.}, {4., 5., 6.}}), placement);
    const Eigen::MatrixXd copy = as_eigen<double>(x);
    CHECK(as_eigen<double>(x).data() == x.data<double>());
    CHECK(same(from_eigen(copy), x));
    CHECK(same(from_eigen(as_eigen<double>(x)), x));
  }
  const Tensor column = flip(tensor({1.F, 2.F, 3.F}));
  CHECK(as_eigen<float>(column).cols() == 1);
  CHECK(as_eigen<float>(column)(2, 0) == 1);
  CHECK(as_eigen<int>(tensor(7))(0, 0) == 7);
  CHECK(throws<ShapeError>([] { as_eigen<float>(zeros({1, 1, 1})); }, {"as_eigen", "3"}));
  CHECK_THROWS_AS(as_eigen<double>(column), DTypeError);
}

TEST_CASE("writes pass both ways between Eigen and a tensor") {
  const Tensor x = zeros({2, 2});
  as_mutable_eigen<float>(transpose(x))(0, 1) = 5;
  CHECK(same(x, tensor({{0.F, 0.F}, {5.F, 0.F}})));

  Eigen::MatrixXf m = Eigen::MatrixXf::Zero(3, 3);
  assign(from_eigen(m.block(1, 0, 2, 2)), tensor({{1.F, 2.F}, {3.F, 4.F}}));
  CHECK(m(1, 1) == 2);
  CHECK(same(from_eigen(m.row(2)), tensor({3.F, 4.F, 0.F})));
  CHECK_THROWS_AS(assign(from_eigen(std::as_const(m)), 0), ValueError);
}

TEST_CASE("a temporary matrix moves into the tensor") {
  Eigen::VectorXd v = Eigen::VectorXd::Constant(3, 2);
  const double* const data = v.data();
  const Tensor x = from_eigen(std::move(v));
  v = Eigen::VectorXd::Zero(3);
  CHECK(x.data<double>() == data);
  CHECK(same(x, tensor({2., 2., 2.})));
}

}  // namespace
}  // namespace subgrad::test
