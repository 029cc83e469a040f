#include <subgrad/core/capture.hpp>
#include <subgrad/core/kernels/cpu/signal/fft.hpp>
#include <subgrad/ops/linalg/matrices.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad {

using namespace detail;

namespace {

using kernels::cpu::Transform;

/// The square of an index must fit int64.
constexpr int64_t longest = INT32_MAX;

const char* name_for(Transform transform) {
  constexpr const char* names[] = {"fft", "ifft", "rfft", "irfft"};
  return names[static_cast<int>(transform)];
}

bool is_inverse(Transform transform) { return transform == Transform::inverse || transform == Transform::to_real; }

/// One transform along one axis, which is counted from the front.
struct Pass {
  Transform transform;
  int64_t axis;
  int64_t n;
  FftNorm norm;

  int64_t input_length() const { return transform == Transform::to_real ? n / 2 + 1 : n; }
  int64_t output_length() const { return transform == Transform::from_real ? n / 2 + 1 : n; }
  double scale() const {
    if (norm == FftNorm::ortho) return 1 / std::sqrt(static_cast<double>(n));
    return is_inverse(transform) == (norm == FftNorm::backward) ? 1 / static_cast<double>(n) : 1;
  }
  /// The other direction, at the same scale.
  Pass transposed() const {
    using enum Transform;
    constexpr Transform others[] = {inverse, forward, to_real, from_real};
    constexpr FftNorm norms[] = {FftNorm::forward, FftNorm::ortho, FftNorm::backward};
    return {others[static_cast<int>(transform)], axis, n, norms[static_cast<int>(norm)]};
  }
  /// How often each frequency of half a spectrum is in the whole one, along the axis of a tensor of that rank.
  Tensor multiplicities(int64_t rank) const {
    const Tensor k = reshape(arange(n / 2 + 1), infer::with(Shape::filled(rank - axis, 1), 0, n / 2 + 1));
    return cast(logical_and(k > 0, k * 2 < n), DType::float64) + 1;
  }
};

ComplexPair as_pair(const std::vector<Tensor>& parts) { return {parts[0], parts[1]}; }

ComplexPair transformed(const Pass& pass, const Tensor& first, const Tensor& second, DType dtype);

void transform_rule(const Pass& pass, Backward& b) {
  const bool is_windowed = pass.transform == Transform::from_real && b.node().inputs[1].present;
  ComplexPair g{b.grad(0), pass.transform != Transform::to_real ? b.grad(1) : Tensor()};
  if (pass.transform == Transform::from_real) {
    const Tensor shares = 1 / pass.multiplicities(g.real.rank());
    g = {g.real * shares, g.imag * shares};
  }
  g = transformed(pass.transposed(), g.real, g.imag, DType::float64);
  if (pass.transform == Transform::to_real) {
    const Tensor counts = pass.multiplicities(g.real.rank());
    g = {g.real * counts, g.imag * counts};
  }
  if (b.wants(0)) b.give(0, fit_to(is_windowed ? g.real * b.input(1) : g.real, b.spec(0)));
  if (b.wants(1)) b.give(1, fit_to(is_windowed ? g.real * b.input(0) : g.imag, b.spec(1)));
}

/// From float32 or float64 on the host, to `dtype`, which is one of those. `second` may be undefined. It is the
/// imaginary part, or for `from_real` a window along the last axis. The result of `to_real` has no `imag`.
ComplexPair transformed(const Pass& pass, const Tensor& first, const Tensor& second, DType dtype) {
  Op op("fourier_pass", {first, second});
  op.repeat_by([=](const std::vector<Tensor>& x) {
    const ComplexPair y = transformed(pass, x[0], x[1], dtype);
    return y.imag.defined() ? std::vector{y.real, y.imag} : std::vector{y.real};
  });
  const bool is_windowed = pass.transform == Transform::from_real && second.defined();
  const Tensor window = is_windowed ? dense(second, DType::float64) : Tensor();
  const Shape shape = infer::with(first.shape(), pass.axis, pass.output_length());
  const Tensor real = uninitialized(shape, dtype);
  const Tensor imag = pass.transform != Transform::to_real ? uninitialized(shape, dtype) : Tensor();
  const auto run = [pass](const HostStep::Tensors& x) {
    kernels::cpu::fft({pass.transform, pass.n, pass.scale(), static_cast<size_t>(pass.axis),
                       x[4].defined() ? elements_of<double>(x[4]) : nullptr},
                      x[0], x[1], x[2], x[3]);
  };
  run_host_step({name_for(pass.transform), run}, {real, imag}, {first, is_windowed ? Tensor() : second, window});
  if (is_windowed) op.keep_factors();
  const auto rule = [pass](Backward& b) { transform_rule(pass, b); };
  return imag.defined() ? as_pair(op.record(std::vector{real, imag}, rule)) : ComplexPair{op.record(real, rule), {}};
}

/// What the last pass stores, so that a result is rounded once.
DType stored_dtype(const HostWork& work) { return work.dtype() == DType::float32 ? DType::float32 : DType::float64; }

/// Cut, or padded with zeros.
Tensor resized(const Tensor& x, int64_t axis, int64_t length) {
  if (!x.defined() || x.size(axis) == length) return x;
  if (x.size(axis) > length) return slice(x, axis, 0, length);
  const Ints none = Ints::filled(x.rank(), 0);
  return pad(x, none, infer::with(none, axis, length - x.size(axis)));
}

void check_length(int64_t n) {
  if (n < 1 || n > longest) fail<ValueError>("the length of a transform must be from 1 to ", longest, ", not ", n);
}

/// In the order in which they run. A size of the shape may be `any_size`, and so then is that length.
std::vector<Pass> passes_for(Transform transform, const Shape& shape, const Axes& axes, const FftOptions& options) {
  const Ints ascending = checked_axes(axes, shape).list();
  const Ints& list = axes.all() ? ascending : axes.list();
  if (list.empty()) fail<AxisError>("there is no axis of shape ", shape, " to transform");
  const bool has_lengths = !options.lengths.empty();
  if (has_lengths && options.lengths.size() != list.size())
    fail<ValueError>("the lengths ", options.lengths, " must be as many as the axes ", list);
  std::vector<Pass> passes;
  for (size_t i = 0; i < list.size(); ++i) {
    const size_t axis = checked_axis(list[i], shape);
    const Transform own = i + 1 == list.size()    ? transform
                          : is_inverse(transform) ? Transform::inverse
                                                  : Transform::forward;
    int64_t n = has_lengths ? options.lengths[i] : shape[axis];
    if (has_lengths || n != any_size) {
      if (!has_lengths && own == Transform::to_real) n = 2 * (std::min(n, INT64_MAX / 2) - 1);
      check_length(n);
    }
    passes.push_back({own, static_cast<int64_t>(axis), n, options.norm});
  }
  if (!is_inverse(transform)) std::ranges::reverse(passes);
  return passes;
}

std::vector<Tensor> run_transform(Transform transform, const Tensor& real, const Tensor& imag, const Axes& axes,
                                  const FftOptions& options) {
  const Tensor inputs[] = {real, imag};
  const std::optional<Ints> lengths = options.lengths.empty() ? std::nullopt : std::optional(options.lengths);
  ComposedOp op(name_for(transform), std::span(inputs).first(transform == Transform::from_real ? 1 : 2),
                {{"axes", axes}, {"lengths", lengths}, {"norm", options.norm}});
  const HostWork work({real, imag}, true);
  if (imag.defined() && imag.shape() != real.shape())
    fail<ShapeError>("the real part has shape ", real.shape(), ", but the imaginary part ", imag.shape());
  ComplexPair x{work.in(real), work.in(imag)};
  const std::vector<Pass> passes = passes_for(transform, real.shape(), axes, options);
  for (const Pass& pass : passes) {
    const int64_t length = pass.input_length();
    x = transformed(pass, resized(x.real, pass.axis, length), resized(x.imag, pass.axis, length),
                    &pass == &passes.back() ? stored_dtype(work) : DType::float64);
  }
  if (!x.imag.defined()) return op.results({work.out(x.real)});
  return op.results({work.out(x.real), work.out(x.imag)});
}

int64_t hop_for(int64_t n_fft, std::optional<int64_t> hop) {
  check_length(n_fft);
  if (hop && *hop < 1) fail<ValueError>("the hop must be at least 1, not ", *hop);
  return hop.value_or(std::max<int64_t>(n_fft / 4, 1));
}

Tensor reflected(const Tensor& x, int64_t width) {
  const int64_t length = x.size(-1);
  if (width >= length) fail<ShapeError>("half a frame, ", width, " samples, cannot be reflected from only ", length);
  return concat({flip(slice(x, -1, 1, width + 1), -1), x, flip(slice(x, -1, length - 1 - width, length - 1), -1)}, -1);
}

/// Adds frames [..., count, n] that start `hop` apart into a signal of `length`. Piece j of frame i lands on piece i +
/// j, so rows that are each shifted by one more piece have only to be summed. The fewer of i and j make the rows.
Tensor overlap_added(const Tensor& frames, int64_t hop, int64_t length) {
  const Shape batch = infer::without(infer::without(frames.shape(), -1), -1);
  const int64_t count = frames.size(-2);
  const int64_t pieces = (frames.size(-1) - 1) / hop + 1;
  const int64_t rows = std::min(count, pieces);
  const int64_t total = count + pieces - 1;
  Tensor x = reshape(resized(frames, frames.rank() - 1, pieces * hop), infer::joined(batch, {count, pieces, hop}));
  if (pieces < count) x = transpose(x, -3, -2);
  x = reshape(resized(x, x.rank() - 2, total + 1), infer::joined(batch, {rows * (total + 1) * hop}));
  x = reshape(slice(x, -1, 0, rows * total * hop), infer::joined(batch, {rows, total * hop}));
  return resized(sum(x, -2), std::ssize(batch), length);
}

/// A view [..., frames, n] of the last axis.
Tensor frames_of(const Tensor& x, int64_t n, int64_t hop) {
  Op op("frames", {x});
  op.repeat_by([=](const std::vector<Tensor>& inputs) { return std::vector{frames_of(inputs[0], n, hop)}; });
  const int64_t count = (x.size(-1) - n) / hop + 1;
  const int64_t step = x.strides().back();
  const Shape batch = infer::without(x.shape(), -1);
  const Layout layout(infer::joined(batch, {count, n}),
                      infer::joined(infer::without(x.strides(), -1), {count > 1 ? hop * step : 0, step}));
  return op.record(view_of(x, layout), [=](const Backward& b) {
    return overlap_added(b.grad(), count > 1 ? hop : n, b.spec().shape.back());
  });
}

FftOptions options_of(const Attrs& attrs) {
  return {attrs.has("lengths") ? attrs.integers("lengths") : Ints(), choice_of<FftNorm>(attrs, "norm")};
}

template <Transform transform>
MaybeShape transformed_shape(const PartialCall& call) {
  if (call.is_pending("axes") || call.is_pending("lengths")) return infer::any_sizes(call.rank());
  Shape shape = call.x();
  for (const Pass& pass : passes_for(transform, call.x(), call.attrs.axes(), options_of(call.attrs)))
    shape[pass.axis] = pass.n == any_size ? any_size : pass.output_length();
  return shape;
}

MaybeShape stft_shape(const PartialCall& call) {
  const Shape batch = infer::without(call.x(), -1);
  if (call.is_pending("n_fft")) return infer::joined(batch, {any_size, any_size});
  const int64_t n = call.attrs.integer("n_fft");
  const int64_t hop = hop_for(n, call.attrs.optional_integer("hop"));
  const bool is_known = call.size(0, -1) != any_size && !call.is_pending("hop") && !call.is_pending("center");
  const int64_t rest = is_known ? call.size(0, -1) - (call.attrs.flag("center") ? n % 2 : n) : -1;
  return infer::joined(batch, {n / 2 + 1, rest < 0 ? any_size : rest / hop + 1});
}

template <Transform transform>
OpRow transform_row(const char* summary) {
  const size_t parts = transform == Transform::from_real ? 1 : 2;
  const auto sample = [&](const Shape& shape, const Attrs& attrs) { return Sample{{parts, shape}, attrs}; };
  std::vector<InputSpec> inputs{{"real"}, {"imag", Domain::real, InputSpec::Count::optional}};
  return host_row(
      {.name = name_for(transform),
       .summary = summary,
       .inputs = parts == 1 ? std::vector<InputSpec>{{"x"}} : inputs,
       .attrs = {optional_attr("axes", Kind::integers), optional_attr("lengths", Kind::integers),
                 choice_attr("norm", FftNorm::backward, FftNorm::forward)},
       .outputs = transform == Transform::to_real ? 1 : 2,
       .run =
           [](Inputs x, const Attrs& a) {
             return run_transform(transform, x[0], x.size() > 1 ? x[1] : Tensor(), a.axes(), options_of(a));
           },
       .samples = {sample({2, 5}, {{"axes", Ints{-1}}}),
                   sample({3, 4}, {{"norm", FftNorm::ortho}}),
                   {{{3, 2, 4}}, {{"axes", Ints{2, 0}}, {"lengths", Ints{3, 7}}, {"norm", FftNorm::forward}}}},
       .result = {transformed_shape<transform>}},
      true);
}

}  // namespace

ComplexPair fft(const Tensor& real, const Tensor& imag, const Axes& axes, const FftOptions& options) {
  return as_pair(run_transform(Transform::forward, real, imag, axes, options));
}

ComplexPair ifft(const Tensor& real, const Tensor& imag, const Axes& axes, const FftOptions& options) {
  return as_pair(run_transform(Transform::inverse, real, imag, axes, options));
}

ComplexPair rfft(const Tensor& x, const Axes& axes, const FftOptions& options) {
  return as_pair(run_transform(Transform::from_real, x, {}, axes, options));
}

Tensor irfft(const Tensor& real, const Tensor& imag, const Axes& axes, const FftOptions& options) {
  return run_transform(Transform::to_real, real, imag, axes, options)[0];
}

ComplexPair stft(const Tensor& x, int64_t n_fft, const StftOptions& options) {
  const Tensor& window = options.window;
  ComposedOp op(
      "stft", {x, window},
      {{"n_fft", n_fft}, {"hop", options.hop}, {"center", options.center}, {"normalized", options.normalized}});
  const HostWork work({x, window}, true);
  const int64_t hop = hop_for(n_fft, options.hop);
  if (x.rank() == 0) fail<ShapeError>("a scalar has no axis of samples");
  if (window.defined() && (window.rank() != 1 || window.size(0) > n_fft))
    fail<ShapeError>("the window must be a vector of at most ", n_fft, " elements, not of shape ", window.shape());
  const Tensor signal = options.center ? reflected(work.in(x), n_fft / 2) : work.in(x);
  if (signal.size(-1) < n_fft) fail<ShapeError>("a frame of ", n_fft, " samples does not fit in shape ", x.shape());
  const int64_t spare = window.defined() ? n_fft - window.size(0) : 0;
  const Tensor weights = spare > 0 ? pad(work.in(window), {spare / 2}, {spare - spare / 2}) : work.in(window);
  const FftNorm norm = options.normalized ? FftNorm::ortho : FftNorm::backward;
  const ComplexPair y = transformed({Transform::from_real, x.rank(), n_fft, norm}, frames_of(signal, n_fft, hop),
                                    weights, stored_dtype(work));
  return as_pair(op.results({transpose(work.out(y.real)), transpose(work.out(y.imag))}));
}

std::vector<OpRow> detail::fft_rows() {
  return {
      transform_row<Transform::forward>(
          "The discrete Fourier transform along the axes, as a real and an imaginary part."),
      transform_row<Transform::inverse>("Its inverse."),
      transform_row<Transform::from_real>(
          "The transform of a real signal, without the last axis's negative frequencies."),
      transform_row<Transform::to_real>("Its inverse, a real signal."),
      host_row({.name = "stft",
                .summary = "The rfft of each windowed frame of the last axis, as [..., frequencies, frames].",
                .inputs = {{"x"}, {"window", Domain::real, InputSpec::Count::optional}},
                .attrs = {required_attr("n_fft", Kind::integer), optional_attr("hop", Kind::integer),
                          attr("center", true), attr("normalized", false)},
                .outputs = 2,
                .run = [](Inputs x, const Attrs& a) -> Outputs {
                  const auto [real, imag] =
                      stft(x[0], a.integer("n_fft"),
                           {a.optional_integer("hop"), x[1], a.flag("center"), a.flag("normalized")});
                  return {real, imag};
                },
                .samples = {{{{2, 9}, Shape{4}}, {{"n_fft", 4}, {"hop", 3}}},
                            {{Shape{7}}, {{"n_fft", 4}, {"center", false}}},
                            {{Shape{8}, Shape{2}}, {{"n_fft", 5}, {"hop", 2}, {"normalized", true}}}},
                .result = {stft_shape}},
               true),
  };
}

}  // namespace subgrad
