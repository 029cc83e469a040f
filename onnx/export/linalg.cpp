// Diagonals, products of vectors, and Fourier transforms.

#include <subgrad/onnx/export/symbol.hpp>
#include <subgrad/ops/linalg/equation.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace subgrad::detail::onnx {
namespace {

int64_t axis_within(int64_t axis, int64_t rank) {
  return static_cast<int64_t>(checked_axis(axis, Shape::filled(rank, 1)));
}

Symbol diagonal(const Call& c) {
  const int64_t rank = c.fact().rank();
  const int64_t axis0 = axis_within(c.attrs.integer("axis0"), rank);
  const int64_t axis1 = axis_within(c.attrs.integer("axis1"), rank);
  Ints order;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis != axis0 && axis != axis1) order.push_back(axis);
  }
  order.append(Ints{axis0, axis1});
  const Symbol x = node("Transpose", {c[0]}, {{"perm", order}});
  const Symbol rows = size(x, -2);
  const Symbol cols = size(x, -1);
  const auto offset = static_cast<double>(std::clamp<int64_t>(c.attrs.integer("offset"), INT32_MIN, INT32_MAX));
  const double row = std::max(-offset, 0.0);
  const double col = std::max(offset, 0.0);
  const Symbol steps = iota(node("Min", {rows - row, cols - col}));
  return gather(reshape(x, concat({sizes(x, 0, -2), unsqueeze(rows * cols, {0})})), (steps + row) * cols + steps + col,
                -1);
}

Symbol diag_embed(const Call& c) {
  const Symbol x = c[0];
  const Symbol places = iota(size(x, -1));
  Symbol square = where(equal(trailing(places, 1), places), unsqueeze(x, {-2}), x.like(0));
  const int64_t offset = c.attrs.integer("offset");
  if (offset == 0) return square;
  const int64_t rank = c.fact().rank() + 1;
  Ints pads = Ints::filled(2 * rank, 0);
  pads[offset > 0 ? rank - 1 : rank - 2] = pads[offset > 0 ? 2 * rank - 2 : 2 * rank - 1] = std::abs(offset);
  return node("Pad", {square, x.ints(pads)});
}

Symbol cross(const Call& c) {
  int64_t axis = c.attrs.integer("axis");
  if (axis >= 0) axis -= std::max(c.fact(0).rank(), c.fact(1).rank());
  const auto next = [&](const Symbol& x) { return gather(x, x.ints({1, 2, 0}), axis); };
  return next(c[0] * next(c[1]) - next(c[0]) * c[1]);
}

/// From a last axis of size 2.
Symbols parts_of(const Symbol& z) { return {gather(z, z.ints({0}), -1), gather(z, z.ints({1}), -1)}; }

Symbols without_last_axis(Symbols parts) {
  for (Symbol& part : parts) part = node("Squeeze", {part, part.ints({-1})});
  return parts;
}

/// The whole spectrum of `n` real samples, from its first half. `later` axes follow that of the frequencies.
Symbol mirrored(const Symbol& z, int64_t axis, int64_t later, const Symbol& n) {
  const Symbol k = iota(n);
  const Symbol source = node("Min", {k, n - k});
  const Symbol given = size(z, axis);
  const Symbol taken = gather(z, node("Min", {source, given - 1}), axis);
  const Symbols parts = parts_of(where(trailing(source < given, later), taken, z.like(0)));
  return concat({parts[0], where(trailing(source < k, later), -parts[1], parts[1])}, -1);
}

Symbols fourier(const Call& c) {
  const int64_t rank = c.fact().rank();
  Ints axes = Ints::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  if (c.attrs.has("axes")) axes = c.attrs.integers("axes");
  const bool inverse = c.is("ifft irfft");
  // ONNX transforms no first axis, so there is a new one.
  Symbol z = unsqueeze(c[0], {0, -1});
  if (c.has_input(1)) z = concat({z, unsqueeze(c[1], {0, -1})}, -1);
  if (!c.has_input(1) && inverse) z = concat({z, where(z < z, z, z.like(0))}, -1);
  for (size_t pass = 0; pass < axes.size(); ++pass) {
    const size_t i = inverse ? pass : axes.size() - 1 - pass;
    const int64_t axis = axis_within(axes[i], rank) + 1;
    const bool is_half = i + 1 == axes.size() && c.is("rfft irfft");
    Symbol n = is_half && inverse ? (size(z, axis) - 1) * 2 : size(z, axis);
    if (c.attrs.has("lengths")) n = n.like(c.attrs.integers("lengths")[i]);
    if (is_half && inverse) z = mirrored(z, axis, rank + 1 - axis, n);
    z = node("DFT", {z, n}, {{"axis", axis}, {"inverse", inverse ? 1 : 0}, {"onesided", is_half && !inverse ? 1 : 0}});
    if (c.attrs.word("norm") == "backward") continue;
    const Symbol factor = c.attrs.word("norm") == "ortho" ? node("Sqrt", {cast(n, c.work)}) : cast(n, c.work);
    z = inverse ? z * factor : z / factor;
  }
  return without_last_axis(parts_of(node("Squeeze", {z, z.ints({0})})));
}

Symbols stft(const Call& c) {
  const int64_t n = c.attrs.integer("n_fft");
  const Symbol x = c[0];
  const Symbol batch = sizes(x, 0, -1);
  Symbol signal = reshape(x, concat({node("ReduceProd", {concat({batch, x.ints({1})})}), sizes(x, -1), x.ints({1})}));
  if (c.attrs.flag("center")) signal = node("Pad", {signal, x.ints({0, n / 2, 0, 0, n / 2, 0})}, {{"mode", "reflect"}});
  const Symbol length = c.constant(n, DType::int64);
  Symbol window;
  if (c.has_input(1)) {
    const Symbol spare = length - sizes(c[1]);
    window = node("Pad", {c[1], concat({spare / 2, spare - spare / 2})});
  }
  const Symbol hop = length.like(c.attrs.optional_integer("hop").value_or(std::max<int64_t>(n / 4, 1)));
  Symbol z = node("STFT", {signal, hop, window, length}, {{"onesided", 1}});
  if (c.attrs.flag("normalized")) z = z / std::sqrt(static_cast<double>(n));
  z = node("Transpose", {z}, {{"perm", Ints{0, 2, 1, 3}}});
  return without_last_axis(parts_of(reshape(z, concat({batch, sizes(z, 1)}))));
}

/// ONNX broadcasts only the axes under "...". So a named axis of size 1 is taken out if it is longer in another
/// operand.
Symbol einsum(const Call& c) {
  std::string written = c.attrs.word("equation");
  std::erase(written, ' ');
  Symbols operands;
  std::vector<Shape> shapes;
  for (size_t i = 0; i < c.step.inputs.size(); ++i) {
    operands.push_back(c[i]);
    if (const MaybeShape& shape = c.fact(i).shape) shapes.push_back(*shape);
  }
  if (shapes.size() < operands.size()) return node("Einsum", operands, {{"equation", written}});

  const Equation equation(written, shapes);
  std::string terms;
  for (size_t i = 0; i < operands.size(); ++i) {
    Letters kept;
    Ints units;
    for (const char letter : equation.terms[i]) {
      const int64_t axis = std::ssize(kept) + std::ssize(units);
      const bool broadcasts = shapes[i][axis] == 1 && equation.size_of(letter) != 1 && !is_of_ellipsis(letter);
      broadcasts ? units.push_back(axis) : kept.push_back(letter);
    }
    if (!units.empty()) operands[i] = node("Squeeze", {operands[i], operands[i].ints(units)});
    terms += (i > 0 ? "," : "") + spelled(kept);
  }
  return node("Einsum", operands, {{"equation", terms + "->" + spelled(equation.output)}});
}

}  // namespace

Exports linalg_exports() {
  return {
      {"diagonal", Work::result, diagonal},
      {"diag_embed", Work::wide, diag_embed},
      {"cross", Work::wide, cross},
      {"einsum", Work::wide, einsum},
      {"det", Work::direct, [](const Call& c) { return node("Det", {c[0]}); }},
      {"fft ifft rfft irfft", Work::wide, fourier},
      {"stft", Work::wide, stft},
  };
}

}  // namespace subgrad::detail::onnx
