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
