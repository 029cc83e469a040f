#include <subgrad/ops/elementwise/bitwise.hpp>
#include <subgrad/ops/elementwise/map.hpp>
#include <subgrad/ops/table/rows.hpp>

namespace subgrad {

using namespace detail;
using kernels::Elementwise;

namespace {

void require_bits(DType dtype) {
  if (is_floating(dtype)) fail<DTypeError>("the operands must be integers or bool, not ", dtype);
}

Tensor combine(const char* name, Elementwise loop, const Operand& first, const Operand& second) {
  const bool shifts = loop == Elementwise::left_shift || loop == Elementwise::right_shift;
  const auto run = [=](const Tensor& x, const Tensor& y) {
    Op op(name, {x, y});
    const DType dtype = promote(x.dtype(), y.dtype());
    require_bits(dtype);
    if (shifts) require_number(dtype);
    return op.untracked(map(loop, dtype, {x, y}));
  };
  // A mask such as 0xff may wrap, but a count that did would be another count.
  return on_tensors(first, second, run, shifts ? OutOfRange::is_refused : OutOfRange::wraps, name);
}

OpRow bit_row(const char* name, const char* summary, Run run) {
  return binary_row(name, summary, run, Domain::real, Domain::real, DTypes::integers_and_bool);
}

OpRow shift_row(const char* name, const char* summary, Run run) {
  return binary_row(name, summary, run, Domain::real, Domain::positive, DTypes::integers);
}

}  // namespace

Tensor bitwise_and(const Operand& x, const Operand& y) {
  return combine("bitwise_and", Elementwise::bitwise_and, x, y);
}
Tensor bitwise_or(const Operand& x, const Operand& y) { return combine("bitwise_or", Elementwise::bitwise_or, x, y); }
Tensor bitwise_xor(const Operand& x, const Operand& y) {
  return combine("bitwise_xor", Elementwise::bitwise_xor, x, y);
}

Tensor bitwise_not(const Tensor& x) {
  Op op("bitwise_not", {x});
  require_bits(x.dtype());
  const Tensor all_bits = host_scalar(x.dtype() == DType::boolean ? 1 : -1, x.dtype());
  return op.untracked(map(Elementwise::bitwise_xor, x.dtype(), {x, all_bits}));
}

Tensor operator~(const Operand& x) {
  return bitwise_not(x.tensor() != nullptr ? *x.tensor() : host_scalar(x.number(), x.number().dtype()));
}

Tensor bitwise_left_shift(const Operand& x, const Operand& count) {
  return combine("bitwise_left_shift", Elementwise::left_shift, x, count);
}
Tensor bitwise_right_shift(const Operand& x, const Operand& count) {
  return combine("bitwise_right_shift", Elementwise::right_shift, x, count);
}

std::vector<OpRow> detail::bitwise_rows() {
  return {
      bit_row("bitwise_and", "The bits that are set in both.", run_binary<bitwise_and>),
      bit_row("bitwise_or", "The bits that are set in either.", run_binary<bitwise_or>),
      bit_row("bitwise_xor", "The bits that are set in just one.", run_binary<bitwise_xor>),
      unary_row("bitwise_not", "Every bit flipped.", run_unary<bitwise_not>, Domain::real, DTypes::integers_and_bool),
      shift_row("bitwise_left_shift", "x times 2 to the power of y, which wraps.", run_binary<bitwise_left_shift>),
      shift_row("bitwise_right_shift", "x over 2 to the power of y, rounded down.", run_binary<bitwise_right_shift>),
  };
}

}  // namespace subgrad
