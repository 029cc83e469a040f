// Each op checks and moves its input, and calls an inner op of the same name that has the rule.

#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/cpu/linalg/eigen_factors.hpp>
#include <subgrad/ops/linalg/matrices.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

namespace cpu = kernels::cpu;
using Tensors = std::vector<Tensor>;

double epsilon_for(DType dtype) { return dtype == DType::float64 ? DBL_EPSILON : FLT_EPSILON; }

/// Makes results whose last axes are `tails`, with `factorize(matrix, results)` for each finite matrix.
Tensors factorized(const Tensor& a, std::initializer_list<Shape> tails,
                   const std::function<bool(const double*, double* const*)>& factorize) {
  Tensors results;
  Ints sizes;
  for (const Shape& tail : tails) {
    results.push_back(uninitialized(infer::joined(batch_of(a.shape()), tail), DType::float64));
    sizes.push_back(numel(tail));
  }
  const int64_t size = a.size(-2) * a.size(-1);
  const auto run = [=, shape = a.shape()](const Tensors& x) {
    for_each_matrix(shape, 4 * size * std::min(shape[shape.size() - 2], shape.back()) + 1000, [&](int64_t index) {
      const double* const matrix = elements_of<double>(x.back()) + index * size;
      double* out[3] = {};
      for (size_t i = 0; i < sizes.size(); ++i) out[i] = elements_of<double>(x[i]) + index * sizes[i];
      if (!std::all_of(matrix, matrix + size, [](double element) { return std::isfinite(element); })) {
        for (size_t i = 0; i < sizes.size(); ++i) std::fill_n(out[i], sizes[i], NAN);
      } else if (!factorize(matrix, out)) {
        fail<ValueError>("the iteration does not converge for ", matrix_name(shape, index));
      }
    });
  };
  run_host_step({"decomposition", run}, results, {dense(a, DType::float64)});
  return results;
}

/// Records `rule(backward, results)`, whose results are tracked if a graph is being built.
template <class Rule>
Tensors record_factors(Op& op, Tensors results, Rule rule) {
  for (const Tensor& y : results) op.keep(alias_of(y));
  const size_t count = results.size();
  return op.record(std::move(results), [count, rule](const Backward& b) {
    Tensors saved;
    for (size_t i = 0; i < count; ++i) {
      saved.push_back(Backward::may_fuse() ? b.kept(i)
                                           : attach(alias_of(b.kept(i)), Ref<History>::share(&b.node()), i));
    }
    return rule(b, saved);
  });
}

Tensor as_row(const Tensor& x) { return unsqueeze(x, -2); }
Tensor as_column(const Tensor& x) { return unsqueeze(x, -1); }

/// x / divisor, or 0 where the divisor is no more than `noise`.
Tensor quotient_above(const Tensor& noise, const Tensor& x, const Tensor& divisor) {
  const Tensor is_noise = abs(divisor) <= noise;
  return where(is_noise, 0, x / where(is_noise, 1, divisor));
}

/// How far apart rounding may have put equal eigenvalues or singular values, in a shape that broadcasts to matrices.
Tensor noise_in(const Tensor& values, DType dtype) {
  const double share = 4 * epsilon_for(dtype) + 4 * DBL_EPSILON * static_cast<double>(values.size(-1));
  return as_column(reduce_max(abs(detach(values)), -1, {.keepdims = true})) * share;
}

/// How the upstream gradient of orthonormal columns turns each pair of them into each other.
Tensor turning(const Tensor& vectors, const Tensor& g) {
  const Tensor product = matmul(transpose(vectors), g);
  return product - transpose(product);
}

/// The part of the columns `g` that the orthonormal columns `basis` do not span.
Tensor outside(const Tensor& basis, const Tensor& g) { return g - matmul(basis, matmul(transpose(basis), g)); }

/// For a square `r`.
Tensor qr_gradient(const Tensor& q, const Tensor& r, const Tensor& of_q, const Tensor& of_r) {
  const Tensor mixed = matmul(r, transpose(of_r)) - matmul(transpose(of_q), q);
  const Tensor mirrored = tril(mixed) + transpose(tril(mixed, {-1}));
  return transpose(triangular_solution(r, transpose(of_q + matmul(q, mirrored)), true));
}

Tensors qr_factors(const Tensor& a) {
  Op op("qr", {a});
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const int64_t k = std::min(m, n);
  Tensors results = factorized(a, {{m, k}, {k, n}}, [=](const double* matrix, double* const* out) {
    cpu::qr(matrix, m, n, out[0], out[1]);
    return true;
  });
  return record_factors(op, std::move(results), [k, n](const Backward& b, const Tensors& factors) {
    const Tensor& q = factors[0];
    if (k == n) return qr_gradient(q, factors[1], b.grad(0), b.grad(1));
    // The first k columns decide q, and the rest of r is q^T times the rest of a.
    const Tensors r = split(factors[1], {k, n - k}, -1);
    const Tensors of_r = split(b.grad(1), {k, n - k}, -1);
    const Tensor of_q = b.grad(0) + matmul(q, matmul(r[1], transpose(of_r[1])));
    return concat({qr_gradient(q, r[0], of_q, of_r[0]), matmul(q, of_r[1])}, -1);
  });
}

/// `dtype` is that of the user's tensors.
Tensors eigensystem(const Tensor& a, DType dtype) {
  Op op("eigh", {a});
  const int64_t n = a.size(-1);
  Tensors results = factorized(symmetric_part(a), {Shape{n}, {n, n}}, [=](const double* matrix, double* const* out) {
    return cpu::eigh(matrix, n, out[0], out[1]);
  });
  return record_factors(op, std::move(results), [dtype](const Backward& b, const Tensors& system) {
    const Tensor& values = system[0];
    const Tensor& vectors = system[1];
    Tensor left = vectors * as_row(b.grad(0));
    if (b.has_grad(1)) {
      const Tensor gaps = as_row(values) - as_column(values);
      left = left + matmul(vectors, quotient_above(noise_in(values, dtype), turning(vectors, b.grad(1)) * 0.5, gaps));
    }
    return matmul(left, transpose(vectors));
  });
}

Tensors run_svd(const Tensor& a) {
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const int64_t k = std::min(m, n);
  return factorized(a, {{m, k}, Shape{k}, {k, n}}, [=](const double* matrix, double* const* out) {
    return cpu::svd(matrix, m, n, out[0], out[1], out[2]);
  });
}

Tensors svd_factors(const Tensor& a, DType dtype) {
  Op op("svd", {a});
  return record_factors(op, run_svd(a), [dtype](const Backward& b, const Tensors& factors) {
    const Tensor& u = factors[0];
    const Tensor& vh = factors[2];
    const Tensor s = as_row(factors[1]);
    Tensor left = u * as_row(b.grad(1));
    if (!b.has_grad(0) && !b.has_grad(2)) return matmul(left, vh);
    const Tensor noise = noise_in(factors[1], dtype);
    const Tensor v = transpose(vh);
    const Tensor of_v = transpose(b.grad(2));
    // Only the turn that u and v make together divides by a difference. The other stays right at equal values.
    const Tensor turn_u = turning(u, b.grad(0)) * 0.5;
    const Tensor turn_v = turning(v, of_v) * 0.5;
    left = left + matmul(u, quotient_above(noise, turn_u + turn_v, s - transpose(s)) +
                                quotient_above(noise, turn_u - turn_v, s + transpose(s)));
    if (u.size(-2) > u.size(-1)) left = left + quotient_above(noise, outside(u, b.grad(0)), s);
    Tensor gradient = matmul(left, vh);
    if (v.size(-2) == v.size(-1)) return gradient;
    return gradient + matmul(u, transpose(quotient_above(noise, outside(v, of_v), s)));
  });
}

Tensor pseudo_inverse(const Tensor& a, double rtol) {
  Op op("pinv", {a}, {{"rtol", rtol}});
  const Tensors factors = run_svd(a);
  const Tensor s = as_row(factors[1]);
  const Tensor scaled = quotient_above(reduce_max(s, -1, {.keepdims = true}) * rtol, transpose(factors[2]), s);
  op.keep_input();
  op.keep_result();
  return op.record(matmul(scaled, transpose(factors[0])), [](const Backward& b) {
    const Tensor& x = b.input();
    const Tensor p = b.result();
    const Tensor turned = transpose(p);
    const Tensor g = transpose(b.grad());
    // The products are grouped so that none is square on the longer side.
    const auto product = [is_tall = x.size(-2) > x.size(-1)](const Tensor& u, const Tensor& v, const Tensor& w) {
      return is_tall ? matmul(u, matmul(v, w)) : matmul(matmul(u, v), w);
    };
    return product(g - product(x, p, g), p, turned) + product(turned, p, g - product(g, p, x)) -
           product(turned, b.grad(), turned);
  });
}

double rtol_for(const Tensor& a, const RankOptions& options) {
  if (options.rtol && !(*options.rtol >= 0)) fail<ValueError>("rtol must not be negative, but is ", *options.rtol);
  return options.rtol.value_or(static_cast<double>(std::max(a.size(-2), a.size(-1))) * epsilon_for(a.dtype()));
}

Tensors moved_out(const HostWork& work, Tensors results) {
  for (Tensor& y : results) y = work.out(y);
  return results;
}

/// The shape with the axis `axis` at the smaller of the two sizes of a matrix.
Shape thin(const PartialCall& call, int64_t axis) {
  return infer::with(call.x(), axis, std::min(call.size(0, -2), call.size(0, -1)));
}

RankOptions rank_options(const Attrs& attrs) {
  return attrs.has("rtol") ? RankOptions{attrs.real("rtol")} : RankOptions{};
}

}  // namespace

QrFactors qr(const Tensor& a) {
  ComposedOp op("qr", {a});
  require_matrices(a);
  const HostWork work({a});
  const Tensors y = op.results(moved_out(work, qr_factors(work.in(a))));
  return {y[0], y[1]};
}

Eigensystem eigh(const Tensor& a) {
  ComposedOp op("eigh", {a});
  require_square(a);
  const HostWork work({a});
  const Tensors y = op.results(moved_out(work, eigensystem(work.in(a), a.dtype())));
  return {y[0], y[1]};
}

SvdFactors svd(const Tensor& a) {
  ComposedOp op("svd", {a});
  require_matrices(a);
  const HostWork work({a});
  const Tensors y = op.results(moved_out(work, svd_factors(work.in(a), a.dtype())));
  return {y[0], y[1], y[2]};
}

Tensor pinv(const Tensor& a, const RankOptions& options) {
  ComposedOp op("pinv", {a}, {{"rtol", options.rtol}});
  require_matrices(a);
  const HostWork work({a});
  return op.result(work.out(pseudo_inverse(work.in(a), rtol_for(a, options))));
}

Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options) {
  ComposedOp op("lstsq", {a, b}, {{"rtol", options.rtol}});
  require_matrices(a);
  const Tensor columns = right_hand_side(a, b);
  const HostWork work({a, b});
  const Tensor x = matmul(pseudo_inverse(work.in(a), rtol_for(a, options)), work.in(columns));
  return op.result(work.out(b.rank() == 1 ? squeeze(x, -1) : x));
}

std::vector<OpRow> detail::decomposition_rows() {
  const std::vector<Sample> rectangles{{{{2, 3, 3}}}, {{{1, 4, 2}}}, {{{2, 2, 3}}}};
  return {
      host_row({.name = "qr",
                .summary = "Orthonormal columns q and an upper triangle r, whose diagonal is not negative.",
                .inputs = {regular_input("a")},
                .outputs = 2,
                .run = [](Inputs x, const Attrs&) -> Outputs {
                  const auto [q, r] = qr(x[0]);
                  return {q, r};
                },
                .samples = rectangles,
                .result = {[](const PartialCall& c) -> MaybeShape { return thin(c, c.output == 0 ? -1 : -2); }}}),
      host_row({.name = "eigh",
                .summary = "The ascending eigenvalues of a symmetric matrix, and its eigenvectors as columns.",
                .inputs = {definite_input("a")},
                .outputs = 2,
                .run = [](Inputs x, const Attrs&) -> Outputs {
                  const auto [values, vectors] = eigh(x[0]);
                  return {values, vectors};
                },
                .samples = {{{{2, 3, 3}}}, {{{1, 4, 4}}}},
                .result = {[](const PartialCall& c) -> MaybeShape {
                  return c.output == 0 ? infer::without(c.x(), -1) : c.x();
                }}}),
      host_row({.name = "svd",
                .summary = "The thin singular value decomposition: u, the descending values s, and vh.",
                .inputs = {regular_input("a")},
                .outputs = 3,
                .run = [](Inputs x, const Attrs&) -> Outputs {
                  const auto [u, s, vh] = svd(x[0]);
                  return {u, s, vh};
                },
                .samples = rectangles,
                .result = {[](const PartialCall& c) -> MaybeShape {
                  return c.output == 1 ? infer::without(thin(c, -1), -2) : thin(c, c.output == 0 ? -1 : -2);
                }}}),
      host_row({.name = "pinv",
                .summary = "The pseudo-inverse.",
                .inputs = {regular_input("a")},
                .attrs = {optional_attr("rtol", Kind::number)},
                .run = [](Inputs x, const Attrs& a) -> Outputs { return {pinv(x[0], rank_options(a))}; },
                .samples = {{{{2, 3, 3}}}, {{{1, 4, 2}}}, {{{2, 2, 3}}, {{"rtol", 1e-3}}}},
                .result = {[](const PartialCall& c) -> MaybeShape {
                  return infer::joined(batch_of(c.x()), {c.size(0, -1), c.size(0, -2)});
                }}}),
      host_row({.name = "lstsq",
                .summary = "The shortest x among those that minimize |a x - b|.",
                .inputs = {regular_input("a"), {"b"}},
                .attrs = {optional_attr("rtol", Kind::number)},
                .run = [](Inputs x, const Attrs& a) -> Outputs { return {lstsq(x[0], x[1], rank_options(a))}; },
                .samples = {{{{2, 4, 3}, {2, 4, 2}}}, {{{1, 2, 3}, Shape{2}}, {{"rtol", 1e-3}}}},
                .result = {[](const PartialCall& c) { return solution_shape(c); }}}),
  };
}

}  // namespace subgrad
