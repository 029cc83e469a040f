// Solvers and decompositions at sizes that take the blocked paths, at singular matrices and at repeated values.

#include <subgrad/catch2.hpp>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr DType f64 = DType::float64;

Tensor noise(const Shape& shape, DType dtype = f64) { return Draw(numel(shape)).tensor(shape, dtype, Fill::noise) / 4; }

Tensor definite(int64_t n, DType dtype = f64) {
  const Tensor x = noise({2, n, n}, dtype);
  return matmul(x, transpose(x)) / n + eye(n, dtype);
}

auto near(const Tensor& expected, double tolerance = 1e-11) {
  return CloseTo(detach(expected), {.rtol = tolerance, .atol = tolerance});
}

template <class F>
Tensor slope(F f, const Tensor& x) {
  return value_and_grad(f, x).derivative;
}

TEST_CASE("factors and solutions give back their matrices at every size") {
  const int64_t n = GENERATE(1, 2, 16, 17, 33, 70, 211);
  const DType dtype = GENERATE(DType::float32, f64);
  CAPTURE(n, dtype);
  const double tolerance = dtype == f64 ? 1e-12 : 1e-4;
  const Tensor a = definite(n, dtype);
  const Tensor l = cholesky(a);
  CHECK(same(l, tril(l)));
  CHECK_THAT(matmul(l, transpose(l)), near(a, tolerance));
  const Tensor mixed = flip(a + triu(a, {1}), -2);
  CHECK_THAT(matmul(mixed, inv(mixed)), near(broadcast_to(eye(n, dtype), a.shape()), tolerance));
  CHECK_THAT(slogdet(flip(a, -2)).logabsdet, near(2 * sum(log(diagonal(l)), -1), tolerance));
  CHECK(same(slogdet(flip(a, -2)).sign, full({2}, n / 2 % 2 == 0 ? 1 : -1, dtype)));
  for (const int64_t cols : {1, 5, 200}) {
    const Tensor b = noise({2, n, cols}, dtype);
    CHECK_THAT(matmul(a, cholesky_solve(b, l)), near(b, tolerance));
    CHECK_THAT(matmul(mixed, solve(mixed, b)), near(b, tolerance));
    CHECK_THAT(matmul(triu(a), solve_triangular(a, b, {.upper = true})), near(b, tolerance));
    CHECK_THAT(matmul(tril(l, {-1}) + eye(n, dtype), solve_triangular(l, b, {.unitriangular = true})),
               near(b, tolerance));
  }
}

TEST_CASE("the blocked gradients agree with closed forms") {
  const int64_t n = GENERATE(17, 70, 403);
  const DType dtype = GENERATE(DType::float32, f64);
  const double tolerance = dtype == f64 ? 1e-11 : 1e-3;
  const Tensor a = variable(definite(n, dtype)[0]);
  const Tensor y = noise({n}, dtype);
  const Tensor x = solve(detach(a), y);
  const Tensor l = cholesky(a);
  const Tensor loss = 2 * sum(log(diagonal(l))) + matmul(y, cholesky_solve(y, l));
  const Tensor expected = inv(detach(a)) - outer(x, x);
  CHECK_THAT(grad(loss, {a}, {.create_graph = true})[0], near(expected, tolerance));
  CHECK_THAT(grad(loss, {a})[0], near(expected, tolerance));
  const Tensor mixed = variable(flip(detach(a), 0));
  const Tensor other = matmul(y, solve(mixed, flip(y, 0))) + slogdet(mixed).logabsdet;
  CHECK_THAT(grad(other, {mixed})[0], near(flip(expected, 0), tolerance));
}

TEST_CASE("large factors have the same bits at any thread count", "[threads]") {
  const Tensor a = definite(400, DType::float32)[0];
  CHECK(ignores_thread_count([&] { return slope([](const Tensor& x) { return sum(cholesky(x)); }, a); }));
  CHECK(ignores_thread_count([&] { return inv(a); }));
}

TEST_CASE("a matrix that cannot be factored is named by its batch index") {
  const Tensor good = eye(2, f64);
  const Tensor bad = ones({2, 2}, f64);
  const Tensor batch = reshape(stack({good, good, bad, bad}), {2, 2, 2, 2});
  const Tensor b = ones({2}, f64);
  CHECK(throws<ValueError>([&] { cholesky(batch); }, {"cholesky", "index [1, 0]", "not positive definite", "size 2"}));
  CHECK(throws<ValueError>([&] { cholesky(good * NAN); }, {"the matrix is not positive definite"}));
  CHECK(throws<ValueError>([&] { inv(batch); }, {"inv", "index [1, 0]", "singular"}));
  CHECK(throws<ValueError>([&] { solve(batch, b); }, {"solve", "index [1, 0]", "singular"}));
  CHECK(throws<ValueError>([&] { solve_triangular(1 - flip(batch, -1), b); }, {"index [1, 0]", "singular"}));
  CHECK(throws<ValueError>([&] { cholesky_solve(b, 1 - flip(batch, -1)); }, {"index [1, 0]", "singular"}));
}

TEST_CASE("shapes and dtypes that are no system are refused") {
  CHECK(throws<ShapeError>([] { det(ones({2, 3})); }, {"det", "square", "[2, 3]"}));
  CHECK(throws<ShapeError>([] { svd(ones({3})); }, {"svd", "two axes"}));
  CHECK(throws<ShapeError>([] { solve(eye(3), ones({2, 3})); }, {"solve", "[3] or [..., 3, columns]", "[2, 3]"}));
  CHECK(throws<DTypeError>([] { inv(eye(2, DType::int32)); }, {"inv", "int32"}));
  CHECK(throws<ValueError>([] { pinv(eye(2), {.rtol = -1}); }, {"pinv", "rtol"}));
}

TEST_CASE("a NaN spoils only its own matrix") {
  const Tensor batch = stack({tensor({{0.0, 1.0}, {double{NAN}, 2.0}}), eye(2, f64)});
  for (const Tensor& y :
       {inv(batch), det(batch), qr(batch).r, eigh(batch).values, svd(batch).s, pinv(batch), matrix_exp(batch)}) {
    CHECK(any(isnan(y[0])).item<bool>());
    CHECK(all(isfinite(y[1])).item<bool>());
  }
}

TEST_CASE("matrices without rows have the determinant 1, and a singular one 0") {
  CHECK(same(det(zeros({2, 0, 0})), ones({2})));
  CHECK(same(lstsq(zeros({0, 3}), zeros({0})), zeros({3})));
  const Tensor singular = tensor({{1.0, 2.0}, {2.0, 4.0}});
  CHECK(same(det(singular), tensor(0.0)));
  CHECK(same(slogdet(singular).sign, tensor(0.0)));
  CHECK(same(slogdet(singular).logabsdet, tensor(-HUGE_VAL)));
}

TEST_CASE("det has the derivatives of its polynomial at every rank") {
  const auto polynomial = [](const Tensor& a) {
    return sum(a(ellipsis, 0, Slice{}) * cross(a(ellipsis, 1, Slice{}), a(ellipsis, 2, Slice{})));
  };
  const auto by_factors = [](const Tensor& a) { return sum(det(a)); };
  const Tensor batch = stack({zeros({3, 3}, f64), outer(tensor({1.0, 2.0, -1.0}), tensor({2.0, 1.0, 3.0})),
                              tensor({{1.0, 2.0, 3.0}, {2.0, 4.0, 6.0}, {1.0, 0.0, 1.0}}),
                              reshape(arange(1, 10, 1, f64), {3, 3}) / 10, noise({3, 3})});
  const auto derivatives = [&](auto f) {
    const Tensor a = variable(batch);
    Tensors all{slope(f, batch)};
    Tensor y = f(a);
    for (int order = 1; order <= 3; ++order) {
      all.push_back(grad(y, {a}, {.create_graph = true})[0]);
      y = sum(all.back() * Draw(order).tensor(a.shape(), f64, Fill::ties));
    }
    return all;
  };
  const Tensors actual = derivatives(by_factors);
  const Tensors expected = derivatives(polynomial);
  for (size_t i = 0; i < actual.size(); ++i) CHECK_THAT(actual[i], near(expected[i]));
}

TEST_CASE("decompositions give back their matrices, under the stated signs") {
  const auto [m, n] = GENERATE(std::pair{1, 1}, std::pair{5, 3}, std::pair{40, 70}, std::pair{90, 60});
  const Tensor a = noise({2, m, n});
  const Tensor identity = broadcast_to(eye(std::min(m, n), f64), {2, std::min(m, n), std::min(m, n)});
  const auto leads_upward = [](const Tensor& v) {
    return all(reduce_max(v, -2) == reduce_max(abs(v), -2)).item<bool>();
  };
  const auto [q, r] = qr(a);
  CHECK_THAT(matmul(q, r), near(a));
  CHECK_THAT(matmul(transpose(q), q), near(identity));
  CHECK(same(r, triu(r)));
  CHECK(all(diagonal(r) > 0).item<bool>());
  const auto [u, s, vh] = svd(a);
  CHECK_THAT(matmul(u * unsqueeze(s, -2), vh), near(a));
  CHECK_THAT(matmul(vh, transpose(vh)), near(identity));
  CHECK(leads_upward(u));
  const Tensor gram = matmul(a, transpose(a));
  const auto [values, vectors] = eigh(gram);
  CHECK_THAT(matmul(gram, vectors), near(vectors * unsqueeze(values, -2)));
  CHECK_THAT(slice(flip(values, -1), -1, 0, s.size(-1)), near(s * s));
  CHECK(leads_upward(vectors));
  CHECK_THAT(qr(a * 1e200).r / 1e200, near(r));
}

TEST_CASE("svd gives back matrices whose singular values repeat many times") {
  Draw draw(1);
  for (int64_t n = 17; n < 60; ++n) {
    CAPTURE(n);
    const Tensor values = draw.integers({n}, 0, 2, f64);
    const Tensor a = matmul(qr(noise({2 * n, n})).q * values, qr(noise({n, n})).q);
    const auto [u, s, vh] = svd(a);
    CHECK_THAT(s, near(sort(values, 0, {.descending = true}).values));
    CHECK_THAT(matmul(u * s, vh), near(a));
  }
}

TEST_CASE("det has one gradient with and without a graph, at singular values of many sizes") {
  const Tensor a = variable(matmul(noise({30, 30}) * exp(linspace(7, -7, 30, f64)), qr(noise({30, 30})).q));
  const Tensor plain = grad(det(a), {a})[0];
  const Tensor size = reduce_max(abs(plain));
  CHECK_THAT(grad(det(a), {a}, {.create_graph = true})[0] / size, near(plain / size, 1e-7));
}

TEST_CASE("smooth losses get their gradients at repeated eigenvalues") {
  const DType dtype = GENERATE(DType::float32, f64);
  const double tolerance = dtype == f64 ? 1e-11 : 1e-5;
  const Tensor q = qr(noise({4, 4})).q;
  const Tensor a = cast(matmul(q * tensor({1.0, 1.0, 3.0, 3.0}), transpose(q)), dtype);
  CHECK_THAT(slope([](const Tensor& x) { return sum(square(eigh(x).values)); }, a), near(2 * a, tolerance));
  // The projector onto the lower pair, whose eigenvalues are 2 below the others.
  const Tensor w = noise({4, 4}, dtype) + transpose(noise({4, 4}, dtype));
  const auto projected = [&](const Tensor& x) {
    const Tensor pair = slice(eigh(x).vectors, 1, 0, 2);
    return sum(w * matmul(pair, transpose(pair)));
  };
  const Tensor lower = (3 * eye(4, dtype) - a) / 2;
  const Tensor across = matmul(lower, matmul(w, eye(4, dtype) - lower));
  CHECK_THAT(slope(projected, a), near((across + transpose(across)) / -2, tolerance));
}

TEST_CASE("smooth losses get their gradients at repeated and at zero singular values") {
  const Tensor q = qr(noise({5, 3})).q;
  const Tensor w = noise({5, 3});
  CHECK_THAT(slope([](const Tensor& x) { return sum(svd(x).s); }, 2 * q), near(q));
  const auto polar = [&](const Tensor& x) {
    const SvdFactors factors = svd(x);
    return sum(w * matmul(factors.u, factors.vh));
  };
  const Tensor inside = matmul(transpose(q), w);
  CHECK_THAT(slope(polar, q), near(w - matmul(q, inside + transpose(inside)) / 2));
  const auto leading = [](const Tensor& x) { return sum(svd(x).u(Slice{}, 0)); };
  CHECK_THAT(gradcheck(leading, outer(tensor({1.0, 2.0, 4.0, 3.0}), tensor({2.0, 1.0, 3.0}))), Passes());
  CHECK_THAT(gradgradcheck([](const Tensor& x) { return pinv(x); }, q), Passes());
}

TEST_CASE("lstsq gives the shortest solution, and rtol decides the rank") {
  CHECK_THAT(lstsq(ones({3, 2}, f64), tensor({1.0, 2.0, 3.0})), near(ones({2}, f64)));
  CHECK_THAT(pinv(diag(tensor({2.0, 1e-4})), {.rtol = 1e-3}), near(diag(tensor({0.5, 0.0}))));
}

TEST_CASE("matrix_exp turns by a large angle beside a small one") {
  const Tensor angles = tensor({0.0, 0.25, 100.0}, {3, 1, 1});
  const Tensor turn = tensor({{0.0, -1.0}, {1.0, 0.0}});
  CHECK_THAT(matrix_exp(angles * turn), near(cos(angles) * eye(2, f64) + sin(angles) * turn, 1e-13));
}

TEST_CASE("Autocast leaves a solver and its gradient in float32") {
  const Tensor a = definite(40, DType::float32);
  const auto gradient = [&] { return slope([](const Tensor& x) { return sum(inv(x)); }, a); };
  const Tensor expected = gradient();
  const Autocast guard(DType::bfloat16);
  CHECK(same(gradient(), expected));
}

}  // namespace
}  // namespace subgrad::test
