// Convolutions go to the driver's library, and are composed where it has none or declines.

#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

namespace subgrad::detail::kernels::gpu {
namespace {

ConvolutionProblem problem_of(const Convolution& conv, const Call& call) {
  const Operand result = std::holds_alternative<ConvolutionInputGradient>(call.kernel)    ? x_operand
                         : std::holds_alternative<ConvolutionWeightGradient>(call.kernel) ? weight_operand
                                                                                          : y_operand;
  ConvolutionProblem problem{conv, result, call.outputs[0].dtype, result == y_operand && call.inputs[2].present()};
  // cuDNN would turn row-major half images round by itself, and round the sums before it adds the bias.
  if (problem.accumulates && is_half(problem.dtype)) problem.conv.channels_last = true;
  return problem;
}

/// The arrays of the call, in the order of `Operand`.
std::array<Array, 3> operands_of(const Call& call, Operand result) {
  if (result == x_operand) return {call.outputs[0], call.inputs[1], call.inputs[0]};
  if (result == weight_operand) return {call.inputs[0], call.outputs[0], call.inputs[1]};
  return {call.inputs[0], call.inputs[1], call.outputs[0]};
}

/// One operand as the library wants it, which is in a temporary if it is not aligned or lies in another order.
class Staged {
 public:
  Staged(GpuBackend& gpu, const ConvolutionProblem& problem, Operand operand, const Array& given, bool is_last)
      : gpu_(gpu),
        wanted_(problem.layout_of(operand)),
        own_(is_last ? wanted_ : Layout(wanted_.shape())),
        given_(given.viewed(own_)) {
    const bool has_one_order = own_.shape()[1] == 1 || own_.shape()[2] * own_.shape()[3] == 1;
    const bool is_aligned = Program(gpu, given.dtype).is_aligned(given, convolver_alignment / item_size(given.dtype));
    if (is_aligned && (has_one_order || own_.strides() == wanted_.strides())) return;
    moved_.emplace(wanted_.shape(), given.dtype, &gpu);
    if (operand != problem.result) copy(gpu, array(), given_);
  }

  Array array() const { return (moved_ ? moved_->array() : given_).viewed(wanted_); }
  void copy_back() const {
    if (moved_) copy(gpu_, given_, array());
  }

 private:
  GpuBackend& gpu_;
  Layout wanted_;
  Layout own_;
  Array given_;
  std::optional<Temporary> moved_;
};

}  // namespace

Layout ConvolutionProblem::layout_of(Operand operand) const {
  const auto& [rows, cols] = conv.window;
  const Shape shape = operand == x_operand ? Shape{conv.images, conv.groups * conv.channels, rows.size, cols.size}
                      : operand == y_operand
                          ? Shape{conv.images, conv.groups * conv.filters, rows.positions, cols.positions}
                          : Shape{conv.groups * conv.filters, conv.channels, rows.taps, cols.taps};
  return conv.channels_last ? Layout::channels_last(shape) : Layout(shape);
}

bool takes(const GpuBackend& gpu, const Convolution& conv, const Call& call) {
  Convolver* const library = gpu.convolver();
  if (library == nullptr || !library->is_usable()) return false;
  return call.outputs.empty() || library->workspace_bytes(problem_of(conv, call));
}

void plan(GpuBackend& gpu, const Convolution& conv, const Call& call) {
  const ConvolutionProblem problem = problem_of(conv, call);
  const std::array<Array, 3> given = operands_of(call, problem.result);
  spend_work(given[y_operand].numel(), ceil_div(conv.channels * conv.window.taps(), 8));
  const Staged staged[] = {{gpu, problem, x_operand, given[x_operand], conv.channels_last},
                           {gpu, problem, weight_operand, given[weight_operand], false},
                           {gpu, problem, y_operand, given[y_operand], conv.channels_last}};
  if (problem.accumulates) {
    // The sums start from the bias, so that a half type is rounded once.
    const Layout by_filter({conv.groups * conv.filters, 1, 1});
    copy(gpu, staged[y_operand].array(), call.inputs[2].viewed(by_filter));
  }
  Convolver& library = *gpu.convolver();
  const Temporary workspace({library.workspace_bytes(problem).value()}, DType::uint8, &gpu);
  library.run(problem, {staged[0].array(), staged[1].array(), staged[2].array()}, workspace);
  staged[problem.result].copy_back();
}

}  // namespace subgrad::detail::kernels::gpu
