// Functions of a square matrix: its determinant and its exponential.

#include <subgrad/core/capture.hpp>
#include <subgrad/ops/linalg/matrices.hpp>
#include <subgrad/ops/ops.hpp>

#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

/// Below this share of the largest, a pivot or a singular value is too small for second derivatives to divide by.
constexpr double small_share = 1e-4;

/// A number for each matrix, in a shape that broadcasts to them.
Tensor per_matrix(const Tensor& x) { return unsqueeze(unsqueeze(x, -1), -1); }

Tensor determinant(const Tensor& a);

/// For one matrix a = u s vh, each singular value gives way to the product of the others. The derivatives of this form
/// would divide by their differences.
Tensor cofactors_from_svd(const Tensor& a) {
  const auto [u, s, vh] = svd(cast(a, DType::float64));
  const Tensor others = cumprod(s, -1, {.exclusive = true}) * cumprod(s, -1, {.exclusive = true, .reverse = true});
  return cast(determinant(u) * determinant(vh) * matmul(u * others, vh), a.dtype());
}

struct Adjugate {
  Tensor matrix;
  Tensor determinant;
};

/// Faddeev and LeVerrier's sums never divide by an element. They cancel, but for a matrix that is small or 0.
Adjugate adjugate_by_sums(const Tensor& a) {
  const int64_t n = a.size(0);
  const Tensor identity = eye(n, a.dtype());
  Adjugate result{identity, ones({}, a.dtype())};
  for (int64_t step = 1; step <= n; ++step) {
    const Tensor product = matmul(a, result.matrix);
    result.determinant = matrix_trace(product) / static_cast<double>(step);
    if (step < n) result.matrix = result.determinant * identity - product;
  }
  return result;
}

/// For one matrix, in a form that is exact all around it, and so has every derivative. Two constant rotations move what
/// is nearly singular into a corner, whose Schur complement is never inverted at the scale of the rest.
Tensor cofactors_by_blocks(const Tensor& a) {
  const auto [u, s, vh] = svd(detach(a));
  const Tensor turned = matmul(transpose(u), matmul(a, transpose(vh)));
  const auto rank = sum(s > s[0] * small_share).item<int64_t>();
  const int64_t rest = a.size(0) - rank;
  const Slice head{0, rank};
  const Slice tail{rank};
  const Tensor regular = turned(head, head);
  const Tensor inverse = inverse_of(regular, lu_of(regular));
  const Tensor right = matmul(inverse, turned(head, tail));
  const Tensor corner = turned(tail, tail) - matmul(turned(tail, head), right);

  const auto [adjugate, coefficient] = rest <= 3 || rank == 0
                                           ? adjugate_by_sums(corner)
                                           : Adjugate{transpose(cofactors_by_blocks(corner)), determinant(corner)};
  const Tensor identity = eye(rest, a.dtype());
  const Tensor columns = concat({-right, identity}, 0);
  const Tensor rows = concat({-matmul(turned(tail, head), inverse), identity}, 1);
  const Tensor whole = coefficient * pad(inverse, {0, 0}, {rest, rest}) + matmul(matmul(columns, adjugate), rows);
  return determinant(u) * determinant(vh) * determinant(regular) * matmul(u, matmul(transpose(whole), vh));
}

/// The gradient of the determinant. Its usual form is `value` times the transposed inverse.
Tensor cofactors(const Tensor& a, const Tensor& value, const Tensor& factors, const Tensor& rows) {
  if (is_capturing() && Backward::may_fuse()) {
    // Which form is taken depends on the values.
    Tensor result = uninitialized(a.shape(), a.dtype());
    const auto run = [](const HostStep::Tensors& x) { copy_into(x[0], cofactors(x[1], x[2], x[3], x[4])); };
    run_host_step({"cofactors", run}, {result}, {a, value, factors, rows});
    return result;
  }
  const Tensor pivots = abs(diagonal(factors));
  const Tensor is_singular =
      Backward::may_fuse() ? value == 0 : reduce_min(pivots, -1) <= reduce_max(pivots, -1) * small_share;
  if (a.numel() == 0 || !any(is_singular).item<bool>())
    return per_matrix(value) * transpose(inverse_of(a, {factors, rows, {}}));
  if (a.rank() == 2) return Backward::may_fuse() ? cofactors_from_svd(a) : cofactors_by_blocks(a);
  const std::vector<Tensor> values = unbind(value);
  std::vector<Tensor> each = unbind(a);
  for (int64_t i = 0; i < a.size(0); ++i) each[i] = cofactors(each[i], values[i], factors[i], rows[i]);
  return stack(each);
}

Tensor determinant(const Tensor& a) {
  Op op("det", {a});
  const Lu lu = lu_of(a);
  op.keep_input();
  op.keep_result();
  op.keep(lu.factors);
  op.keep(lu.rows);
  // Adding 0 makes +0 of -0.
  return op.record(prod(diagonal(lu.factors), -1) * lu.sign + 0, [](const Backward& b) {
    return per_matrix(b.grad()) * cofactors(b.input(), b.result(), b.kept(0), b.kept(1));
  });
}

std::vector<Tensor> sign_and_log(const Tensor& a) {
  Op op("slogdet", {a});
  const Lu lu = lu_of(a);
  const Tensor pivots = diagonal(lu.factors);
  op.keep_input();
  op.keep(lu.factors);
  op.keep(lu.rows);
  std::vector<Tensor> results{prod(sign(pivots), -1) * lu.sign + 0, sum(log(abs(pivots)), -1)};
  return op.record(std::move(results), [](const Backward& b) {
    return per_matrix(b.grad(1)) * transpose(inverse_of(b.input(), {b.kept(0), b.kept(1), {}}));
  });
}

/// The first 4 `groups` terms of the series, by Horner's rule in a^4.
Tensor exp_series(const Tensor& a, int groups) {
  const Tensor square = matmul(a, a);
  const Tensor powers[] = {eye(a.size(-1), a.dtype()), a, square, matmul(square, a)};
  const Tensor fourth = matmul(square, square);
  Tensor total;
  for (int k = 4 * groups - 1; k >= 0; --k) {
    const Tensor term = powers[k % 4] * (1 / std::tgamma(k + 1));
    total = !total.defined() ? term : (k % 4 == 3 ? matmul(total, fourth) : total) + term;
  }
  return total;
}

MaybeShape batch_shape(const PartialCall& call) { return batch_of(call.x()); }

}  // namespace

Tensor det(const Tensor& a) {
  ComposedOp op("det", {a});
  require_square(a);
  const HostWork work({a}, is_large(a));
  return op.result(work.out(determinant(work.in(a))));
}

SignAndLog slogdet(const Tensor& a) {
  ComposedOp op("slogdet", {a});
  require_square(a);
  const HostWork work({a}, is_large(a));
  std::vector<Tensor> results = sign_and_log(work.in(a));
  results = op.results({work.out(results[0]), work.out(results[1])});
  return {results[0], results[1]};
}

Tensor matrix_exp(const Tensor& a) {
  ComposedOp op("matrix_exp", {a});
  require_square(a);
  const HostWork work({a}, is_large(a));
  const Tensor x = work.in(a);
  // Each matrix is halved until its 1-norm is at most 1, and its exponential is then squared as often.
  const Tensor size = per_matrix(reduce_max(sum(abs(detach(x)), -2), -1));
  const Tensor halvings = where(logical_and(isfinite(size), size > 1), ceil(log(size) / std::log(2.0)), 0);
  Tensor y = exp_series(x * pow(0.5, halvings), x.dtype() == DType::float64 ? 5 : 3);
  const auto most = reduce_max(halvings).item<double>();
  for (int done = 0; done < most; ++done) {
    const Tensor goes_on = halvings > done;
    y = matmul(y, all(goes_on).item<bool>() ? y : where(goes_on, y, eye(x.size(-1), x.dtype())));
  }
  return op.result(work.out(y));
}

std::vector<OpRow> detail::determinant_rows() {
  const std::vector<Sample> samples{{{{2, 3, 3}}}, {{{1, 4, 4}}}};
  return {
      host_row({.name = "det",
                .summary = "The determinant.",
                .inputs = {regular_input("a")},
                .run = run_unary<det>,
                .samples = samples,
                .result = {batch_shape}},
               true),
      host_row({.name = "slogdet",
                .summary = "The sign of the determinant, and the logarithm of its magnitude.",
                .inputs = {regular_input("a")},
                .outputs = 2,
                .run = [](Inputs x, const Attrs&) -> Outputs {
                  const SignAndLog parts = slogdet(x[0]);
                  return {parts.sign, parts.logabsdet};
                },
                .samples = samples,
                .result = {batch_shape}}),
      host_row({.name = "matrix_exp",
                .summary = "The exponential of a matrix.",
                .inputs = {regular_input("a")},
                .run = run_unary<matrix_exp>,
                .samples = samples}),
  };
}

}  // namespace subgrad
