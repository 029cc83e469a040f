// What a plan does for matrix products and convolutions on the CPU.

#include <subgrad/transforms/compile/access.hpp>
#include <subgrad/transforms/compile/passes.hpp>

#include <algorithm>
#include <numeric>

namespace subgrad::detail::plans {
namespace {

using namespace kernels;

/// Whether it can change only between runs, and then has another version. Borrowed memory changes unseen.
bool is_steady(const Buffer& buffer, Uses uses) {
  return buffer.role == Role::hoisted || buffer.role == Role::literal ||
         (buffer.role == Role::external && uses.writers == 0 && !buffer.storage->is_borrowed());
}

/// Steps that scale the filters and the bias of `conv`, so that it gives the result of `norm`.
std::vector<Step> fold_norm(Program& program, Step& conv, const Step& norm) {
  const DType dtype = norm.outputs[0].dtype;
  const int64_t channels = norm.inputs[1].numel();
  const Layout vector(Shape{channels});
  std::vector<Step> steps;
  const auto apply = [&](Elementwise op, std::vector<Operand> inputs) {
    Operand out = program.add_temporary(Layout(inputs[0].shape()), dtype, Device());
    steps.push_back(norm.like(Map{op, dtype}, {out}, std::move(inputs)));
    return out;
  };
  const Operand eps = program.add_temporary(Layout(Shape{}), dtype, Device());
  steps.push_back(norm.like(Fill{norm.as<Normalize>()->eps}, {eps}, {}));
  const Operand mean = norm.outputs[1].viewed(vector);
  const Operand variance = norm.outputs[1].viewed(vector, 2 * channels);
  const Operand scale = apply(Elementwise::div, {norm.inputs[1].viewed(vector),
                                                 apply(Elementwise::sqrt, {apply(Elementwise::add, {variance, eps})})});
  const Operand centred = conv.inputs[2].present() ? apply(Elementwise::sub, {conv.inputs[2].viewed(vector), mean})
                                                   : apply(Elementwise::neg, {mean});
  conv.inputs[2] = apply(Elementwise::add, {apply(Elementwise::mul, {centred, scale}), norm.inputs[2].viewed(vector)});
  const Operand filters = conv.inputs[1].viewed(Layout({channels, conv.inputs[1].numel() / channels}));
  conv.inputs[1] =
      apply(Elementwise::mul, {filters, scale.viewed(Layout({channels, 1}))}).viewed(conv.inputs[1].layout);
  conv.outputs[0] = norm.outputs[0];
  return steps;
}

void fold_norms(Program& program) {
  const std::vector<Uses> uses = uses_of(program);
  const auto is_settled = [&](const Operand& x) { return stays(program, uses, x); };
  // By buffer, the place of the convolution that made it.
  std::vector<int32_t> makers(program.buffers.size(), -1);
  for (Step& step : std::exchange(program.steps, {})) {
    const auto* const norm = step.as<Normalize>();
    if (step.as<Convolution>()) makers[step.outputs[0].buffer] = static_cast<int32_t>(program.steps.size());
    if (norm != nullptr && norm->source == Statistics::given && makers[step.inputs[0].buffer] >= 0) {
      const Operand& x = step.inputs[0];
      Step& maker = program.steps[makers[x.buffer]];
      const Convolution& conv = *maker.as<Convolution>();
      if (program.buffer_of(x).device.is_cpu() && program.buffer_of(x).role == Role::temporary &&
          uses[x.buffer].readers == 1 && uses[x.buffer].writers == 1 && uses[step.outputs[1].buffer].readers == 0 &&
          x.dtype == maker.outputs[0].dtype && x.dtype == step.outputs[1].dtype &&
          x.shape() == maker.outputs[0].shape() && x.shape().size() >= 3 && x.shape()[0] == conv.images &&
          x.shape()[1] == conv.groups * conv.filters && x.layout.strides() == maker.outputs[0].layout.strides() &&
          std::ranges::all_of(maker.inputs, is_settled)) {
        // The convolution moves here, after the steps that gather the statistics. What it leaves is dropped as unused.
        Step folded = maker;
        for (Step& scaling : fold_norm(program, folded, step)) program.steps.push_back(std::move(scaling));
        step = std::move(folded);
      }
    }
    program.steps.push_back(std::move(step));
  }
  drop_unused(program);
}

void hoist_weights(Program& program) {
  const std::vector<Uses> uses = uses_of(program);
  // A temporary is constant if every step that writes it reads only constants, and comes before all that read it.
  std::vector<int32_t> writers_left;
  writers_left.reserve(uses.size());
  for (const Uses& each : uses) writers_left.push_back(each.writers);
  std::vector<bool> varies(program.buffers.size());
  const auto is_constant = [&](const Operand& x) {
    if (!x.present()) return true;
    const Buffer& buffer = program.buffer_of(x);
    return buffer.role == Role::temporary ? !varies[x.buffer] && writers_left[x.buffer] == 0
                                          : is_steady(buffer, uses[x.buffer]);
  };
  std::vector<bool> is_wanted(program.buffers.size());
  for (const Step& step : program.steps) {
    const bool repeats =
        !step.host && !step.as<Random>() && step.outputs.size() == 1 && std::ranges::all_of(step.inputs, is_constant);
    step.each_operand([&](const Operand& x, bool is_output) {
      if (is_output ? !repeats : writers_left[x.buffer] > 0) varies[x.buffer] = true;
    });
    step.each_operand([&](const Operand& x, bool is_output) { writers_left[x.buffer] -= is_output ? 1 : 0; });
    if (!step.is_product() || repeats) continue;
    for (const Operand& x : step.inputs) {
      if (x.present() && is_constant(x) && program.buffer_of(x).role == Role::temporary) is_wanted[x.buffer] = true;
    }
  }
  std::vector<bool> moves(program.steps.size());
  for (size_t i = program.steps.size(); i-- > 0;) {
    const Step& step = program.steps[i];
    moves[i] = step.outputs.size() == 1 && step.outputs[0].present() && is_wanted[step.outputs[0].buffer];
    if (moves[i]) step.each_operand([&](const Operand& x, bool /*is_output*/) { is_wanted[x.buffer] = true; });
  }
  std::vector<Step> prelude;
  std::vector<Step> rest;
  for (size_t i = 0; i < moves.size(); ++i) {
    program.steps[i].each_operand([&](const Operand& x, bool /*is_output*/) {
      Role& role = program.buffers[x.buffer].role;
      if (!moves[i] && is_wanted[x.buffer] && role == Role::temporary) role = Role::hoisted;
    });
    (moves[i] ? prelude : rest).push_back(std::move(program.steps[i]));
  }
  std::ranges::move(rest, std::back_inserter(prelude));
  program.steps = std::move(prelude);
}

/// The arrays of `next` as matrices of that shape, if it can run on each part of the result of `product`.
bool reshape_epilogue(const Step& product, Step& next, const Shape& matrix) {
  if (!next.as<Fused>() || next.outputs[0].numel() != numel(matrix)) return false;
  const auto is_plain = [](const Fusion::Output& output) { return !output.fold && output.overwrites < 0; };
  const Operand& result = product.outputs[0];
  if (!std::ranges::all_of(next.fusion->outputs, is_plain) ||
      std::ranges::count(next.inputs, result.buffer, &Operand::buffer) != 1)
    return false;
  std::vector<Operand> reshaped[2];
  bool fits = true;
  next.each_operand([&](const Operand& x, bool is_output) {
    const std::optional<Layout> layout = x.layout.reshaped(matrix);
    const bool is_factor = std::ranges::count(product.inputs, x.buffer, &Operand::buffer) > 0;
    const bool is_whole_result = x.offset == result.offset && x.dtype == result.dtype && x.layout.is_contiguous();
    fits =
        fits && layout && !(is_output && is_factor) && (x.buffer != result.buffer || (!is_output && is_whole_result));
    if (fits) reshaped[is_output ? 0 : 1].push_back(x.viewed(*layout));
  });
  if (!fits) return false;
  next.outputs = std::move(reshaped[0]);
  next.inputs = std::move(reshaped[1]);
  return true;
}

/// Brings the first fusion that reads the result of a product right behind it, if that changes nothing. The three
/// projections of an attention layer, for one, all come before their biases.
void bring_reader_forward(std::span<Step> steps) {
  constexpr size_t farthest = 8;
  const auto reads_result = [&](const Step& step) {
    return std::ranges::count(step.inputs, steps[0].outputs[0].buffer, &Operand::buffer) > 0;
  };
  const std::span<Step> later = steps.subspan(1, std::min(steps.size() - 1, farthest));
  const auto reader = std::ranges::find_if(later, reads_result);
  if (reader == later.end() || !reader->as<Fused>()) return;
  bool depends = false;
  for (const Step& passed : std::span(later.begin(), reader)) {
    depends = depends || passed.is_boundary || passed.has_state();
    passed.each_operand([&](const Operand& x, bool is_output) {
      reader->each_operand([&](const Operand& y, bool is_own_output) {
        depends = depends || (x.buffer == y.buffer && (is_output || is_own_output));
      });
    });
  }
  if (!depends) std::rotate(later.begin(), reader, reader + 1);
}

}  // namespace

void prepare_weights(Program& program) {
  fold_norms(program);
  hoist_weights(program);
}

void fuse_products(Program& program, bool keeps_weights) {
  const std::vector<Uses> uses = uses_of(program);
  std::vector<Step> steps = std::exchange(program.steps, {});
  program.steps.reserve(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].is_product() && steps[i].outputs[0].numel() > thresholds.small_elements)
      bring_reader_forward(std::span(steps).subspan(i));
    Step& step = program.steps.emplace_back(std::move(steps[i]));
    if (!step.is_product() || !program.buffer_of(step.outputs[0]).device.is_cpu()) continue;
    const auto* const conv = step.as<Convolution>();
    const int64_t count = step.outputs[0].numel();
    const int64_t cols = conv != nullptr ? conv->groups * conv->filters : step.outputs[0].shape().back();
    const auto fusion = std::make_shared<ProductFusion>();
    if (conv != nullptr) fusion->convolution = *conv;
    fusion->keeps_weights = keeps_weights && is_steady(program.buffer_of(step.inputs[1]), uses[step.inputs[1].buffer]);
    if (i + 1 < steps.size() && count > thresholds.small_elements && (conv == nullptr || conv->channels_last) &&
        reshape_epilogue(step, steps[i + 1], {count / cols, cols})) {
      Step& epilogue = steps[++i];
      fusion->epilogue = step.fusion = epilogue.fusion;
      std::ranges::move(epilogue.outputs, std::back_inserter(step.outputs));
      std::ranges::move(epilogue.inputs, std::back_inserter(step.inputs));
      step.members = std::move(epilogue.members);
      step.ending = epilogue.ending;
    }
    if (!fusion->epilogue && !fusion->keeps_weights) continue;
    step.kernel = FusedProduct{fusion.get()};
    step.details = fusion;
  }
}

}  // namespace subgrad::detail::plans
