// A value is spread if it is far larger than all that it is made from, as the distances of all pairs of points are.
// It need never be stored, if whatever reads it is a map or a reduction of long rows.

#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

using namespace kernels;

/// The longest axis that is taken one index at a time, such as the coordinates of a point.
constexpr int64_t longest_unrolled = 16;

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

  void add(Step step) {
    if (const auto* const sum = step.as<MapSum>()) return add_map_sum(step, *sum);
    if (const auto* const gradient = step.as<ExtremeGradient>();
        gradient != nullptr && (is_spread(step.inputs[0]) || unwritten_.contains(step.inputs[3].buffer)))
      return add_extreme_gradient(step, *gradient);
    const auto* const reduce = step.as<Reduce>();
    if (reduce == nullptr || reduce->fold == Fold::product || !is_spread(step.inputs[0])) return emit(std::move(step));

    if (step.outputs[1].present()) unwritten_.insert(std::exchange(step.outputs[1], {}).buffer);
    const Operand& x = step.inputs[0];
    const int64_t terms = reduced_count(x.shape(), reduce->axes);
    if (terms > 1 && terms <= longest_unrolled && is_spread(x, terms)) return unroll_terms(step, *reduce);
    const int64_t width = x.shape().empty() ? 1 : x.shape().back();
    if (width > 1 && width <= longest_unrolled && !reduce->axes.has(x.shape().size() - 1) &&
        program_.buffer_of(x).device.is_cpu())
      return unroll_results(step, *reduce);
    emit(std::move(step));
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
      shares = temporary(extremes.shape(), compute, x);
      emit(step.like(Map{Elementwise::div, compute}, {shares}, {step.inputs[2], counts}));
    }
    emit(step.like(Map{Elementwise::pass_extreme, compute}, step.outputs, {x, extremes, shares}));
  }

  /// A few terms are joined by maps.
  void unroll_terms(const Step& step, const Reduce& reduce) {
    const Operand& x = step.inputs[0];
    const DType compute = compute_dtype(reduce.compute);
    const Shape kept = reduced_shape(x.shape(), reduce.axes, true);
    Shape folded = x.shape();
    for (size_t axis = 0; axis < folded.size(); ++axis) folded[axis] /= kept[axis];
    Operand total;
    for (int64_t term = 0; term < numel(folded); ++term) {
      const Ints index = index_at(term, folded);
      int64_t first = 0;
      for (size_t axis = 0; axis < index.size(); ++axis) first += index[axis] * x.layout.strides()[axis];
      const Operand slice = x.viewed({kept, x.layout.strides()}, first);
      const Operand next = term > 0 ? temporary(kept, compute, x) : slice;
      if (term > 0) emit(step.like(Map{elementwise_of(reduce.fold), compute}, {next}, {total, slice}));
      total = next;
    }
    const Operand out = step.outputs[0].viewed(Layout(kept));
    if (reduce.divisor == 1) return emit(step.like(Copy{}, {out}, {total}));
    const Operand divisor = temporary({}, compute, x);
    emit(step.like(Fill{reduce.divisor}, {divisor}, {}));
    emit(step.like(Map{Elementwise::div, compute}, {out}, {total, divisor}));
  }

  /// Vectors cannot lie along a short last axis, so each of its indices gets a reduction of its own.
  void unroll_results(const Step& step, const Reduce& reduce) {
    const Operand& x = step.inputs[0];
    const size_t last = x.shape().size() - 1;
    const Layout column = Layout(reduced_shape(x.shape(), reduce.axes, true)).narrowed(last, 1);
    std::vector<Operand> columns;
    for (int64_t i = 0; i < x.shape()[last]; ++i) {
      columns.push_back(temporary(column.shape(), step.outputs[0].dtype, x));
      emit(step.like(reduce, {columns.back(), {}},
                     {x.viewed(x.layout.narrowed(last, 1), i * x.layout.strides()[last])}));
    }
    for (int64_t i = 0; i < x.shape()[last]; ++i)
      emit(step.like(Copy{}, {step.outputs[0].viewed(column, i)}, {columns[i]}));
  }

  Program& program_;
  /// By buffer: `source_size` for the result of a map, and else -1.
  std::vector<int64_t> sources_;
  /// The workspaces that no reduction fills any more.
  std::set<int32_t> unwritten_;
};

}  // namespace

void drop_unused(Program& program) {
  std::vector<bool> is_needed(program.buffers.size());
  for (size_t i = 0; i < is_needed.size(); ++i) is_needed[i] = program.buffers[i].role != Role::temporary;
  std::vector<bool> is_kept(program.steps.size());
  for (size_t i = program.steps.size(); i-- > 0;) {
    const Step& step = program.steps[i];
    is_kept[i] = step.host || step.outputs.empty() || std::ranges::any_of(step.outputs, [&](const Operand& x) {
                   return x.present() && is_needed[x.buffer];
                 });
    if (!is_kept[i]) continue;
    step.each_operand([&](const Operand& x, bool is_output) {
      if (!is_output || step.reads_outputs()) is_needed[x.buffer] = true;
    });
  }
  std::erase_if(program.steps, [&](const Step& step) { return !is_kept[&step - program.steps.data()]; });
}

void lower(Program& program) { Lowering{program}; }

}  // namespace subgrad::detail::plans
