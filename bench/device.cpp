// What a run on a device needs: inputs that are made there, samples of results, and the rates of its memory.

#include <subgrad/subgrad.hpp>

#include <algorithm>
#include <cstdio>

#include "device.hpp"

namespace sg = subgrad;

namespace bench {
namespace {

/// The bytes of a tensor that each handles in a second.
struct Rates {
  double read = 0;
  double copy = 0;
  double fill = 0;
} rates;

/// A kernel whose items each take 16 bytes of `x`, or write as many of `y`.
class PlainKernel final : public LocalSide {
 public:
  PlainKernel(const std::string& body, sg::Tensor x, sg::Tensor y)
      : kernel_(body, pack_type), x_(std::move(x)), y_(std::move(y)) {}

  std::vector<Array> results() override { return {}; }

  double best_rate() {
    seconds(Pass::forward, 1);  // compiles it
    const int64_t count = seconds(Pass::forward, 1) < 0.01 ? 20 : 1;
    const double best = std::min(seconds(Pass::forward, count), seconds(Pass::forward, count));
    return static_cast<double>(4 * x_.numel() * count) / best;
  }

 private:
  void run(Pass /*pass*/) override { kernel_.launch(x_.numel() / 4, {{"y", y_}}, {{"x", x_}}); }

  sg::DeviceKernel kernel_;
  sg::Tensor x_;
  sg::Tensor y_;
};

}  // namespace

sg::Device& chosen_device() {
  static sg::Device chosen(is_dry ? "cpu" : device);
  return chosen;
}

void wait_for_device() { sg::synchronize(chosen_device()); }

double LocalSide::device_peak_bytes() {
  sg::reset_peak_memory(chosen_device());
  seconds(Pass::both, 1);
  return static_cast<double>(sg::memory_stats(chosen_device()).peak);
}

sg::Tensor draw_on_device(const Draw& draw) {
  static const sg::DeviceKernel kernel(R"(
    u32 bits = (u32)GLOBAL_ID + (u32)seed * 0x9e3779b9u;
    for (int pass = 0; pass < 2; ++pass) bits = (bits ^ bits >> 16) * 0x45d9f3bu;
    if (GLOBAL_ID < y_count) y[GLOBAL_ID] = (f32)(bits >> 8) / REAL(16777216.0) * (high - low) + low;
  )");
  const sg::DefaultDevice there(chosen_device());
  sg::Tensor y = sg::zeros(draw.shape);
  kernel.launch(y.numel(), {{"y", y}}, {{"seed", int64_t{draw.seed}}, {"low", draw.low}, {"high", draw.high}});
  return y;
}

Array sample_of(const sg::Tensor& x) {
  const sg::NoGrad untracked;
  std::vector<int64_t> places(std::min(x.numel(), samples));
  // The stride is a prime, so no place is taken twice.
  for (size_t i = 0; i < places.size(); ++i) places[i] = static_cast<int64_t>(i) * 2654435761 % x.numel();
  std::vector<float> values = sg::take(x, sg::to(sg::tensor(places), x.device())).to_vector<float>();
  values.push_back(sg::mean(sg::abs(x)).to_vector<float>()[0]);
  return {{static_cast<int64_t>(values.size())}, values};
}

std::string device_limits() {
  constexpr int64_t bytes = int64_t{1} << 29;
  const sg::Tensor x = draw_on_device({{bytes / 4}});
  const sg::Tensor y = sg::zeros_like(x);
  const std::string load = "const Pack p = ((GLOBAL const Pack*)x)[GLOBAL_ID];";
  const std::string store = "((GLOBAL Pack*)y)[GLOBAL_ID] = p;";
  rates = {PlainKernel(load + "if (p.v[0] + p.v[1] + p.v[2] + p.v[3] < 0) y[0] = 1;", x, y).best_rate(),
           PlainKernel(load + store, x, y).best_rate(),
           PlainKernel("const Pack p = {{1, 2, 3, (f32)GLOBAL_ID}};" + store, x, y).best_rate()};
  if (is_started(Runner::pytorch)) rates.copy = std::max(rates.copy, bytes / pytorch_copy_seconds(bytes));
  char line[128];
  std::snprintf(line, sizeof(line), "reads %.0f GB/s, fills %.0f GB/s, and in a copy reads and writes %.0f GB/s",
                rates.read / 1e9, rates.fill / 1e9, 2 * rates.copy / 1e9);
  return line;
}

std::optional<double> device_limit(const Workload& workload, Pass pass) {
  if (!on_device() || !workload.is_bound_by_memory()) return std::nullopt;
  const auto bytes = static_cast<double>(product_of(workload.shapes[0]) * workload.item_bytes());
  const double forward =
      workload.op <= Op::mean ? bytes / rates.read + workload.result_bytes() / rates.fill : bytes / rates.copy;
  if (pass == Pass::forward) return forward;
  return forward + bytes / (workload.op == Op::sum || workload.op == Op::mean ? rates.fill : rates.copy);
}

}  // namespace bench
