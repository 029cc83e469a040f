// Einsum, and the ops on diagonals and vectors.

#include <subgrad/catch2.hpp>
#include <subgrad/core/base/budget.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("einsum matches one broadcast product on random equations") {
  Draw draw(1);
  const std::string letters = "abCde";
  for (int trial = 0; trial < 300; ++trial) {
    Shape sizes;
    while (sizes.size() < letters.size()) sizes.push_back(draw.between(trial % 10 == 0 ? 0 : 1, 3));
    std::string equation;
    Tensors operands;
    Tensor product = ones(Shape::filled(5, 1), DType::int64);
    for (int64_t count = draw.between(1, 7); count > 0; --count) {
      // Each element's place in the operand, over all five letters.
      Tensor places = zeros(Shape::filled(5, 1), DType::int64);
      Shape shape;
      for (int64_t rank = draw.between(0, 3); rank > 0; --rank) {
        const int64_t letter = draw.between(0, 4);
        Shape along = Shape::filled(5, 1);
        shape.push_back(along[letter] = sizes[letter]);
        places = places * sizes[letter] + reshape(arange(sizes[letter]), along);
        equation += letters[letter];
      }
      equation += count > 1 ? "," : "->";
      operands.push_back(draw.integers(shape, -3, 3));
      product = product * take(operands.back(), places);
    }
    Ints summed;
    for (int64_t letter = 4; letter >= 0; --letter) {
      if (equation.find(letters[letter]) == std::string::npos || draw.coin()) {
        summed.push_back(4 - letter);
      } else {
        equation += letters[letter];
      }
    }
    CAPTURE(equation, sizes);
    CHECK(same(einsum(equation, operands), sum(permute(product, {4, 3, 2, 1, 0}), summed)));
  }
}

TEST_CASE("einsum never forms a large product that another order avoids") {
  const Tensor tall = ones({2000, 2});
  const Tensor wide = transpose(tall);
  const detail::Budget budget({.elements = {100'000}});
  CHECK(einsum("ij,jk,kl->il", {tall, wide, tall})(0, 0).item<float>() == 4000);
  CHECK(einsum("ab,bc,cd,de,ef,fg,gh->ah", {tall, wide, tall, wide, tall, wide, tall}).shape() == tall.shape());
}

TEST_CASE("einsum without an arrow sorts the single letters, after the ellipsis") {
  CHECK(einsum("b...a, A", {ones({2, 3, 4}), ones({5})}).shape() == Shape{3, 5, 4, 2});
  CHECK(einsum("...i,...i", {ones({2, 1, 4}), ones({3, 4})}).shape() == Shape{2, 3});
}

TEST_CASE("einsum says what is wrong with an equation") {
  const Tensor x = ones({2, 3});
  CHECK(throws<ValueError>([&] { einsum("ij,jk", {x}); }, {"einsum", "names 2", "there are 1"}));
  CHECK(throws<ValueError>([&] { einsum("", {}); }, {"there are 0"}));
  CHECK(throws<ValueError>([&] { einsum("i1", {x}); }, {"only letters"}));
  CHECK(throws<ValueError>([&] { einsum("......", {x}); }, {"one \"...\""}));
  CHECK(throws<ValueError>([&] { einsum("ij->k", {x}); }, {"only the result has the letter k"}));
  CHECK(throws<ValueError>([&] { einsum("ij->ii", {x}); }, {"repeats the letter i"}));
  CHECK(throws<ShapeError>([&] { einsum("ijk...", {x}); }, {"\"ijk...\"", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { einsum("ii", {x}); }, {"diagonal i", "two sizes"}));
  CHECK(throws<ShapeError>([&] { einsum("ij,jk", {x, x}); }, {"axis 0", "size 3 that j has"}));
}

TEST_CASE("Autocast narrows the products of einsum, and not its sums") {
  const Tensor x = ones({2, 2});
  const Autocast guard(DType::bfloat16);
  CHECK(einsum("ij,jk", {x, x}).dtype() == DType::bfloat16);
  CHECK(einsum("ij->", {x}).dtype() == DType::float32);
}

TEST_CASE("the search for the order of many operands counts as work") {
  const auto product_of = [](size_t count) {
    detail::Budget budget({.work = {10'000'000, "units"}});
    return einsum(std::string(count - 1, ','), std::vector(count, tensor(2.0)));
  };
  CHECK(same(product_of(10), tensor(1024.0)));
  CHECK(throws<ValueError>([&] { product_of(100); }, {"einsum", "work"}));
}

TEST_CASE("a diagonal is a view, and is empty at any offset outside") {
  const Tensor x = zeros({2, 3});
  assign(diagonal(x, {.offset = 1}), 7);
  CHECK(same(x, tensor({{0.F, 7.F, 0.F}, {0.F, 0.F, 7.F}})));
  for (const int64_t offset : {INT64_MIN, int64_t{-2}, int64_t{3}, INT64_MAX})
    CHECK(same(matrix_trace(x, {offset}), tensor(0.F)));
  CHECK(throws<AxisError>([&] { diagonal(x, 0, -2); }, {"diagonal"}));
  CHECK(throws<ShapeError>([&] { diag_embed(x, {INT64_MIN}); }, {"too large"}));
  CHECK(throws<ShapeError>([] { diag(ones({2, 2, 2})); }, {"diag_embed"}));
  CHECK(throws<ShapeError>([&] { cross(x, x, 0); }, {"cross", "size 3 along axis 0"}));
}

TEST_CASE("cdist keeps the distances of float32 points that are far from the origin") {
  const int64_t width = GENERATE(4, 64);
  const Tensor x = variable(stack({full({width}, 1000), full({width}, 1000.125)}));
  const Tensor distances = cdist(x, x);
  CHECK(same(detach(distances), (1 - eye(2)) * (std::sqrt(width) / 8)));
  CHECK(same(grad(matrix_trace(distances), {x})[0] + 0, zeros_like(x)));
  CHECK(throws<ShapeError>([&] { cdist(x, ones({2, 3})); }, {"cdist", "[2, 3]"}));
}

}  // namespace
}  // namespace subgrad::test
