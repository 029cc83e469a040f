#include <subgrad/autograd/grad.hpp>
#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/check/compare.hpp>
#include <subgrad/check/selftest/selftest.hpp>
#include <subgrad/check/selftest/trials.hpp>
#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/launch.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

using Tensors = std::vector<Tensor>;

struct Value {
  std::string label;
  Tensor tensor;
};

Tensor placed(const Tensor& x, Device device, bool strided) {
  if (!strided || x.rank() == 0) return to(x, device);
  return flip(to(stack({flip(x, 0), flip(x, 0)}, -1), device), 0)(ellipsis, 1);
}

/// It depends only on the shape and the dtype.
Tensor upstream_for(const Tensor& y) {
  const DefaultDevice host{Device()};
  PrivateStream stream({.seed = 7});
  return to(draw_values(y.shape(), y.dtype(), Domain::real, true), y.device());
}

void add_derivatives(const Value& y, const Tensors& variables, int order, std::vector<Value>& values) {
  if (order == 0 || !y.tensor.requires_grad()) return;
  const Tensors gradients = grad(y.tensor, variables, {upstream_for(y.tensor), false, true});
  for (size_t i = 0; i < variables.size(); ++i) values.push_back({text("gradient ", i, " of ", y.label), gradients[i]});
  if (order == 1) return;
  const Tensors recorded = grad(y.tensor, variables, {upstream_for(y.tensor), true});
  for (size_t i = 0; i < variables.size(); ++i)
    add_derivatives({text("gradient ", i, " of ", y.label), recorded[i]}, variables, order - 1, values);
}

/// The results and their derivatives.
std::vector<Value> evaluate(const Trial& trial, Tensors inputs, Device device) {
  Tensors variables;
  for (Tensor& x : inputs) {
    x = placed(x, device, trial.strided);
    if (is_floating(x.dtype())) variables.push_back(x = variable(x));
  }
  const DefaultDevice chosen(device);
  PrivateStream stream;
  std::vector<Value> values;
  int number = 0;
  for (const Tensor& y : run_op(trial.row, inputs, trial.sample.attrs)) {
    const Value result{text("result ", number++), y};
    values.push_back(result);
    add_derivatives(result, variables, trial.order, values);
  }
  for (Value& value : values) value.tensor = detach(value.tensor);
  return values;
}

/// Terms may cancel, so errors are relative to the largest element, and grow as the root of the number of terms.
Tolerance tolerance_for(const Trial& trial, const Tensor& expected) {
  if (!is_floating(expected.dtype()) || expected.numel() == 0) return {.exact = true};
  int64_t terms = 1;
  for (const Shape& shape : trial.sample.shapes) terms = std::max(terms, numel(shape) / expected.numel());
  const double size = reduce_max(where(isfinite(expected), abs(expected), 0)).item<double>();
  const auto step = [](DType dtype) { return std::ldexp(2.0, -traits_of(dtype).digits); };
  const DType coarsest =
      is_floating(trial.dtype) && step(trial.dtype) > step(expected.dtype()) ? trial.dtype : expected.dtype();
  return {.rtol = 0, .atol = (item_size(coarsest) == 2 ? 2 : 32) * step(coarsest) * (size + std::sqrt(terms))};
}

/// Empty if there is nothing wrong.
std::string fault_of(const Trial& trial, const Tensors& inputs, const std::vector<Value>& expected,
                     const SelftestOptions& options) {
  const Device device = options.device;
  const ScopedValue<bool> composed(kernels::composes_everything, device.is_cpu());
  const auto downloads = [&] { return device.is_cpu() ? 0 : kernels::DeviceBackend::of(device)->activity().downloads; };
  const int64_t before = downloads();
  const std::vector<Value> actual = evaluate(trial, inputs, device);
  if (downloads() != before && !trial.row.sized_by_data && !trial.row.by_host) return "it goes by way of the host";
  synchronize(device);
  if (options.compiles_only) return {};
  if (actual.size() != expected.size()) return text("it gives ", actual.size(), " values, not ", expected.size());
  const std::vector<Value> again = evaluate(trial, inputs, device);
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto& [label, tensor] = actual[i];
    if (tensor.device() != device) return text(label, " is on ", tensor.device());
    const Comparison near = compare(on_host(tensor), expected[i].tensor, tolerance_for(trial, expected[i].tensor));
    if (!near.matches()) return text(label, ": ", near.message);
    const Comparison same = compare(on_host(again[i].tensor), on_host(tensor), {.exact = true});
    if (!same.matches()) return text(label, " does not repeat: ", same.message);
  }
  return {};
}

void run(const Trial& trial, const SelftestOptions& options, SelftestResult& result) {
  Tensors inputs;
  std::vector<Value> expected;
  try {
    // A size that several axes share can make a call far too large.
    const Budget budget({.elements = {2'200'000}, .work = {1 << 26}});
    inputs = trial.inputs();
    expected = evaluate(trial, inputs, Device());
  } catch (const Error&) {
    return;
  }
  ++result.trials;
  std::string fault;
  try {
    fault = fault_of(trial, inputs, expected, options);
  } catch (const Error& error) {
    fault = error.what();
  }
  if (fault.find("has no float64") != std::string::npos) {
    ++result.skipped;
  } else if (!fault.empty()) {
    result.failures.push_back(text(trial, ": ", fault));
  }
}

}  // namespace

SelftestResult selftest(const OpRow& row, const SelftestOptions& options) {
  const DefaultDevice host{Device()};
  const GradMode recording(true);
  const kernels::DeviceBackend* const backend = kernels::DeviceBackend::of(options.device);
  const int64_t earlier_kernels = backend != nullptr ? backend->activity().new_kernels : 0;
  // How far a NaN spreads through the zeros of padding and strides is up to a vendor's library.
  const bool skips_specials = backend != nullptr && std::string_view(row.name).starts_with("conv") &&
                              backend->supports({kernels::Convolution{}, {}, {}});
  SelftestResult result;
  for (const DType dtype : options.dtypes) {
    for_each_trial(row, dtype, options.max_size, [&](const Trial& trial) {
      if (!skips_specials || trial.values != Trial::Values::special) run(trial, options, result);
    });
  }
  if (backend != nullptr) result.kernels = backend->activity().new_kernels - earlier_kernels;
  return result;
}

}  // namespace subgrad::detail
