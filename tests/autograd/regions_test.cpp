// How the sweep adds up gradients: those of small reads of a large tensor, and those of the half types.

#include <subgrad/core/base/budget.hpp>

#include <optional>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr int64_t steps = 50;

struct Read {
  const char* name;
  /// Eight elements of a tensor of shape [2, steps, 8]: those at [0, t].
  Tensor (*at)(const Tensor& x, int64_t t);
};

const Read reads[] = {
    {"two indices", [](const Tensor& x, int64_t t) { return x(0, t); }},
    {"a slice first", [](const Tensor& x, int64_t t) { return x(Slice{}, new_axis, t)[0]; }},
    {"transposed", [](const Tensor& x, int64_t t) { return transpose(x, 0, 2)(ellipsis, t, 0); }},
    {"permuted and flipped",
     [](const Tensor& x, int64_t t) {
       return flip(permute(x, {1, 2, 0}), 0)(steps - 1 - t, Slice{}, 0);
     }},
    {"flat",
     [](const Tensor& x, int64_t t) {
       return reshape(contiguous(x), {-1})(Slice{8 * t, 8 * t + 8});
     }},
    {"split",
     [](const Tensor& x, int64_t t) {
       return split(x[0], {t, 1, steps - t - 1})[1];
     }},
    {"take", [](const Tensor& x, int64_t t) { return take(x[0], tensor({t}), 0); }},
    {"flat take", [](const Tensor& x, int64_t t) { return take(x, arange(8 * t, 8 * t + 8)); }},
    {"take_along_axis", [](const Tensor& x, int64_t t) { return take_along_axis(x, tensor({{{t}}}), 1)[0]; }},
};

enum class Watcher : uint8_t { none, anomaly_mode, recorder };

TEST_CASE("many small reads of one tensor have its gradient, to the second order and under observers") {
  const Read& read = reads[GENERATE(range(size_t{0}, std::size(reads)))];
  const Watcher watcher = GENERATE(Watcher::none, Watcher::anomaly_mode, Watcher::recorder);
  CAPTURE(read.name, watcher);
  const Tensor values = reshape(cast(arange(2 * steps * 8), DType::float32), {2, steps, 8});
  const Tensor is_read = tensor({{{1.F}}, {{0.F}}});
  const Tensor x = variable(values);

  std::optional<AnomalyMode> anomalies;
  std::optional<CaseRecorder> recorder;
  if (watcher == Watcher::anomaly_mode) anomalies.emplace();
  if (watcher == Watcher::recorder) recorder.emplace();
  Tensor total = zeros({});
  for (int64_t t = 0; t < steps; ++t) total = total + sum(square(read.at(x, t)));
  const Tensor slope = grad(total, {x}, {.create_graph = true})[0];
  CHECK(same(detach(slope), values * is_read * 2));
  CHECK(same(grad(sum(slope), {x}, {.retain_graph = true})[0], ones_like(values) * is_read * 2));
  CHECK(same(grad(total, {x})[0], values * is_read * 2));
}

TEST_CASE("the work of a sweep over small reads does not grow with the tensor") {
  const bool create_graph = GENERATE(false, true);
  const bool observed = GENERATE(false, true);
  constexpr int64_t size = 1 << 20;
  const Tensor x = variable(ones({2, size}));
  std::optional<AnomalyMode> anomalies;
  std::optional<CaseRecorder> recorder;
  if (observed) {
    anomalies.emplace();
    recorder.emplace();
  }
  // A pass over a row for each read would be 600 such sizes.
  const detail::Budget budget({.work = {200 * size, "units", "the test"}});
  Tensor total = zeros({});
  Tensor rest = x[1];
  for (int64_t t = 0; t < 200; ++t) {
    total = total + x(0, t) + take(transpose(x), tensor({t}), 0)(0, 0) + rest[0];
    rest = rest(Slice{1});
  }
  const Tensor gradient = grad(total, {x}, {.create_graph = create_graph})[0];
  CHECK(same(detach(gradient(Slice{}, Slice{199, 201})), tensor({{2.F, 0.F}, {1.F, 0.F}})));
}

/// A view or a lookup of `x`, chosen by the draw.
Tensor any_read(const Tensor& x, Draw& draw) {
  if (x.rank() == 0) return unsqueeze(x, 0);
  const int64_t axis = draw.between(0, x.rank() - 1);
  const int64_t size = x.size(axis);
  const int64_t cut = draw.between(1, size);
  switch (draw.between(0, 7)) {
    case 0:
      return slice(x, axis, cut - 1, std::nullopt, draw.one_of(std::array{1, 2, -1, -2}));
    case 1:
      return transpose(x, axis, 0);
    case 2:
      return flip(x, axis);
    case 3:
      return reshape(x, {-1, size});
    case 4:
      return split(x, {size - cut, cut}, axis)[1];
    case 5:
      return take(x, draw.integers({2}, -size, size - 1), axis);
    case 6:
      return broadcast_to(x, stack({x, x}).shape());
    default:
      return x[0];
  }
}

TEST_CASE("gradients come back through any tree of views and lookups") {
  const Shape shape{3, 4, 6};
  const Tensor places = reshape(arange(numel(shape)), shape);
  for (uint64_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Draw draw(seed);
    const Tensor x = variable(draw.strided(shape, draw.one_of(float_dtypes), Fill::ties));
    // The same reads of `places` tell where each element came from.
    std::vector<std::pair<Tensor, Tensor>> nodes{{x, places}};
    Reals expected(numel(shape));
    Tensor total = sum(x * 0, all_axes, {.dtype = DType::float64});
    for (int step = 0; step < 8; ++step) {
      const auto [view, from] = draw.one_of(nodes);
      Draw again = draw;
      nodes.emplace_back(any_read(view, draw), any_read(from, again));
      if (draw.coin()) continue;
      const Tensor weights = draw.tensor(nodes.back().first.shape(), DType::float64, Fill::ties);
      total = total + sum(nodes.back().first * weights);
      const Reals origins = values_of(nodes.back().second);
      const Reals terms = values_of(weights);
      for (size_t i = 0; i < terms.size(); ++i) expected[static_cast<size_t>(origins[i])] += terms[i];
    }
    const Tensor gradient = grad(total, {x}, {.create_graph = draw.coin()})[0];
    CHECK(same(detach(gradient), about(tensor_of(expected, shape, x.dtype()), 0)));
  }
}

TEST_CASE("a view that is asked for, or has a hook, still gets its whole gradient") {
  const Tensor x = variable(ones({2, 3}));
  const Tensor row = x[1];
  const Tensor y = row[0] * 2 + row[2];
  CHECK(same(grad(y, {row, x}, {.retain_graph = true})[0], tensor({2.F, 0.F, 1.F})));
  on_grad(row, [](const Tensor& g) { return g + 1; });
  CHECK(same(grad(y, {x})[0], tensor({{0.F, 0.F, 0.F}, {3.F, 1.F, 2.F}})));
}

TEST_CASE("a recorded case holds the gradients of small reads, also of a view from before the recording") {
  const Tensor x = variable(tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}}));
  const Tensor earlier = x[0];
  const CaseRecorder recorder;
  (x(1, 2) * earlier[1] + take(x[1], tensor({0}), 0)[0]).backward();
  const ScratchFolder folder;
  recorder.write(folder.path("case.json"));
  CHECK(replay({folder.path("case.json")}).passed());
  std::string json;
  for (std::ifstream file(detail::to_path(folder.path("case.json"))); file.good();)
    json += static_cast<char>((file >> std::ws).get());
  CHECK(mentions(json, {"[0,6,0]", "[0,0,0,1,0,2]"}));
}

TEST_CASE("the gradients of a half type are summed in float32") {
  const DType dtype = GENERATE(DType::float16, DType::bfloat16);
  const bool create_graph = GENERATE(false, true);
  using Use = Tensor (*)(const Tensor&);
  const Use use = GENERATE(
      as<Use>(), [](const Tensor& w) { return w * 1.0; }, [](const Tensor& w) { return w[0]; },
      [](const Tensor& w) { return take(w, tensor({0}), 0); });
  const Tensor w = variable(ones({1}, dtype));
  const Tensor inner = w * 1.0;
  Tensors uses;
  for (int i = 0; i < 4096; ++i) uses.push_back(use(inner));
  for (const Tensor& gradient : grad(sum(stack(uses)), {w, inner}, {.create_graph = create_graph}))
    CHECK(same(detach(gradient), full({1}, 4096, dtype)));
}

TEST_CASE("a sum of float16 gradients may pass its range on the way") {
  const Tensor w = variable(zeros({}, DType::float16));
  (w * -60000 + w * 60000 + w * 60000).backward();
  CHECK(w.grad().item<float>() == 60000);
}

}  // namespace
}  // namespace subgrad::test
