// A value is spread if it is far larger than all that it is made from, as the distances of all pairs of points are.
// It need never be stored, if whatever reads it is a map or a reduction of long rows.

#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

using namespace kernels;

/// The longest axis that is taken one index at a time, such as the coordinates of a point.
constexpr int64_t longest_unrolled = 16;
constexpr int64_t thinnest_product = 4;

Operand slice_of(const Operand& x, size_t axis, int64_t index) {
  return x.viewed(x.layout.narrowed(axis, 1), index * x.layout.strides()[axis]);
}

/// One for each index of `axes`.
std::vector<Operand> slices_of(const Operand& x, AxisSet axes) {
  std::vector<Operand> slices{x};
  for (const int64_t axis : axes.list()) {
    for (const Operand& whole : std::exchange(slices, {})) {
      for (int64_t i = 0; i < x.shape()[axis]; ++i) slices.push_back(slice_of(whole, axis, i));
    }
  }
  return slices;
}

class Lowering {
 public:
  explicit Lowering(Program& program) : program_(program) {
    std::vector<Step> steps = std::exchange(program.steps, {});
    program.steps.reserve(steps.size() + steps.size() / 4);
    for (Step& step : steps) add(std::move(step));
  }

 private:
  /// The elements of the largest stored array that it is computed from.
  int64_t source_size(const Operand& x) const {
    const int64_t stored = x.bytes() / item_size(x.dtype);
    const bool is_known = x.buffer < std::ssize(sources_) && sources_[x.buffer] >= 0;
    return is_known ? std::min(stored, sources_[x.buffer]) : stored;
  }

  /// With a `share`, whether one in so many of its elements would be.
  bool is_spread(const Operand& x, int64_t share = 1) const {
    return x.bytes() / share >= thresholds.spread_bytes &&
           x.bytes() / item_size(x.dtype) / share >= thresholds.spread_factor * source_size(x);
  }

  Operand temporary(const Shape& shape, DType dtype, const Operand& beside) {
    return program_.add_temporary(Layout(shape), dtype, program_.buffer_of(beside).device);
  }

  void emit(Step step) {
    sources_.resize(program_.buffers.size(), -1);
    int64_t source = -1;
    if ((step.as<Map>() || step.as<Copy>()) && program_.fills_buffer(step.outputs[0]) &&
        program_.buffer_of(step.outputs[0]).role == Role::temporary) {
      for (const Operand& input : step.inputs) source = std::max(source, source_size(input));
    }
    for (const Operand& output : step.outputs) {
      if (output.present()) sources_[output.buffer] = source;
    }
    program_.steps.push_back(std::move(step));
  }

  /// Emits a map into a new temporary.
  Operand apply(const Step& step, Elementwise op, DType compute, std::vector<Operand> inputs) {
    Shape shape;
    for (const Operand& input : inputs) shape = broadcast_shapes(shape, input.shape());
    Operand out = temporary(shape, compute, step.outputs[0]);
    emit(step.like(Map{op, compute}, {out}, std::move(inputs)));
    return out;
  }

  Operand constant(const Step& step, Scalar value, DType dtype) {
    Operand out = temporary({}, dtype, step.outputs[0]);
    emit(step.like(Fill{value}, {out}, {}));
    return out;
  }

  Operand joined(const Step& step, Elementwise op, DType compute, const std::vector<Operand>& terms) {
    Operand total = terms[0];
    for (size_t i = 1; i < terms.size(); ++i) total = apply(step, op, compute, {total, terms[i]});
    return total;
  }

  void finish(const Step& step, const Operand& value) {
    emit(step.like(Copy{}, {step.outputs[0].viewed(Layout(value.shape()))}, {value}));
  }

  void add(Step step) {
    if (const auto* const sum = step.as<MapSum>()) return add_map_sum(step, *sum);
    if (const auto* const gradient = step.as<ExtremeGradient>();
        gradient != nullptr && (is_spread(step.inputs[0]) || unwritten_.contains(step.inputs[3].buffer)))
      return add_extreme_gradient(step, *gradient);
    if (const auto* const norm = step.as<EuclideanNorm>(); norm != nullptr && has_few_terms(step.inputs[0], norm->axes))
      return add_norm(step, *norm);
    if (const auto* const find = step.as<Find>();
        find != nullptr && is_spread(step.inputs[0]) && counts_exactly(step.inputs[0], find->axis))
      return add_find(step, *find);
    if (const auto* const place = step.as<Place>();
        place != nullptr && found_.contains(step.inputs[1].buffer) && counts_exactly(step.outputs[0], place->axis))
      return add_place(step, *place);
    if (step.as<Matmul>() && (add_thin_product(step) || add_product_of_spread(step))) return;
    const auto* const reduce = step.as<Reduce>();
    if (reduce == nullptr || reduce->fold == Fold::product || !is_spread(step.inputs[0])) return emit(std::move(step));

    if (step.outputs[1].present()) unwritten_.insert(std::exchange(step.outputs[1], {}).buffer);
    const Operand& x = step.inputs[0];
    if (has_few_terms(x, reduce->axes)) return unroll_terms(step, *reduce);
    for (size_t axis = x.shape().size(); axis-- > 0 && program_.buffer_of(x).device.is_cpu();) {
      if (x.shape()[axis] > 1 && x.shape()[axis] <= longest_unrolled && !reduce->axes.has(axis))
        return unroll_results(step, *reduce, axis);
    }
    emit(std::move(step));
  }

  bool has_few_terms(const Operand& x, AxisSet axes) const {
    const int64_t terms = reduced_count(x.shape(), axes);
    return terms > 1 && terms <= longest_unrolled && is_spread(x, terms);
  }

  void add_map_sum(const Step& step, const MapSum& sum) {
    Shape shape;
    bool is_channels_last = false;
    for (const Operand& input : step.inputs) {
      shape = broadcast_shapes(shape, input.shape());
      is_channels_last = is_channels_last || input.layout.is_channels_last();
    }
    Operand terms = temporary(shape, sum.compute, step.outputs[0]);
    if (is_channels_last && shape.size() == 4) terms.layout = Layout::channels_last(shape);
    emit(step.like(Map{sum.op, sum.compute}, {terms}, step.inputs));
    add(step.like(Reduce{Fold::sum, sum.compute, sum.axes}, {step.outputs[0], {}}, {terms}));
  }

  void add_extreme_gradient(const Step& step, const ExtremeGradient& gradient) {
    const Operand& x = step.inputs[0];
    const Operand& extremes = step.inputs[1];
    const DType compute = compute_dtype(x.dtype);
    Operand shares = step.inputs[2];
    if (gradient.split) {
      const Operand counts = temporary(extremes.shape(), compute, x);
      add(step.like(MapSum{Elementwise::is_extreme, compute, gradient.axes}, {counts}, {x, extremes}));
      shares = apply(step, Elementwise::div, compute, {shares, counts});
    }
    emit(step.like(Map{Elementwise::pass_extreme, compute}, step.outputs, {x, extremes, shares}));
  }

  void unroll_terms(const Step& step, const Reduce& reduce) {
    const DType compute = compute_dtype(reduce.compute);
    const Operand total = joined(step, elementwise_of(reduce.fold), compute, slices_of(step.inputs[0], reduce.axes));
    if (reduce.divisor == 1) return finish(step, total);
    finish(step, apply(step, Elementwise::div, compute, {total, constant(step, reduce.divisor, compute)}));
  }

  /// Each index of a short axis gets a reduction of its own. Vectors then lie along a long axis, and what does not
  /// depend on that index is computed once.
  void unroll_results(const Step& step, const Reduce& reduce, size_t axis) {
    const Operand& x = step.inputs[0];
    const Operand out = step.outputs[0].viewed(Layout(reduced_shape(x.shape(), reduce.axes, true)));
    std::vector<Step> copies;
    for (int64_t i = 0; i < x.shape()[axis]; ++i) {
      const Operand part = temporary(slice_of(out, axis, i).shape(), out.dtype, x);
      emit(step.like(reduce, {part, {}}, {slice_of(x, axis, i)}));
      copies.push_back(step.like(Copy{}, {slice_of(out, axis, i)}, {part}));
    }
    for (Step& copy : copies) emit(std::move(copy));
  }

  void add_norm(const Step& step, const EuclideanNorm& norm) {
    constexpr DType wide = DType::float64;
    std::vector<Operand> terms = slices_of(step.inputs[0], norm.axes);
    // No square of a float32 leaves the range of float64.
    for (Operand& x : terms) x = apply(step, norm.compute != wide ? Elementwise::square : Elementwise::abs, wide, {x});
    const Operand total = joined(step, Elementwise::add, wide, terms);
    if (norm.compute != wide) return finish(step, apply(step, Elementwise::sqrt, wide, {total}));
    // hypot lets an infinity hide a NaN, which this brings back.
    const Operand zero_or_nan = apply(step, Elementwise::minimum, wide, {total, constant(step, 0, wide)});
    finish(step, apply(step, Elementwise::add, wide, {joined(step, Elementwise::hypot, wide, terms), zero_or_nan}));
  }

  /// Whether its dtype can number the elements along that axis.
  static bool counts_exactly(const Operand& x, size_t axis) {
    return (x.dtype == DType::float32 || x.dtype == DType::float64) && x.shape()[axis] < 1 << 24;
  }

  /// The index along `axis`, in the dtype of `x`.
  Operand positions(const Step& step, const Operand& x, size_t axis) {
    Shape shape = Shape::filled(x.shape().size(), 1);
    shape[axis] = x.shape()[axis];
    Operand out = temporary(shape, x.dtype, x);
    emit(step.like(Iota{0, 1}, {out}, {}));
    return out;
  }

  void add_find(const Step& step, const Find& find) {
    const Operand& x = step.inputs[0];
    const Operand extremes = step.inputs[1].viewed(Layout(reduced_shape(x.shape(), only_axis(find.axis), true)));
    const Operand places = apply(step, Elementwise::select, x.dtype,
                                 {apply(step, Elementwise::is_extreme, x.dtype, {x, extremes}),
                                  positions(step, x, find.axis), constant(step, x.shape()[find.axis], x.dtype)});
    const Operand first = temporary(extremes.shape(), x.dtype, x);
    add(step.like(Reduce{Fold::min, x.dtype, only_axis(find.axis)}, {first, {}}, {places}));
    finish(step, first);
    found_.insert(step.outputs[0].buffer);
  }

  void add_place(const Step& step, const Place& place) {
    const Operand& out = step.outputs[0];
    const Layout kept(reduced_shape(out.shape(), only_axis(place.axis), true));
    const Operand is_there =
        apply(step, Elementwise::equal, out.dtype, {positions(step, out, place.axis), step.inputs[1].viewed(kept)});
    finish(step, apply(step, Elementwise::select, out.dtype,
                       {is_there, step.inputs[0].viewed(kept), constant(step, 0, out.dtype)}));
  }

  static bool is_of_matrices(const Step& product) {
    return is_floating(product.outputs[0].dtype) && !product.inputs[2].present() &&
           product.inputs[0].shape().size() == 2 && product.inputs[1].shape().size() == 2;
  }

  /// The inner products of points with a few coordinates.
  bool add_thin_product(const Step& step) {
    const Operand& out = step.outputs[0];
    const Operand& a = step.inputs[0];
    const Operand& b = step.inputs[1];
    if (!is_of_matrices(step) || a.shape()[1] > thinnest_product || out.bytes() < thresholds.spread_bytes ||
        out.numel() < thresholds.spread_factor * std::max(a.numel(), b.numel()))
      return false;
    std::vector<Operand> terms;
    for (int64_t k = 0; k < a.shape()[1]; ++k)
      terms.push_back(apply(step, Elementwise::mul, out.dtype, {slice_of(a, 1, k), slice_of(b, 0, k)}));
    finish(step, joined(step, Elementwise::add, out.dtype, terms));
    return true;
  }

  /// The gradients of such a product: a spread matrix by a few vectors.
  bool add_product_of_spread(const Step& step) {
    if (!is_of_matrices(step)) return false;
    const size_t side = is_spread(step.inputs[0]) ? 0 : 1;
    const Operand& out = step.outputs[0];
    const Operand& large = step.inputs[side];
    if (!is_spread(large) || out.shape()[1 - side] > thinnest_product) return false;
    // It is taken in the order of its memory, as the other steps that read it take it.
    const bool is_turned = large.layout.strides()[0] < large.layout.strides()[1];
    const Operand x = is_turned ? large.transposed() : large;
    std::vector<Step> copies;
    for (int64_t k = 0; k < out.shape()[1 - side]; ++k) {
      const Operand vector = slice_of(step.inputs[1 - side], 1 - side, k);
      const Operand part = temporary(slice_of(out, 1 - side, k).shape(), out.dtype, out);
      add(step.like(MapSum{Elementwise::mul, out.dtype, only_axis(is_turned ? side : 1 - side)}, {part},
                    {x, is_turned ? vector : vector.transposed()}));
      copies.push_back(step.like(Copy{}, {slice_of(out, 1 - side, k)}, {part}));
    }
    for (Step& copy : copies) emit(std::move(copy));
    return true;
  }

  Program& program_;
  /// By buffer: `source_size` for the result of a map, and else -1.
  std::vector<int64_t> sources_;
  /// The workspaces that no reduction fills any more.
  std::set<int32_t> unwritten_;
  /// The indices that were found in a spread value.
  std::set<int32_t> found_;
};

}  // namespace

void lower(Program& program) { Lowering{program}; }

}  // namespace subgrad::detail::plans
