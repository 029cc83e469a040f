#include <thread>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("hooks see the whole gradient once, in the order added, until removed") {
  const Tensor x = variable(tensor(2.F));
  const Tensor y = x * 3;
  std::vector<float> seen;
  const HookHandle doubling = on_grad(y, [](const Tensor& g) { return g * 2; });
  on_grad(y, [&](const Tensor& g) { seen.push_back(g.item<float>()); });
  const Tensor loss = y * y + y;
  loss.backward({.retain_graph = true});
  CHECK(x.grad().item<float>() == 78);
  doubling.remove();
  doubling.remove();
  CHECK(grad(loss, {x})[0].item<float>() == 39);
  CHECK(seen == std::vector{26.F, 13.F});
}

TEST_CASE("a hook belongs to one output, may remove itself, and is freed with the tape") {
  const auto calls = std::make_shared<int>(0);
  HookHandle handle;
  {
    const Tensor x = variable(ones({3}));
    const Tensors pieces = split(x, {1, 1, 1});
    handle = on_grad(pieces[1], [&](const Tensor& g) {
      handle.remove();
      return -g;
    });
    on_grad(pieces[2], [calls](const Tensor& /*g*/) { ++*calls; });
    (pieces[0] + pieces[1]).backward();
    CHECK(same(x.grad(), tensor({1.F, -1.F, 0.F})));
    (pieces[0] + pieces[1]).backward();
    CHECK(same(x.grad(), tensor({2.F, 0.F, 0.F})));
  }
  CHECK(*calls == 0);
  CHECK(calls.use_count() == 1);
  handle.remove();
}

TEST_CASE("each variable reports as soon as it is complete, and then the sweep's end") {
  const Tensor early = variable(tensor(2.F));
  const Tensor late = variable(tensor(3.F));
  set_grad(late, tensor(100.F));
  std::vector<std::string> events;
  on_grad_collected(early, [&](const Tensor& g) { events.push_back("early " + std::to_string(g.item<int>())); });
  on_grad_collected(late, [&](const Tensor& g) {
    events.push_back("late " + std::to_string(g.item<int>()));
    CHECK_FALSE(early.has_grad());
    after_sweep([&] { events.emplace_back("end"); });
  });
  const Tensor loss = early * early * late * late;
  grad(loss, {early, late}, {.retain_graph = true});
  CHECK(events.empty());
  loss.backward();
  CHECK(events == std::vector<std::string>{"late 124", "early 36", "end"});
}

TEST_CASE("keep_grad makes an intermediate result collect") {
  const Tensor x = variable(tensor({1.F, 2.F}));
  const Tensor y = x + 1;
  CHECK(throws<AutogradError>([&] { y.grad(); }, {"keep_grad"}));
  keep_grad(y);
  keep_grad(y);
  CHECK_FALSE(y.has_grad());
  grad(sum(y), {x});
  sum(y * y).backward();
  sum(y).backward();
  CHECK(same(y.grad(), tensor({5.F, 7.F})));
  CHECK(same(x.grad(), tensor({5.F, 7.F})));
  y.clear_grad();
  CHECK_FALSE(y.has_grad());
}

TEST_CASE("an exception in a hook reaches the caller and leaves the library usable") {
  const Tensor x = variable(tensor(2.F));
  bool ended = false;
  const HookHandle handle = on_grad(x, [&](const Tensor& /*g*/) {
    after_sweep([&] { ended = true; });
    throw std::logic_error("mine");
  });
  CHECK_THROWS_AS((x * x).backward(), std::logic_error);
  handle.remove();
  (x * x).backward();
  CHECK(x.grad().item<float>() == 4);
  CHECK_FALSE(ended);
  CHECK(throws<AutogradError>([] { after_sweep([] {}); }, {"no sweep"}));
}

TEST_CASE("hooks refuse what they cannot serve") {
  const Tensor x = variable(ones({2}));
  const auto ignore = [](const Tensor& /*g*/) {};
  CHECK(throws<AutogradError>([&] { on_grad(ones({2}), ignore); }, {"on_grad", "not tracked"}));
  CHECK(throws<AutogradError>([&] { on_grad_collected(-x, ignore); }, {"not a variable"}));
  on_grad(x, [](const Tensor& g) { return sum(g); });
  CHECK(throws<AutogradError>([&] { sum(x).backward(); }, {"float32[]", "float32[2]"}));
}

TEST_CASE("hooks come and go while another thread sweeps") {
  const Tensor x = variable(tensor(1.F));
  std::thread sweeper([&] {
    for (int i = 0; i < 500; ++i) (x * 2).backward();
  });
  for (int i = 0; i < 500; ++i) on_grad(x, [](const Tensor& g) { return g + 0; }).remove();
  sweeper.join();
  CHECK(x.grad().item<float>() == 1000);
}

}  // namespace
}  // namespace subgrad::test
