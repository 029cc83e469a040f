#include <subgrad/core/base/threads.hpp>
#include <subgrad/ops/linalg/matrices.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>

namespace subgrad::detail {
namespace {

enum class Form : uint8_t { dominant, definite, regular };

template <Form form>
Tensor draw_matrices(const PartialCall& call, const Shape& shape) {
  const DType dtype = call.inputs[0] ? call.inputs[0]->dtype : DType::float32;
  Tensor x = rand(shape, DType::float64) - 0.5;
  if (x.rank() < 2 || x.numel() == 0) return cast(x, dtype);
  const int64_t m = x.size(-2);
  const int64_t n = x.size(-1);
  x = x / static_cast<double>(std::max(m, n)) + eye(m, n, DType::float64) * arange(2, n + 2);
  if (form == Form::definite && m == n) x = symmetric_part(x);
  return cast(form == Form::regular ? contiguous(flip(x, -2)) : x, dtype);
}

}  // namespace

void require_matrices(const Tensor& a) {
  if (a.rank() < 2) fail<ShapeError>("shape ", a.shape(), " has fewer than the two axes of a matrix");
}

void require_square(const Tensor& a) {
  require_matrices(a);
  if (a.size(-2) != a.size(-1)) fail<ShapeError>("the matrices must be square, but the shape is ", a.shape());
}

Tensor right_hand_side(const Tensor& a, const Tensor& b) {
  if (b.rank() == 0 || b.size(b.rank() == 1 ? 0 : -2) != a.size(-2)) {
    fail<ShapeError>("matrices of shape ", a.shape(), " need a right-hand side of shape [", a.size(-2), "] or [..., ",
                     a.size(-2), ", columns], not ", b.shape());
  }
  return b.rank() == 1 ? unsqueeze(b, -1) : b;
}

Shape batch_of(const Shape& shape) { return infer::without(infer::without(shape, -1), -1); }

std::string matrix_name(const Shape& shape, int64_t index) {
  return shape.size() == 2 ? "the matrix" : text("the matrix at batch index ", index_at(index, batch_of(shape)));
}

void for_each_matrix(const Shape& shape, int64_t cost, FunctionRef<void(int64_t)> body) {
  if (numel(shape) == 0) return;
  parallel_for(numel(batch_of(shape)), cost + 32, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

Tensor symmetric_part(const Tensor& a) {
  const Tensor half = a * 0.5;
  return half + transpose(half);
}

InputSpec dominant_input(const char* name) {
  return {name, Domain::matrix, InputSpec::Count::one, draw_matrices<Form::dominant>};
}

InputSpec definite_input(const char* name) {
  return {name, Domain::matrix, InputSpec::Count::one, draw_matrices<Form::definite>};
}

InputSpec regular_input(const char* name) {
  return {name, Domain::matrix, InputSpec::Count::one, draw_matrices<Form::regular>};
}

OpRow host_row(OpRow row, bool exports) {
  row.dtypes = DTypes::floats;
  row.by_host = true;
  row.exports = exports;
  // A function of one matrix takes a stack of them already.
  const auto is_axes = [](const AttrSpec& spec) { return std::string_view(spec.name) == "axes"; };
  if (row.inputs.size() == 1 && std::ranges::none_of(row.attrs, is_axes)) row.batch = batch::leading;
  return row;
}

MaybeShape solution_shape(const PartialCall& call, bool swapped) {
  const size_t a = swapped ? 1 : 0;
  const Shape& b = call.x(1 - a);
  const int64_t unknowns = call.size(a, -1);
  if (b.size() == 1) return infer::joined(batch_of(call.x(a)), {unknowns});
  const Shape batch = infer::broadcast(batch_of(call.x(a)), batch_of(b));
  return infer::joined(batch, {unknowns, b.back()});
}

}  // namespace subgrad::detail
