#include <subgrad/autograd/grad_mode.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/ops.hpp>
#include <subgrad/train/optim/weight_average.hpp>
#include <subgrad/train/settings.hpp>

#include <unordered_map>

namespace subgrad {

using namespace detail;

WeightAverage::WeightAverage(const NamedTensors& tensors, const WeightAverageOptions& options)
    : sources_(tensors), updates_(filled({}, 0, DType::int64, Device())), decay_(options.decay) {
  if (decay_) SettingsOf("WeightAverage").decay_rate("decay", *decay_);
  std::unordered_map<const TensorBody*, Tensor> by_source;
  for (const auto& [name, x] : tensors) {
    Tensor& average = by_source[&body_of(x)];
    if (!average.defined()) {
      average = copy_of(x, is_floating(x.dtype()) ? compute_dtype(x.dtype()) : x.dtype());
      distinct_.push_back(name);
    }
    averages_.add(name, average);
  }
}

void WeightAverage::update() {
  if (is_capturing()) {
    const auto run = [this](const HostStep::Tensors& /*state*/) { update(); };
    return run_host_step({"WeightAverage", run, &lifetime_}, state().tensors());
  }
  const NoGrad no_grad;
  const int64_t before = updates();
  const double share = decay_ ? 1 - *decay_ : 1 / static_cast<double>(before + 1);
  for (const std::string& name : distinct_) {
    const Tensor& x = sources_[name];
    const Tensor& average = averages_[name];
    // What has not moved stays as it is, even at an infinity.
    assign(average, before == 0 || !is_floating(x.dtype()) ? x : where(x == average, average, lerp(average, x, share)));
  }
  assign(updates_, before + 1);
}

NamedTensors WeightAverage::state() const {
  NamedTensors state{{"updates", updates_}};
  for (const std::string& name : distinct_) state.add("weights." + name, averages_[name]);
  return state;
}

}  // namespace subgrad
