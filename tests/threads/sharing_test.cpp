// What threads may share. The `thread-sanitizer` preset runs these, and finds the races that leave the values right.

#include <subgrad/core/base/memory.hpp>

#include <atomic>
#include <future>
#include <set>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

constexpr int workers = 4;

/// Runs `work(0)` to `work(workers - 1)` at once. Catch's checks are for the main thread only.
void on_threads(const std::function<void(int)>& work) {
  std::vector<std::future<void>> running;
  running.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) running.push_back(std::async(std::launch::async, work, worker));
  for (std::future<void>& one : running) one.get();
}

TEST_CASE("threads differentiate over shared parameters, with hooks, checkpoints and a custom op") {
  // With 20,000 rows, each thread's kernels start threads of their own.
  const int64_t rows = GENERATE(3, 20'000);
  const int steps = rows == 3 ? 50 : 2;
  Draw draw(1);
  const Tensor x = draw.tensor({rows, 4}, DType::float32, Fill::ties);
  const Tensor w = variable(draw.tensor({4, 4}, DType::float32, Fill::ties));
  const CustomOp twice(
      "twice", [](const Tensors& v) { return v[0] * 2; }, [](const CustomBackward& b) { return b.grad() * 2; });
  const auto loss = [&] {
    const NameScope scope("model");
    const Tensor h = checkpoint([&](const Tensor& v) { return relu(matmul(v, w)); }, x);
    return sum(reduce_max(twice(h), 1, {.ties = Ties::first}));
  };
  // Whole numbers, so that the order of the sums does not matter.
  const Tensor once = grad(loss(), {w})[0];
  std::atomic<int> calls = 0;
  on_grad_collected(w, [&](const Tensor& /*g*/) { ++calls; });
  Tensors asked(workers);
  on_threads([&](int worker) {
    for (int step = 0; step < steps; ++step) {
      const HookHandle handle = on_grad(w, [](const Tensor& g) { return g + 0; });
      loss().backward();
      handle.remove();
      // A gradient that was handed out is never written to again.
      sum(w.grad());
      asked[worker] = grad(loss(), {w}, {.create_graph = step % 2 == 0})[0];
    }
  });
  CHECK(calls == workers * steps);
  CHECK(same(w.grad(), once * (workers * steps)));
  for (const Tensor& gradient : asked) CHECK(same(detach(gradient), once));
}

TEST_CASE("threads sweep one retained graph") {
  const Tensor x = variable(tensor({1.F, 2.F}));
  const Tensor cube = checkpoint([](const Tensor& v) { return v * v * v; }, x);
  keep_grad(cube);
  const Tensor loss = sum(cube);
  on_threads([&](int /*worker*/) { loss.backward({.retain_graph = true}); });
  CHECK(same(x.grad(), tensor({3.F, 12.F}) * workers));
  CHECK(same(cube.grad(), full({2}, workers)));
}

TEST_CASE("of the threads that would free one graph, one does and the others get an error") {
  for (int round = 0; round < 50; ++round) {
    const Tensor x = variable(tensor(3.F));
    const Tensor y = x * x;
    std::atomic<int> refused = 0;
    on_threads([&](int /*worker*/) { refused += throws<AutogradError>([&] { y.backward(); }, {"swept"}) ? 1 : 0; });
    CHECK(refused == workers - 1);
    CHECK(x.grad().item<float>() == 6);
  }
}

TEST_CASE("a graph outlives its thread, and is swept and freed on another") {
  const Tensor w = variable(ones({5}));
  std::vector<Tensors> losses(workers);
  on_threads([&](int worker) {
    const NameScope scope("maker");
    for (int i = 0; i < 100; ++i) losses[worker].push_back(sum(w * w * w));
  });
  on_threads([&](int worker) {
    const Tensors taken = std::move(losses[(worker + 1) % workers]);
    for (size_t i = 0; i < taken.size(); i += 2) taken[i].backward();
  });
  CHECK(same(w.grad(), full({5}, 3 * 50 * workers)));
}

TEST_CASE("blocks that any thread frees are reused without mixing tensors up") {
  // Sizes for the lists of a thread, for malloc, and for the cache of large blocks.
  const int64_t size = GENERATE(4, 1000, 20'000);
  std::mutex mutex;
  Tensor handed = zeros({size});
  std::atomic<int> mixed = 0;
  on_threads([&](int worker) {
    for (int step = 0; step < 100; ++step) {
      Tensor mine = full({size}, worker * 100 + step);
      const Tensor view = flip(mine);
      {
        const std::lock_guard lock(mutex);
        std::swap(mine, handed);
      }
      for (const Tensor& x : {mine, view}) mixed += reduce_min(x).item<float>() != reduce_max(x).item<float>() ? 1 : 0;
      if (step % 32 == worker) release_cached_memory();
    }
  });
  CHECK(mixed == 0);
}

TEST_CASE("threads that draw at once get the stream's numbers, each once") {
  constexpr int draws = 100;
  const auto draw = [] { return rand({2}, DType::float64).to_vector<double>(); };
  manual_seed(3);
  std::multiset<std::vector<double>> in_turn;
  for (int i = 0; i < workers * draws; ++i) in_turn.insert(draw());
  const RandomState end = random_state();

  manual_seed(3);
  std::vector<std::multiset<std::vector<double>>> drawn(workers);
  on_threads([&](int worker) {
    for (int i = 0; i < draws; ++i) drawn[worker].insert(draw());
  });
  for (int worker = 1; worker < workers; ++worker) drawn[0].merge(drawn[worker]);
  CHECK(drawn[0] == in_turn);
  CHECK(random_state() == end);
}

TEST_CASE("loaders that prefetch from one data set train as one that does not") {
  const Tensor data = Draw(2).tensor({60, 3}, DType::float32, Fill::noise);
  const auto train = [&](int64_t prefetch) {
    const auto get = [&](int64_t index) -> Tensors { return {data[index] + randn({3})}; };
    DataLoader loader(data.size(0), get, {.batch_size = 7, .shuffle = true, .prefetch = prefetch});
    const Tensor w = variable(zeros({3}));
    // It crosses an epoch, seeks, and ends while the worker is ahead.
    for (int step = 0; step < 20; ++step) {
      if (step == 14) loader.seek({5, 7});
      mean(square(loader.next()[0] - w)).backward();
      const NoGrad no_grad;
      assign(w, w - w.grad() * 0.1);
      w.clear_grad();
    }
    return detach(w);
  };
  Tensors trained(workers);
  on_threads([&](int worker) { trained[worker] = train(worker); });
  for (const Tensor& w : trained) CHECK(same(w, train(0)));
}

}  // namespace
}  // namespace subgrad::test
