// Convolutions on a device, against the CPU in float64. They go to cuDNN where there is one, and are composed
// elsewhere.

#include <subgrad/core/launch.hpp>

#include "core/kernels/gpu/support.hpp"

namespace subgrad::test {
namespace {

namespace kernels = detail::kernels;
using kernels::Array;

struct Conv {
  Shape x;
  Shape weight;
  ConvOptions options = {};
};

const std::vector<Conv> convs = {
    {{3, 16, 9, 11}, {24, 16, 3, 3}, {.padding = 1}},
    {{2, 3, 21, 18}, {8, 3, 7, 7}, {.stride = 2, .padding = 3}},
    {{2, 8, 6, 7}, {16, 8, 1, 1}, {.stride = 2}},
    {{2, 6, 8, 13}, {10, 3, 2, 3}, {.stride = {1, 3}, .padding = {3, 0}, .dilation = {2, 1}, .groups = 2}},
    {{2, 8, 7, 7}, {8, 1, 3, 3}, {.padding = 1, .groups = 8}},
    {{2, 5, 8, 8}, {3, 5, 3, 3}, {.padding = 1}},
    {{2, 16, 8, 8}, {12, 16, 1, 1}},
    // Along the rows, the window has room to move but its stride is too long.
    {{1, 5, 5, 9}, {3, 5, 3, 2}, {.stride = {4, 1}}}};

/// x, the weight, the bias and the upstream gradient.
Tensors inputs_of(const Conv& conv, DType dtype, Fill fill, Draw& draw) {
  const Shape y = conv2d(zeros(conv.x), zeros(conv.weight), conv.options).shape();
  return {draw.tensor(conv.x, dtype, fill), draw.tensor(conv.weight, dtype, fill), draw.tensor({y[1]}, dtype, fill),
          draw.tensor(y, dtype, fill)};
}

bool has_library() {
  gpu::Convolver* const library = backend_of(device()).convolver();
  return library != nullptr && library->is_usable();
}

Tensors each(Tensors tensors, Tensor (*f)(const Tensor&)) {
  for (Tensor& x : tensors) x = x.defined() ? f(x) : x;
  return tensors;
}

/// `x` on a device, one element into its buffer.
Tensor shifted(const Tensor& x, Device on) {
  const Tensor flat = reshape(x, {-1});
  return reshape(slice(to(concat({slice(flat, 0, -1), flat}), on), 0, 1), x.shape());
}

/// The result, and the gradients of x and of the weight.
Tensors results_of(const Conv& conv, const Tensors& in, bool last = false) {
  const auto f = [&](const Tensor& x, const Tensor& weight) {
    return conv2d(last ? channels_last(x) : x, weight, in[2], conv.options);
  };
  return {f(in[0], in[1]), gradient_of([&](const Tensor& x) { return f(x, in[1]); }, in[0], in[3]),
          gradient_of([&](const Tensor& weight) { return f(in[0], weight); }, in[1], in[3])};
}

/// Each result may be off by one rounding, and by a small share of the magnitudes of its products.
void check_results(const Conv& conv, const Tensors& in, bool last) {
  const DType dtype = in[0].dtype();
  CAPTURE(conv.x, conv.weight, dtype, last, in[2].defined());
  const Tensors wide = each(in, [](const Tensor& x) { return cast(x, DType::float64); });
  const Tensors exact = results_of(conv, wide);
  const Tensors magnitudes = results_of(conv, each(wide, [](const Tensor& x) { return abs(x); }));
  const Tensors actual = results_of(conv, each(in, on_device), last);
  CHECK(is_channels_last(actual[0]) == last);
  for (size_t k = 0; k < actual.size(); ++k) {
    CAPTURE(k);
    const Reals values = values_of(exact[k]);
    std::vector<double> slack;
    for (const Real magnitude : values_of(magnitudes[k])) {
      const double rounding = ulp(static_cast<double>(values[slack.size()]), dtype);
      slack.push_back(rounding + static_cast<double>(magnitude) * (dtype == DType::float64 ? 1e-14 : 2e-6));
    }
    CHECK(same(back(actual[k]), Expected(values, slack, exact[k].shape(), dtype)));
  }
}

TEST_CASE("convolutions on a device sum in full precision and round once", "[kernels]") {
  Draw draw(1);
  for (const Conv& conv : convs) {
    for (const DType dtype : float_dtypes) {
      for (const bool last : {false, true}) {
        Tensors in = inputs_of(conv, dtype, Fill::noise, draw);
        check_results(conv, in, last);
        in[2] = {};
        check_results(conv, in, last);
      }
    }
  }
}

TEST_CASE("the gradient of a weight on a device does not drift over many equal terms", "[kernels]") {
  const Conv conv{{16, 2, 128, 128}, {2, 2, 1, 1}};
  const Tensor gradient =
      results_of(conv, each({full(conv.x, 0.1F), ones(conv.weight), {}, ones(conv.x)}, on_device))[2];
  // This is the worst that 4,096 roundings in a row can do.
  CHECK(same(back(gradient), about(full(conv.weight, 0.1F * 0x1p18F), 0x1p-12)));
}

TEST_CASE("a convolution on a device takes views that start at any element", "[kernels]") {
  Draw draw(2);
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensors in = inputs_of(convs[0], dtype, Fill::noise, draw);
    const Tensors aligned = results_of(convs[0], each(in, on_device));
    const Tensors actual = results_of(convs[0], each(in, [](const Tensor& x) { return shifted(x, device()); }));
    for (size_t k = 0; k < actual.size(); ++k) CHECK(same(back(actual[k]), back(aligned[k])));
  }
}

TEST_CASE("on a device, a NaN in an image or in its gradient reaches only the windows that hold it", "[kernels]") {
  Draw draw(3);
  for (const Conv& conv : convs) {
    for (const auto& [dtype, last] : {std::pair(DType::float32, false), std::pair(DType::bfloat16, true)}) {
      CAPTURE(conv.x, conv.weight, dtype);
      const Tensors in = inputs_of(conv, dtype, Fill::noise, draw);
      assign(in[0](0, -1, 2, 2), nan);
      assign(in[3](-1, 0, 0, 1), nan);
      const Tensors expected = results_of(conv, in);
      const Tensors actual = results_of(conv, each(in, on_device), last);
      CHECK(same(isnan(back(actual[0])), isnan(expected[0])));
      // A library may multiply by the zeros that a stride puts between the elements of the gradient. Those are in the
      // last image.
      const Tensor found = isnan(back(actual[1])), due = isnan(expected[1]);
      if (has_library()) assign(found[-1], logical_and(found[-1], due[-1]));
      CHECK(same(found, due));
    }
  }
}

TEST_CASE("where a device has a library of convolutions, a plain one needs no kernel of ours", "[kernels]") {
  const Tensor x = on_device(ones({2, 16, 8, 8}));
  const Tensor weight = on_device(ones({16, 16, 3, 3}));
  CHECK((activity_of([&] { conv2d(x, weight); }).launches == 0) == has_library());
}

#ifdef SUBGRAD_HAS_OPENCL
/// Stands in for a library, so that what the back end does around one is tested without a card. It computes on the
/// host, and declines groups.
class HostConvolver final : public gpu::Convolver {
 public:
  explicit HostConvolver(gpu::Driver& driver) : driver_(driver) {}

  bool is_usable() override { return true; }
  std::optional<int64_t> workspace_bytes(const gpu::ConvolutionProblem& problem) override {
    return problem.conv.groups == 1 ? std::optional(1000) : std::nullopt;
  }

  void run(const gpu::ConvolutionProblem& problem, const std::array<Array, 3>& arrays,
           const Array& workspace) override {
    CHECK(workspace.buffer->bytes >= 1000);
    const detail::ScopedValue<Device> on_host(detail::current_device, Device());
    Tensors in;
    for (const Array& array : arrays) {
      CHECK(array.offset() % gpu::convolver_alignment == 0);
      in.push_back(detail::uninitialized_images(array.shape(), problem.dtype, problem.conv.channels_last));
      driver_.download(detail::array_of(in.back()).data, array.buffer->handle, array.offset(), bytes_of(array));
    }
    // The CPU's kernels take a row-major weight.
    const Tensor& held = in[problem.result];
    const Tensor weight = detail::dense(in[1], problem.dtype);
    const Tensor result = detail::uninitialized_images(held.shape(), problem.dtype,
                                                       is_channels_last(held) && problem.result != gpu::weight_operand);
    if (problem.result == gpu::y_operand) {
      detail::launch(problem.conv, {result}, {in[0], weight, Tensor()});
    } else if (problem.result == gpu::x_operand) {
      detail::launch(kernels::ConvolutionInputGradient{problem.conv}, {result}, {in[2], weight});
    } else {
      detail::launch(kernels::ConvolutionWeightGradient{problem.conv}, {result}, {in[0], in[2]});
    }
    if (!problem.accumulates) detail::fill(held, 0);
    detail::launch(kernels::Map{kernels::Elementwise::add, detail::compute_dtype(problem.dtype)}, {held},
                   {held, result});
    const Array& out = arrays[problem.result];
    driver_.upload(out.buffer->handle, out.offset(), detail::array_of(held).data, bytes_of(out));
    ++runs;
  }

  int runs = 0;

 private:
  static int64_t bytes_of(const Array& array) { return array.numel() * item_size(array.dtype); }

  gpu::Driver& driver_;
};

TEST_CASE("a library gets aligned arrays in its own order, and what it declines is composed", "[kernels]") {
  if (!device().name().starts_with("opencl")) return;
  gpu::Drivers drivers = gpu::opencl_drivers();
  auto* const library = new HostConvolver(*drivers[0]);
  drivers[0]->convolver.reset(library);
  const Device with_library = gpu::new_device("library:0", std::move(drivers[0]));
  Draw draw(4);
  for (const Conv& conv : convs) {
    for (const bool last : {false, true}) {
      CAPTURE(conv.x, conv.weight, last);
      // On small whole numbers every method is exact.
      const Tensors in = inputs_of(conv, draw.coin() ? DType::float32 : DType::float16, Fill::ties, draw);
      Tensors moved;
      for (const Tensor& x : in) moved.push_back(draw.coin() ? to(x, with_library) : shifted(x, with_library));
      library->runs = 0;
      const Tensors actual = results_of(conv, moved, last);
      CHECK((library->runs > 0) == (conv.options.groups == 1));
      const Tensors expected = results_of(conv, in);
      for (size_t k = 0; k < actual.size(); ++k) CHECK(same(to(actual[k], "cpu"), about(expected[k], 0)));
    }
  }
}
#endif

}  // namespace
}  // namespace subgrad::test
