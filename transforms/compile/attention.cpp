// Exported models spell attention out as a product, a scale, a mask, a softmax and another product. As one call, it
// keeps the scores in the cache.

#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>

namespace subgrad::detail::plans {
namespace {

using namespace kernels;

class AttentionFinder {
 public:
  explicit AttentionFinder(Program& program) : program_(program), uses_(uses_of(program)) {
    for (Step& step : std::exchange(program.steps, {})) {
      if (!step.as<Matmul>() || !replace(step)) program.steps.push_back(std::move(step));
      if (const Step& last = program.steps.back();
          last.outputs.size() == 1 && last.outputs[0].buffer < std::ssize(makers_))
        makers_[last.outputs[0].buffer] = static_cast<int32_t>(program.steps.size()) - 1;
    }
  }

 private:
  /// The step that made all of `x` in that shape, and for this reader alone.
  const Step* maker_of(const Operand& x) const {
    if (!program_.fills_buffer(x) || !x.layout.is_contiguous() || program_.buffer_of(x).role != Role::temporary ||
        uses_[x.buffer].readers != 1 || uses_[x.buffer].writers != 1 || makers_[x.buffer] < 0)
      return nullptr;
    const Step& maker = program_.steps[makers_[x.buffer]];
    const Operand& out = maker.outputs[0];
    // Its inputs are about to be read later than they were.
    const auto fits = [&](const Operand& input) {
      return !input.present() || (input.dtype == x.dtype && stays(program_, uses_, input));
    };
    return out.shape() == x.shape() && out.dtype == x.dtype && out.layout.is_contiguous() &&
                   std::ranges::all_of(maker.inputs, fits)
               ? &maker
               : nullptr;
  }

  /// `x` with the leading axes of `scores`, and with rows that are contiguous.
  Operand by_heads(const Step& at, Operand x, const Shape& scores, int64_t rows, int64_t cols) {
    const bool has_rows = !x.shape().empty() && x.shape().back() == cols && x.layout.strides().back() == 1;
    if (!has_rows || (x.shape().size() > 1 && std::abs(x.layout.strides()[x.shape().size() - 2]) < cols)) {
      Shape own = broadcast_shapes(x.layout.without_repeats().shape(),
                                   {x.shape().size() > 1 ? x.shape()[x.shape().size() - 2] : 1, cols});
      const Operand copy = program_.add_temporary(Layout(own), x.dtype, Device());
      program_.steps.push_back(at.like(Copy{}, {copy}, {x.viewed(x.layout.without_repeats())}));
      x = copy;
    }
    Shape shape = scores;
    shape[shape.size() - 2] = rows;
    shape.back() = cols;
    return x.viewed(x.layout.broadcast(shape));
  }

  bool replace(const Step& second) {
    const Shape shape = second.inputs[0].shape();
    const Operand& out = second.outputs[0];
    if (!program_.buffer_of(out).device.is_cpu() || second.inputs[2].present() ||
        second.inputs[0].numel() <= thresholds.small_elements || shape.size() != out.shape().size() ||
        !std::equal(shape.begin(), shape.end() - 1, out.shape().begin()))
      return false;
    const Step* step = maker_of(second.inputs[0]);
    if (step == nullptr || !step->as<Softmax>() || step->as<Softmax>()->log) return false;
    const auto is_map = [&](Elementwise op) { return step != nullptr && step->as<Map>() && step->as<Map>()->op == op; };
    step = maker_of(step->inputs[0]);
    Operand mask;
    if (is_map(Elementwise::add)) {
      mask = step->inputs[1];
      step = step->inputs[0].shape() == shape ? maker_of(step->inputs[0]) : nullptr;
    }
    std::optional<Step> scaling;
    if ((is_map(Elementwise::mul) || is_map(Elementwise::div)) && step->inputs[1].shape().empty()) {
      scaling = *step;
      step = maker_of(step->inputs[0]);
    }
    if (step == nullptr || !step->as<Matmul>() || step->inputs[2].present()) return false;

    Operand q = step->inputs[0];
    const Operand k = step->inputs[1].transposed();
    if (scaling) {
      const Operand scaled = program_.add_temporary(Layout(q.shape()), q.dtype, Device());
      program_.steps.push_back(scaling->like(scaling->kernel, {scaled}, {q, scaling->inputs[1]}));
      q = scaled;
    }
    const int64_t queries = shape[shape.size() - 2];
    const int64_t keys = shape.back();
    std::vector inputs{by_heads(second, q, shape, queries, q.shape().back()),
                       by_heads(second, k, shape, keys, q.shape().back()),
                       by_heads(second, second.inputs[1], shape, keys, out.shape().back()),
                       mask.present() ? by_heads(second, mask, shape, queries, keys) : mask};
    program_.steps.push_back({Attention{keys, 1, true}, {out}, std::move(inputs), "attention"});
    return true;
  }

  Program& program_;
  std::vector<Uses> uses_;
  /// By buffer, the place of the last step that wrote only to it.
  std::vector<int32_t> makers_ = std::vector<int32_t>(uses_.size(), -1);
};

}  // namespace

void fuse_attention(Program& program) {
  if (std::ranges::none_of(program.steps, [](const Step& step) { return step.as<Softmax>() != nullptr; })) return;
  const AttentionFinder finder(program);
  drop_unused(program);
}

}  // namespace subgrad::detail::plans
