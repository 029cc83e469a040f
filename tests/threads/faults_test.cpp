// An exception from a user's code, or from a worker, reaches the caller as it was thrown, and leaves nothing behind.

#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/autograd/engine/sweep_observer.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/threads.hpp>

#include <atomic>
#include <functional>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Not a `std::exception`, so no handler inside the library can know it.
struct Planted {};

using Fuse = std::function<void()>;

/// A way to compute x * x in which `fuse` is called at some point.
struct Site {
  const char* name;
  Tensor (*square)(const Tensor& x, const Fuse& fuse);
};

Tensor custom_square(const Tensor& x, const Fuse& in_forward, const Fuse& in_backward) {
  const CustomOp op(
      "custom",
      [=](const Tensors& v) {
        in_forward();
        return v[0] * v[0];
      },
      [=](const CustomBackward& b) {
        in_backward();
        return b.grad() * b.input() * 2;
      });
  return op(x);
}

Tensor hooked_square(const Tensor& x, const Fuse& fuse) {
  Tensor y = x * x;
  on_grad(y, [=](const Tensor& /*g*/) { fuse(); });
  return y;
}

Tensor checkpointed_square(const Tensor& x, const Fuse& fuse, bool second_call) {
  const auto f = [=](const Tensor& v) {
    const NameScope scope("inner");
    Tensor y = v * dropout(v, 0);
    if (is_recomputing() == second_call) fuse();
    return y;
  };
  return checkpoint(f, x);
}

void nothing() {}

const Site sites[] = {
    {"a hook", hooked_square},
    {"a call after the sweep",
     [](const Tensor& x, const Fuse& fuse) { return hooked_square(x, [=] { after_sweep(fuse); }); }},
    {"a sweep within a hook",
     [](const Tensor& x, const Fuse& fuse) {
       return hooked_square(x, [=] {
         const GradMode recorded(true);
         hooked_square(variable(tensor(1.F)), fuse).backward();
       });
     }},
    {"a custom forward", [](const Tensor& x, const Fuse& fuse) { return custom_square(x, fuse, nothing); }},
    {"a custom backward", [](const Tensor& x, const Fuse& fuse) { return custom_square(x, nothing, fuse); }},
    {"a checkpoint's first call",
     [](const Tensor& x, const Fuse& fuse) { return checkpointed_square(x, fuse, false); }},
    {"a checkpoint's second call",
     [](const Tensor& x, const Fuse& fuse) { return checkpointed_square(x, fuse, true); }},
    {"a checkpoint within a checkpoint",
     [](const Tensor& x, const Fuse& fuse) {
       return checkpoint([=](const Tensor& v) { return checkpointed_square(v * 1, fuse, true); }, x);
     }},
    {"a kernel's worker, in a custom backward",
     [](const Tensor& x, const Fuse& fuse) {
       return custom_square(x, nothing, [=] {
         detail::parallel_for(3, detail::parallel_grain, [&](int64_t /*begin*/, int64_t end) {
           if (end == 3) fuse();
         });
       });
     }},
    {"a loader's worker",
     [](const Tensor& x, const Fuse& fuse) {
       const auto get = [&](int64_t /*index*/) -> Tensors {
         fuse();
         return {tensor(1.F)};
       };
       return x * x * DataLoader(4, get, {.prefetch = 2}).next()[0];
     }},
};

struct NameList final : detail::Observer {
  void on_call(const detail::OpCall& call) override { names.emplace_back(call.name); }

  std::vector<std::string> names;
};

void check_nothing_is_left() {
  CHECK(grad_enabled());
  CHECK_FALSE(is_recomputing());
  CHECK(detail::current_scope == nullptr);
  CHECK(detail::Observer::innermost == nullptr);
  CHECK(detail::SweepObserver::innermost == nullptr);
  CHECK(throws<AutogradError>([] { after_sweep(nothing); }, {"no sweep"}));
  // An op that was left open would put its own name on errors, and hide later ops from observers.
  CHECK_THROWS_WITH(sum(ones({2}), 1), "sum: axis 1 is out of range for shape [2]; use -1 to 0");
  {
    NameList observer;
    neg(ones({2}));
    CHECK(observer.names == std::vector<std::string>{"ones", "neg"});
  }
  manual_seed(5);
  rand({1});
  CHECK(random_state() == RandomState{.seed = 5, .position = 1});
  // The anomaly mode would refuse this.
  const Tensor x = variable(tensor(-1.F));
  sqrt(x).backward();
  CHECK(std::isnan(x.grad().item<float>()));
}

TEST_CASE("an exception reaches the caller, and the same variable can be differentiated afterwards") {
  const Site& site = sites[GENERATE(range(size_t{0}, std::size(sites)))];
  const bool create_graph = GENERATE(false, true);
  CAPTURE(site.name, create_graph);
  at_each_thread_count([&] {
    const Tensor x = variable(tensor({1.F, -3.F}));
    const auto fail = [&] {
      const AnomalyMode anomaly;
      const NameScope scope("outer");
      const Tensor loss = sum(site.square(x, [] { throw Planted(); }));
      create_graph ? static_cast<void>(grad(loss, {x}, {.create_graph = true})) : loss.backward();
    };
    CHECK_THROWS_AS(fail(), Planted);
    check_nothing_is_left();
    x.clear_grad();
    sum(site.square(x, nothing)).backward();
    CHECK(same(x.grad(), tensor({2.F, -6.F})));
  });
}

TEST_CASE("after a sweep that threw, a retained graph gives the right gradient, and any other that or an error") {
  const Site& site = sites[GENERATE(range(size_t{0}, std::size(sites)))];
  const bool retain_graph = GENERATE(false, true);
  CAPTURE(site.name, retain_graph);
  std::atomic<bool> armed = false;
  const Tensor x = variable(tensor({1.F, -3.F}));
  const Tensor loss = sum(site.square(x, [&] {
    if (armed) throw Planted();
  }));
  armed = true;
  try {
    loss.backward({.retain_graph = retain_graph});
  } catch (const Planted&) {
    armed = false;
  }
  x.clear_grad();
  if (retain_graph) {
    loss.backward();
    CHECK(same(x.grad(), tensor({2.F, -6.F})));
  } else {
    CHECK(throws<AutogradError>([&] { loss.backward(); }, {"swept before"}));
    CHECK_FALSE(x.has_grad());
  }
}

TEST_CASE("an exception leaves the modes that were open around it as they were") {
  const NameScope scope("outer");
  NameList observer;
  const Tensor x = variable(tensor(2.F));
  const Tensor y = checkpointed_square(
      x, [] { throw Planted(); }, true);
  const NoGrad no_grad;
  CHECK_THROWS_AS(grad(y, {x}, {.create_graph = true}), Planted);
  CHECK_FALSE(grad_enabled());
  CHECK(detail::current_scope->text == "outer");
  neg(x);
  CHECK(observer.names.back() == "neg");
}

TEST_CASE("when any or all of a kernel's workers throw, one exception arrives and the threads work on") {
  constexpr int64_t count = 6;
  const int64_t faulty = GENERATE(0, 3, 5, -1);
  at_each_thread_count([&] {
    const auto body = [&](int64_t begin, int64_t end) {
      if (faulty < 0 || (begin <= faulty && faulty < end)) detail::fail<ValueError>("a worker's fault");
    };
    CHECK(throws<ValueError>([&] { detail::parallel_for(count, detail::parallel_grain, body); }, {"a worker's fault"}));
    std::vector<int> visits(count);
    detail::parallel_for(count, detail::parallel_grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    CHECK(visits == std::vector<int>(count, 1));
    CHECK(sum(ones({300'000})).item<float>() == 300'000);
    check_nothing_is_left();
  });
}

}  // namespace
}  // namespace subgrad::test
