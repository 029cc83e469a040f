// Linear systems. Each op checks and moves its inputs, and calls an inner op of the same name that has the rule.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/cpu/linalg/triangular.hpp>
#include <subgrad/ops/linalg/matrices.hpp>
#include <subgrad/ops/ops.hpp>

namespace subgrad {

using namespace detail;

namespace {

namespace cpu = kernels::cpu;
using Tensors = std::vector<Tensor>;

/// Calls `body` with a zero of the type of the elements, which are float32 or float64.
template <class F>
void with_type_of(const Tensor& x, F body) {
  x.dtype() == DType::float32 ? body(0.F) : body(0.0);
}

/// A matrix of a stack in which each lies by rows or by columns.
template <class T>
cpu::Block<T> block_of(const Tensor& x, int64_t index) {
  const Shape& shape = x.shape();
  const Strides& strides = x.strides();
  int64_t offset = 0;
  for (size_t axis = shape.size() - 2; axis-- > 0; index /= shape[axis]) offset += index % shape[axis] * strides[axis];
  return {elements_of<T>(x) + offset, strides[shape.size() - 2], strides.back()};
}

Tensor by_rows_or_columns(const Tensor& a) { return transpose(a).is_contiguous() ? a : dense(a, a.dtype()); }

/// Throws if `factor` has a zero on its diagonal.
void require_regular(const Tensor& factor) {
  if (is_capturing()) return run_host_step({"pivots", [](const Tensors& x) { require_regular(x[0]); }}, {}, {factor});
  const int64_t n = factor.size(-1);
  for (int64_t index = 0; index * n * n < factor.numel(); ++index) {
    with_type_of(factor, [&]<class T>(T) {
      const cpu::Block<T> a = block_of<T>(factor, index);
      for (int64_t i = 0; i < n; ++i) {
        if (a(i, i) == 0) fail<ValueError>(matrix_name(factor.shape(), index), " is singular: pivot ", i, " is 0");
      }
    });
  }
}

/// A copy of `b` for each system.
Tensor unknowns_for(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  return copy_of(broadcast_to(b, infer::joined(batch, {b.size(-2), b.size(-1)})), b.dtype());
}

/// Overwrites `x` with the solutions.
void substitute(const Tensor& a, cpu::Triangle triangle, const Tensor& x) {
  if (is_capturing())
    return run_host_step({"substitution", [=](const Tensors& t) { substitute(t[1], triangle, t[0]); }}, {x}, {a});
  const int64_t n = x.size(-2);
  const int64_t cols = x.size(-1);
  const Tensor each = broadcast_to(by_rows_or_columns(a), infer::with(x.shape(), -1, n));
  for_each_matrix(x.shape(), n * n * ceil_div(cols, 16), [&](int64_t index) {
    with_type_of(x, [&]<class T>(T) {
      cpu::solve_triangular(block_of<T>(each, index), triangle, block_of<T>(x, index), n, cols);
    });
  });
}

Tensor triangle_of(const Tensor& x, bool upper, bool unit = false) {
  return upper ? triu(x, {unit ? 1 : 0}) : tril(x, {unit ? -1 : 0});
}

/// The gradient of the matrix of a system with the solution x, from that of its right-hand side.
Tensor matrix_gradient(const Tensor& of_side, const Tensor& x, const Spec& a) {
  return summed_product(-of_side, transpose(x), a);
}

Tensor reordered(const Tensor& x, const Tensor& rows) {
  Tensor indices = unsqueeze(rows, -1);
  while (indices.rank() < x.rank()) indices = unsqueeze(indices, 0);
  return dense(take_along_axis(x, indices, -2), x.dtype());
}

/// Solves a x = b, or with `transposed` a^T x = b, from the factors of a.
Tensor lu_solution(const Lu& lu, const Tensor& b, bool transposed) {
  Tensor x = unknowns_for(lu.factors, b);
  if (x.numel() == 0) return x;
  if (!transposed) x = reordered(x, lu.rows);
  const Tensor factors = transposed ? transpose(lu.factors) : lu.factors;
  substitute(factors, {false, !transposed}, x);
  substitute(factors, {true, transposed}, x);
  return transposed ? reordered(x, sort(lu.rows).indices) : x;
}

/// The factors are those of `a`, or with `transposed` of its transpose. So all derivatives use the same ones.
Tensor solution(const Tensor& a, const Tensor& b, const Lu& lu, bool transposed = false) {
  Op op("solve", {a, b});
  op.keep_input(0);
  if (op.wants(0)) op.keep_result();
  op.keep(lu.factors);
  op.keep(lu.rows);
  return op.record(lu_solution(lu, b, transposed), [transposed](Backward& r) {
    const Tensor side = solution(transpose(r.input(0)), r.grad(), {r.kept(0), r.kept(1), {}}, !transposed);
    if (r.wants(0)) r.give(0, matrix_gradient(side, r.result(), r.spec(0)));
    if (r.wants(1)) r.give(1, fit_to(side, r.spec(1)));
  });
}

/// From the lower factor and its gradient: L^-T P L^-1, where P is the symmetric part of the lower half of L^T g.
Tensor cholesky_gradient(const Tensor& lower, const Tensor& g) {
  const Tensor upper = transpose(lower);
  if (!Backward::may_fuse()) {
    const Tensor product = matmul(upper, tril(g));
    const Tensor middle = (tril(product) + transpose(tril(product, {-1}))) * 0.5;
    return triangular_solution(upper, transpose(triangular_solution(upper, middle, true)), true);
  }
  Tensor gradient = dense(transpose(g) * 0.5, g.dtype());
  const int64_t n = g.size(-1);
  const auto run = [n](const Tensors& x) {
    for_each_matrix(x[0].shape(), n * n * ceil_div(n, 16), [&](int64_t index) {
      with_type_of(x[0],
                   [&]<class T>(T) { cpu::cholesky_gradient(block_of<T>(x[1], index), block_of<T>(x[0], index), n); });
    });
  };
  run_host_step({"gradient of cholesky", run}, {gradient}, {upper});
  return gradient;
}

/// Overwrites symmetric matrices with their upper factors.
void factor_in_place(const Tensor& a) {
  const int64_t n = a.size(-1);
  const Tensor done = filled(batch_of(a.shape()), n, DType::int64, Device());
  for_each_matrix(a.shape(), n * n * ceil_div(n, 32), [&](int64_t index) {
    with_type_of(a, [&]<class T>(T) {
      const cpu::Block<T> u = block_of<T>(a, index);
      elements_of<int64_t>(done)[index] = cpu::cholesky(u, n);
      for (int64_t row = 1; row < n; ++row) std::fill_n(&u(row, 0), row, T{0});
    });
  });
  for (int64_t index = 0; index < done.numel(); ++index) {
    if (const int64_t row = elements_of<int64_t>(done)[index]; row < n) {
      fail<ValueError>(matrix_name(a.shape(), index), " is not positive definite: its leading block of size ", row + 1,
                       " is not");
    }
  }
}

Tensor cholesky_factor(const Tensor& a, bool upper) {
  Op op("cholesky", {a}, {{"upper", upper}});
  const Tensor factor = dense(symmetric_part(a), a.dtype());
  run_host_step({"cholesky", [](const Tensors& x) { factor_in_place(x[0]); }}, {factor});
  op.keep_result();
  return op.record(upper ? factor : dense(transpose(factor), a.dtype()), [upper](const Backward& b) {
    return upper ? cholesky_gradient(transpose(b.result()), transpose(b.grad()))
                 : cholesky_gradient(b.result(), b.grad());
  });
}

Tensor cholesky_solution(const Tensor& b, const Tensor& factor, bool upper) {
  Op op("cholesky_solve", {b, factor}, {{"upper", upper}});
  const Tensor x = unknowns_for(factor, b);
  substitute(upper ? transpose(factor) : factor, {false}, x);
  substitute(upper ? factor : transpose(factor), {true}, x);
  op.keep_input(1);
  if (op.wants(1)) op.keep_result();
  return op.record(x, [upper](Backward& r) {
    const Tensor side = cholesky_solution(r.grad(), r.input(1), upper);
    if (r.wants(0)) r.give(0, fit_to(side, r.spec(0)));
    if (!r.wants(1)) return;
    // -(side x^T + x side^T) L, grouped so that few columns never cost a product of two square matrices.
    const Tensor lower = tril(upper ? transpose(r.input(1)) : r.input(1));
    const Tensor left = concat({side, r.result()}, -1);
    const Tensor right = matmul(transpose(concat({r.result(), side}, -1)), lower);
    const Tensor whole =
        upper ? matrix_gradient(transpose(right), left, r.spec(1)) : matrix_gradient(left, transpose(right), r.spec(1));
    r.give(1, triangle_of(whole, upper));
  });
}

/// Checks a system, and gives `inner` of its matrices and columns on the host.
Tensor solved(const Tensor& a, const Tensor& b, FunctionRef<Tensor(const Tensor&, const Tensor&)> inner) {
  require_square(a);
  const Tensor columns = right_hand_side(a, b);
  const HostWork work({a, b}, is_large(a));
  const Tensor x = inner(work.in(a), work.in(columns));
  return work.out(b.rank() == 1 ? squeeze(x, -1) : x);
}

std::vector<Sample> system_samples(bool swapped, std::initializer_list<Attrs> variants = {}) {
  std::vector<Sample> samples{{{{2, 3, 3}, {2, 3, 4}}}, {{{2, 3, 3}, Shape{3}}}, {{{2, 1, 2, 2}, {3, 2, 1}}}};
  for (const Attrs& attrs : variants) samples.push_back({{{1, 4, 4}, {2, 4, 3}}, attrs});
  for (Sample& sample : samples) {
    if (swapped) std::swap(sample.shapes[0], sample.shapes[1]);
  }
  return samples;
}

}  // namespace

Lu detail::lu_of(const Tensor& a) {
  const int64_t n = a.size(-1);
  Lu lu{copy_of(a, a.dtype()), uninitialized(infer::without(a.shape(), -1), DType::int64),
        filled(batch_of(a.shape()), 1, a.dtype())};
  const auto run = [n](const Tensors& x) {
    for_each_matrix(x[0].shape(), n * n * ceil_div(n, 16), [&](int64_t index) {
      with_type_of(x[0], [&]<class T>(T) {
        const int sign = cpu::lu(block_of<T>(x[0], index), n, elements_of<int64_t>(x[1]) + index * n);
        elements_of<T>(x[2])[index] = static_cast<T>(sign);
      });
    });
  };
  run_host_step({"LU", run}, {lu.factors, lu.rows, lu.sign});
  return lu;
}

Tensor detail::inverse_of(const Tensor& a, const Lu& lu) {
  Op op("inv", {a});
  op.keep_result();
  return op.record(lu_solution(lu, eye(a.size(-1), a.dtype()), false), [](const Backward& b) {
    const Tensor turned = transpose(b.result());
    return -matmul(matmul(turned, b.grad()), turned);
  });
}

Tensor detail::triangular_solution(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  Op op("solve_triangular", {a, b}, {{"upper", upper}, {"unitriangular", unit}});
  const Tensor x = unknowns_for(a, b);
  substitute(a, {upper, unit}, x);
  op.keep_input(0);
  if (op.wants(0)) op.keep_result();
  return op.record(x, [=](Backward& r) {
    const Tensor side = triangular_solution(transpose(r.input(0)), r.grad(), !upper, unit);
    if (r.wants(0)) r.give(0, triangle_of(matrix_gradient(side, r.result(), r.spec(0)), upper, unit));
    if (r.wants(1)) r.give(1, fit_to(side, r.spec(1)));
  });
}

Tensor cholesky(const Tensor& a, const CholeskyOptions& options) {
  ComposedOp op("cholesky", {a}, {{"upper", options.upper}});
  require_square(a);
  const HostWork work({a}, is_large(a));
  return op.result(work.out(cholesky_factor(work.in(a), options.upper)));
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const CholeskyOptions& options) {
  ComposedOp op("cholesky_solve", {b, factor}, {{"upper", options.upper}});
  return op.result(solved(factor, b, [&](const Tensor& matrices, const Tensor& columns) {
    require_regular(matrices);
    return cholesky_solution(columns, matrices, options.upper);
  }));
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  ComposedOp op("solve_triangular", {a, b}, {{"upper", options.upper}, {"unitriangular", options.unitriangular}});
  return op.result(solved(a, b, [&](const Tensor& matrices, const Tensor& columns) {
    if (!options.unitriangular) require_regular(matrices);
    return triangular_solution(matrices, columns, options.upper, options.unitriangular);
  }));
}

Tensor solve(const Tensor& a, const Tensor& b) {
  ComposedOp op("solve", {a, b});
  return op.result(solved(a, b, [](const Tensor& matrices, const Tensor& columns) {
    const Lu lu = lu_of(matrices);
    require_regular(lu.factors);
    return solution(matrices, columns, lu);
  }));
}

Tensor inv(const Tensor& a) {
  ComposedOp op("inv", {a});
  require_square(a);
  const HostWork work({a}, is_large(a));
  const Tensor matrices = work.in(a);
  const Lu lu = lu_of(matrices);
  require_regular(lu.factors);
  return op.result(work.out(inverse_of(matrices, lu)));
}

std::vector<OpRow> detail::solve_rows() {
  const ResultRules of_system{[](const PartialCall& c) { return solution_shape(c); }};
  return {
      host_row({.name = "cholesky",
                .summary = "The triangular factor of a positive definite matrix.",
                .inputs = {definite_input("a")},
                .attrs = {attr("upper", false)},
                .run = [](Inputs x, const Attrs& a) -> Outputs { return {cholesky(x[0], {a.flag("upper")})}; },
                .samples = {{{{2, 3, 3}}}, {{{1, 4, 4}}, {{"upper", true}}}}}),
      host_row(
          {.name = "cholesky_solve",
           .summary = "Solves a x = b, given the Cholesky factor of a.",
           .inputs = {{"b"}, dominant_input("factor")},
           .attrs = {attr("upper", false)},
           .run = [](Inputs x, const Attrs& a) -> Outputs { return {cholesky_solve(x[0], x[1], {a.flag("upper")})}; },
           .samples = system_samples(true, {{{"upper", true}}}),
           .result = {[](const PartialCall& c) { return solution_shape(c, true); }}}),
      host_row({.name = "solve_triangular",
                .summary = "Solves a x = b, and reads only one triangle of a.",
                .inputs = {dominant_input("a"), {"b"}},
                .attrs = {attr("upper", false), attr("unitriangular", false)},
                .run = [](Inputs x, const Attrs& a) -> Outputs {
                  return {solve_triangular(x[0], x[1], {a.flag("upper"), a.flag("unitriangular")})};
                },
                .samples = system_samples(false, {{{"upper", true}}, {{"unitriangular", true}}}),
                .result = of_system}),
      host_row({.name = "solve",
                .summary = "Solves a x = b.",
                .inputs = {regular_input("a"), {"b"}},
                .run = run_binary<solve>,
                .samples = system_samples(false),
                .result = of_system}),
      host_row({.name = "inv",
                .summary = "The inverse of a matrix.",
                .inputs = {regular_input("a")},
                .run = run_unary<inv>,
                .samples = {{{{2, 3, 3}}}, {{{1, 4, 4}}}}}),
  };
}

}  // namespace subgrad
