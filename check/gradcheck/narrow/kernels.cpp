#include <subgrad/autograd/grad.hpp>
#include <subgrad/check/gradcheck/narrow/grid.hpp>
#include <subgrad/check/gradcheck/narrow/kernels.hpp>
#include <subgrad/core/from_values.hpp>
#include <subgrad/ops/shape/copies.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

namespace subgrad::detail::checker {
namespace {

constexpr DType coarsest_first[] = {DType::bfloat16, DType::float16, DType::float32};

DType coarser(DType a, DType b) { return epsilon_of(a) >= epsilon_of(b) ? a : b; }

DType coarsest_of(const Tensors& tensors) {
  DType dtype = DType::float64;
  for (const Tensor& x : tensors) {
    if (is_tracked(x)) dtype = coarser(dtype, x.dtype());
  }
  return dtype;
}

/// The binary digits from the first 1 to the last.
int digits_of(double value) {
  if (!std::isnormal(value)) return 0;
  return 53 - std::countr_zero(std::bit_cast<uint64_t>(value) | uint64_t{1} << 52);
}

/// The dtype whose digits are just about used up by `digits`. Far fewer are those of a step function or a mask.
DType filled_by(int digits) {
  for (const DType dtype : coarsest_first) {
    const int all = traits_of(dtype).digits;
    if (digits <= all && digits >= all - (dtype == DType::float32 ? 3 : 1)) return dtype;
  }
  return DType::float64;
}

/// Calls a custom op on float64 numbers that use all their digits, to see how many come back.
class Interrogation {
 public:
  explicit Interrogation(const RecordedCall& call) : call_(call) {}

  DType dtype() {
    // Most ops show at once that they are exact, and are then never called far from their inputs.
    const Tensors close = arguments(1e-5);
    const Tensors results = call_.run(close);
    const DType returned = coarsest_of(results);
    const Reals first = values_of(results);
    if (is_half(returned)) return returned;
    if (returned == DType::float64 && most_digits(first) > 24 && !are_same(values_at(close, DType::float32, 0), first))
      return returned;

    int value_digits = 0;
    int gradient_digits = 0;
    bool is_whole = true;
    for (int round = 0; round < 6; ++round) {
      const Tensors inputs = arguments(0.1);
      const Tensors outputs = call_.run(inputs);
      const Reals values = values_of(outputs);
      for (size_t j = 0; j < std::min(values.size(), first.size()); ++j) {
        if (values[j] == first[j] || !std::isfinite(values[j])) continue;
        value_digits = std::max(value_digits, digits_of(values[j]));
        is_whole = is_whole && values[j] == std::round(values[j]);
      }
      gradient_digits = std::max(gradient_digits, most_digits(gradient_of(outputs, inputs)));
    }
    const DType of_values = filled_by(value_digits);
    const DType of_gradients = value_digits <= 24 ? filled_by(gradient_digits) : DType::float64;
    // A quantizer has values of few digits too, but passes the upstream gradient straight through.
    if (is_half(of_values) && of_gradients != DType::float64) return of_values;
    const DType dtype = coarser(coarser(returned, of_gradients), is_half(of_values) ? DType::float64 : of_values);
    // A kernel may round its inputs, and then accumulate in more digits.
    for (const DType rounding : coarsest_first) {
      if (rounding == dtype || is_whole) break;
      if (rounds_inputs_to(rounding)) return rounding;
    }
    return dtype;
  }

 private:
  /// The inputs in float64, the tracked ones moved at random by up to `share` of themselves.
  Tensors arguments(double share) {
    const bool widens_all = coarsest_of(call_.inputs) != DType::float64;
    Tensors inputs = call_.inputs;
    for (Tensor& x : inputs) {
      if (is_tracked(x)) {
        Reals values = x.to_vector<double>();
        for (double& value : values) {
          const double move = rng_.between(-share, share);
          value = value == 0 ? move : value * (1 + move);
        }
        x = variable(tensor(values, x.shape()));
      } else if (x.defined()) {
        x = copy_of(x, widens_all && is_float(x) ? DType::float64 : x.dtype());
      }
    }
    return inputs;
  }

  /// The values at `inputs` rounded to `dtype`, and then moved by that many of its gaps.
  Reals values_at(Tensors inputs, DType dtype, double gaps) const {
    for (Tensor& x : inputs) {
      if (!is_tracked(x)) continue;
      Reals moved = x.to_vector<double>();
      for (double& value : moved) {
        value = rounded_to(dtype, value);
        if (std::isnormal(value))
          value += std::copysign(std::ldexp(gaps * epsilon_of(dtype), std::ilogb(value)), value);
      }
      x = variable(tensor(moved, x.shape()));
    }
    return values_of(call_.run(inputs));
  }

  /// Whether the values stay the same from a number of `dtype` to just short of half way to the next, and then jump.
  bool rounds_inputs_to(DType dtype) {
    int jumps = 0;
    for (int round = 0; round < 6; ++round) {
      const Tensors inputs = arguments(0.1);
      const Reals before = values_at(inputs, dtype, 0.49);
      if (!are_same(values_at(inputs, dtype, 0), before)) return false;
      jumps += are_same(values_at(inputs, dtype, 0.51), before) ? 0 : 1;
    }
    return jumps > 1;
  }

  static bool are_same(const Reals& first, const Reals& second) {
    return std::ranges::equal(first, second,
                              [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
  }

  Reals gradient_of(const Tensors& outputs, Tensors inputs) {
    std::vector<Seed> seeds;
    for (const Tensor& y : outputs) {
      if (is_tracked(y)) seeds.push_back({y, random_like(y, rng_)});
    }
    std::erase_if(inputs, [](const Tensor& x) { return !is_tracked(x); });
    return values_of(sweep_to(seeds, inputs, {}));
  }

  static Reals values_of(const Tensors& tensors) {
    Reals values;
    for (const Tensor& x : tensors) {
      if (is_float(x)) append(values, x);
    }
    return values;
  }

  static int most_digits(const Reals& values) {
    int most = 0;
    for (const double value : values) most = std::max(most, digits_of(value));
    return most;
  }

  const RecordedCall& call_;
  Rng rng_{0};
};

}  // namespace

std::optional<DType> narrow_dtype_of(const RecordedCall& call) {
  if (!call.rerun) return std::nullopt;
  DType dtype = DType::float64;
  try {
    dtype = Interrogation(call).dtype();
  } catch (const DTypeError&) {
    dtype = coarser(coarsest_of(call.inputs), coarsest_of(call.outputs));
  } catch (const std::exception&) {
    // It refuses values that the function never gave it, so only the dtypes that it returned can tell.
    if (coarsest_of(call.inputs) == DType::float64) dtype = coarsest_of(call.outputs);
  }
  if (dtype == DType::float64) return std::nullopt;
  return coarser(dtype, coarser(coarsest_of(call.inputs), coarsest_of(call.outputs)));
}

std::optional<Narrow> find_narrow(const Recording& recording) {
  bool has_kernel = false;
  DType dtype = DType::float64;
  for (const RecordedCall* call : recording.calls(Rerun::tracked)) {
    const std::optional<DType> own = narrow_dtype_of(*call);
    has_kernel = has_kernel || own;
    dtype = coarser(dtype, own.value_or(coarsest_of(call->outputs)));
  }
  if (!has_kernel) return std::nullopt;
  const auto is_cast = [](const RecordedCall* call) { return !call->rerun && std::string_view(call->name) == "cast"; };
  return Narrow{dtype, std::ranges::count_if(recording.calls(Rerun::all), std::not_fn(is_cast)) == 1};
}

}  // namespace subgrad::detail::checker
