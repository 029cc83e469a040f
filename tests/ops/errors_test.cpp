#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a bad axis is an AxisError that names the op, the axis and the shape") {
  const Tensor x = zeros({3, 2, 2});
  CHECK(throws<AxisError>([&] { reduce_min(x, 3); },
                          {"reduce_min: axis 3 is out of range for shape [3, 2, 2]; use -3 to 2"}));
  CHECK(throws<AxisError>([&] { mean(x, -4); }, {"mean:", "-4"}));
  CHECK(throws<AxisError>([&] { sum(x, {0, -3}); }, {"sum:", "repeated"}));
  CHECK(throws<AxisError>([&] { cumsum(tensor(1.F), 0); }, {"cumsum:", "scalar"}));
  CHECK(throws<AxisError>([&] { argmax(x, INT64_MIN); }, {"argmax:", "out of range"}));
  CHECK(throws<AxisError>([&] { log_softmax(x, 3); }, {"log_softmax:", "axis 3"}));
  CHECK(throws<AxisError>([&] { permute(x, {0, 1, 1}); }, {"permute:", "repeated"}));
  CHECK(throws<AxisError>([&] { unsqueeze(x, 4); }, {"unsqueeze:", "-4 to 3"}));
  CHECK(throws<AxisError>([&] { take(x, tensor({0}), 5); }, {"take:", "axis 5"}));
  CHECK(throws<AxisError>([&] { x.size(3); }, {"axis 3"}));
}

TEST_CASE("a shape that cannot exist is a ShapeError") {
  constexpr int64_t huge = int64_t{1} << 40;
  CHECK(throws<ShapeError>([] { zeros({2, -1}); }, {"zeros:", "[2, -1]", "negative"}));
  CHECK(throws<ShapeError>([] { randn({huge, huge}); }, {"randn:", "overflows"}));
  CHECK(throws<ShapeError>([] { broadcast_to(tensor(1), {huge, huge}); }, {"broadcast_to:", "overflows"}));
  CHECK(throws<ShapeError>(
      [] {
        broadcast_to(tensor(1), {huge, 1}) + broadcast_to(tensor(1), {huge});
      },
      {"add:", "overflows"}));
  CHECK(throws<ShapeError>([] { ones(Shape::filled(33, 1)); }, {"rank 33", "32"}));
  CHECK(throws<ShapeError>([] { tensor({{1, 2}, {3}}); }, {"ragged"}));
  CHECK(throws<ShapeError>([] { tensor(std::vector<float>(5), {2, 3}); }, {"[2, 3]", "5"}));
}

TEST_CASE("shapes that do not fit together are a ShapeError that shows them") {
  const Tensor x = zeros({2, 3});
  CHECK(throws<ShapeError>([&] { x + zeros({2}); }, {"add:", "[2, 3]", "[2]"}));
  CHECK(throws<ShapeError>([&] { maximum(x, zeros({3}), {.axis = 0}); }, {"maximum:", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { matmul(x, x); }, {"matmul:", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { matmul(x, tensor(1.F)); }, {"matmul:"}));
  CHECK(throws<ShapeError>([&] { reshape(x, {4, -1}); }, {"reshape:", "[4, -1]"}));
  CHECK(throws<ShapeError>([&] { reshape(x, {-1, -1}); }, {"reshape:", "-1"}));
  CHECK(throws<ShapeError>([&] { reshape(zeros({0}), {0, -1}); }, {"reshape:", "[0, -1]"}));
  CHECK(throws<ShapeError>([&] { squeeze(x, 0); }, {"squeeze:", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { broadcast_to(x, {3}); }, {"broadcast_to:", "[2, 3]", "[3]"}));
  CHECK(throws<ShapeError>([&] { take_along_axis(x, tensor({0}), 0); }, {"take_along_axis:"}));
  CHECK(throws<ShapeError>([&] { cross_entropy(x, tensor({0, 1, 2})); }, {"cross_entropy:", "[2, 3]", "[3]"}));
  CHECK(throws<ShapeError>([&] { assign(x, zeros({2})); }, {"assign:", "[2]"}));
  CHECK(throws<ShapeError>([&] { x.item<float>(); }, {"item:", "[2, 3]"}));
}

TEST_CASE("a dtype that an op does not take is a DTypeError that names it") {
  const Tensor x = zeros({2});
  CHECK(throws<DTypeError>([] { variable(tensor({1, 2})); }, {"variable:", "int32"}));
  CHECK(throws<DTypeError>([] { neg(tensor(true)); }, {"neg:", "bool"}));
  CHECK(throws<DTypeError>([] { rand({2}, DType::int8); }, {"rand:", "int8"}));
  CHECK(throws<DTypeError>([&] { where(x, x, x); }, {"where:", "float32"}));
  CHECK(throws<DTypeError>([&] { take(x, x); }, {"take:", "float32"}));
  CHECK(throws<DTypeError>([&] { x.data<double>(); }, {"float32", "float64"}));
}

TEST_CASE("a bad value is a ValueError that shows it") {
  const Tensor x = zeros({2, 3});
  CHECK(throws<ValueError>([&] { take(x, tensor({0, 7}), 1); }, {"take:", "7"}));
  CHECK(throws<ValueError>([&] { take(x, tensor({-4}), 1); }, {"take:", "-4"}));
  CHECK(throws<ValueError>([&] { take(zeros({0, 3}), tensor({7}), 1); }, {"take:", "7"}));
  CHECK(throws<ValueError>([&] { scatter_add(x, full({2, 3}, 7, DType::int64), x, 0); }, {"scatter_add:", "7"}));
  CHECK(throws<ValueError>([&] { cross_entropy(x, tensor({0, 7})); }, {"cross_entropy:", "7"}));
  CHECK(throws<ValueError>([&] { cross_entropy(x, tensor({0, -1})); }, {"cross_entropy:", "-1"}));
  CHECK(throws<ValueError>([&] { cross_entropy(x, tensor({0, 1}), {.label_smoothing = 1.5}); }, {"1.5"}));
  CHECK(throws<ValueError>([&] { slice(x, 0, 0, 1, 0); }, {"slice:", "step"}));
  CHECK(throws<ValueError>([] { argmin(zeros({0})); }, {"argmin:"}));
  CHECK(throws<ValueError>([] { full({1}, 300, DType::int8); }, {"full:", "300", "int8"}));
  CHECK(throws<ValueError>([] { arange(0, 5, 0); }, {"arange:", "step"}));
  CHECK(throws<ValueError>([] { randint(7, 7, {1}); }, {"randint:", "7"}));
  CHECK(throws<ValueError>([] { set_num_threads(0); }, {"0"}));
  CHECK(throws<ValueError>([] { exp(Tensor()); }, {"undefined"}));
}

TEST_CASE("the last of many indices is checked at any thread count") {
  const Tensor indices = zeros({300000}, DType::int64);
  assign(slice(indices, 0, -1), 77);
  at_each_thread_count([&] { CHECK(throws<ValueError>([&] { take(zeros({3}), indices); }, {"take:", "77"})); });
}

TEST_CASE("a number that does not fit the other operand is refused in the op's name") {
  const Tensor x = zeros({2}, DType::int8);
  CHECK(throws<ValueError>([&] { minimum(x, 200); }, {"minimum:", "200", "int8"}));
  CHECK(throws<ValueError>([&] { maximum(-200, x); }, {"maximum:", "-200"}));
  CHECK(throws<ValueError>([&] { pow(x, 256); }, {"pow:", "256"}));
  CHECK(throws<ValueError>([&] { remainder(x, 256); }, {"remainder:", "256"}));
  CHECK(throws<ValueError>([&] { where(x > 0, x, 200); }, {"where:", "200"}));
}

}  // namespace
}  // namespace subgrad::test
