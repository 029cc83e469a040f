#include <thread>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Two million ops, of which every other one saves its tracked input.
Tensor long_chain(const Tensor& x, const Tensor& factor) {
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) y = -(y * factor);
  return y;
}

TEST_CASE("a chain of two million ops needs no deep stack") {
  const Tensor x = variable(tensor(3.0));
  const Tensor factor = variable(tensor(-1.0));
  Tensor y = long_chain(x, factor);
  REQUIRE(y.item<double>() == 3);
  SECTION("to be swept") {
    y.backward();
    CHECK(x.grad().item<double>() == 1);
    CHECK(factor.grad().item<double>() == -3e6);
  }
  SECTION("to be dropped unswept") {
    y = Tensor();
    CHECK_FALSE(x.has_grad());
  }
}

TEST_CASE("a loop over x[t] fills one gradient of the size of x, not one a step") {
  // A gradient for each step would be over a terabyte of writes.
  constexpr int64_t steps = 20'000;
  const Tensor x = variable(broadcast_to(ones({}), {100 * steps, 4}));
  Tensor total = sum(x);
  for (int64_t t = 0; t < steps; ++t) total = total + sum(x[100 * t] * 2 + x[0]);
  total.backward();
  const Tensor rows = reshape(x.grad(), {steps, 100, 4});
  CHECK(same(rows(0, 0), full({4}, 3 + steps)));
  CHECK(same(rows(Slice{1}, 0), full({steps - 1, 4}, 3)));
  CHECK(all(rows(Slice{}, Slice{1}) == 1).item<bool>());
}

TEST_CASE("a slice adds its gradient to no tensor that anyone else can see") {
  const Tensor x = variable(ones({3}));
  const Tensor upstream = tensor({1.F, 2.F, 3.F});
  // The sum's gradient reaches x first, and is `upstream` itself.
  const Tensor first = x(Slice{0, 1});
  const Tensor y = first + x;
  for (const bool create_graph : {true, false}) {
    CHECK(same(detach(grad(y, {x}, {upstream, create_graph})[0]), tensor({7.F, 2.F, 3.F})));
    CHECK(same(upstream, tensor({1.F, 2.F, 3.F})));
  }
}

/// 0 where the C library does not say, as under a sanitizer's allocator.
int64_t bytes_allocated() {
#ifdef __GLIBC__
  const struct mallinfo2 info = mallinfo2();
  return static_cast<int64_t>(info.uordblks + info.hblkhd);
#else
  return 0;
#endif
}

TEST_CASE("memory is flat over 300,000 steps") {
  Tensor w = variable(tensor({1.F, -2.F, 3.F}));
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      // exp and reduce_max save their own results, which must not keep their nodes alive.
      const Tensor loss = reduce_max(exp(w * w));
      if (step % 3 == 1) continue;
      if (step % 3 == 2) grad(loss, {w}, {.create_graph = true});
      loss.backward();
      const NoGrad guard;
      w -= 1e-6 * w.grad();
      w.clear_grad();
    }
  };
  train(1000);
  const int64_t before = bytes_allocated();
  train(300'000);
  if (before > 0) CHECK(bytes_allocated() - before < 65536);
  CHECK(reduce_max(w * w).item<float>() < 2);
}

TEST_CASE("four threads run backward into one parameter") {
  constexpr int steps = 3000;
  const Tensor w = variable(ones({33}));
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (const int factor : {1, 2, 3, 4}) {
    threads.emplace_back([&w, factor] {
      for (int step = 0; step < steps; ++step) sum(w * w * factor).backward();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(same(w.grad(), full({33}, 2 * (1 + 2 + 3 + 4) * steps)));
}

}  // namespace
}  // namespace subgrad::test
