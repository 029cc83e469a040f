// What a caller sees of a compiled function: its results, its captures and its refusals.

#include <thread>

#include "transforms/compile/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("a compiled function is called as the function is") {
  const Tensor x = tensor({1.F, 2.F});
  const Tensor total = zeros({2});
  CHECK(same(compile([](const Tensor& a, const Tensor& b) { return a * b + 1; })(x, x), tensor({2.F, 5.F})));
  CHECK(same(compile([](const Tensors& v) { return Tensors{v[0] + v[1], -v[1]}; })({x, x})[1], tensor({-1.F, -2.F})));
  CHECK(same(compile([&] { return sum(x); })(), tensor(3.F)));
  CHECK(same(compile([](const auto& a) { return a + a; })(x), tensor({2.F, 4.F})));
  CHECK(same(compile(static_cast<Tensor (*)(const Tensor&)>(neg))(x), tensor({-1.F, -2.F})));
  const Compiled add_up = compile([&](const Tensor& a) { add_in_place(total, a); });
  add_up(x);
  add_up(x);
  CHECK(same(total, tensor({2.F, 4.F})));
  const Compiled optional = compile([](const Tensor& a, const Tensor& b) {
    return Tensors{b.defined() ? a + b : a, b};
  });
  CHECK(!optional(x, Tensor())[1].defined());
  CHECK(same(optional(x, x)[0], tensor({2.F, 4.F})));
}

TEST_CASE("it is captured once for each shape, dtype, layout and mode") {
  int calls = 0;
  const Compiled f = compile([&](const Tensor& x) { return ++calls, matmul(x, x) + 1; }, {.max_plans = 6});
  const Tensor x = tensor({{1.F, 2.F}, {3.F, 4.F}});
  for (int round = 0; round < 2; ++round) {
    CHECK(same(f(x), tensor({{8.F, 11.F}, {16.F, 23.F}})));
    CHECK(same(f(transpose(x)), tensor({{8.F, 16.F}, {11.F, 23.F}})));
    CHECK(f(cast(x, DType::float64)).dtype() == DType::float64);
    CHECK(f(ones({3, 3})).size(0) == 3);
    CHECK(f(variable(x)).requires_grad());
    const Autocast half(DType::bfloat16);
    CHECK(f(x).dtype() == DType::bfloat16);
  }
  CHECK(calls == 6);
  f(ones({4, 4}));
  f(x);
  CHECK(f.captures() == 8);
  CHECK(throws<ValueError>([] { compile([] {}, {.max_plans = 0}); }, {"max_plans"}));
}

TEST_CASE("later calls leave earlier results alone") {
  const Compiled f = compile([](const Tensor& x) { return Tensors{x * 2, tensor({5, 6}), zeros({0}), x[0]}; });
  const Tensor x = tensor({1.F, 2.F});
  const Tensors first = f(x);
  assign(f(x + 1)[1], 0);
  CHECK(same(first[0], tensor({2.F, 4.F})));
  CHECK(same(f(x)[1], tensor({5, 6})));
  CHECK(first[2].numel() == 0);
  assign(x, 7);
  CHECK(same(first[3], tensor(7.F)));  // a view, as it is eagerly
}

TEST_CASE("a host read throws during the capture, names the op and changes nothing") {
  const Tensor x = tensor({0.F, 2.F});
  const Tensor count = zeros({});
  const auto refused = [&](const auto& f, std::string_view name) {
    return throws<CompileError>([&] { compile([&](const Tensor& v) { add_in_place(count, 1), f(v); })(x); },
                                {name, "host"});
  };
  CHECK(refused([](const Tensor& v) { sum(v).item<float>(); }, "item"));
  CHECK(refused([](const Tensor& v) { v.to_vector<float>(); }, "to_vector"));
  CHECK(refused([](const Tensor& v) { v.data<float>(); }, "data"));
  CHECK(refused([](const Tensor& v) { (v + 1).mutable_data<float>(); }, "data"));
  CHECK(refused([](const Tensor& v) { nonzero(v); }, "nonzero"));
  CHECK(refused([](const Tensor& v) { masked_select(v, v > 0); }, "masked_select"));
  CHECK(refused([&](const Tensor& /*v*/) { count.item<float>(); }, "item"));
  CHECK(refused([](const Tensor& /*v*/) { rand({}).item<float>(); }, "item"));
  CHECK(throws<CompileError>([] { compile([] { manual_seed(1); })(); }, {"seed"}));
  CHECK(same(count, tensor(0.F)));
}

TEST_CASE("constants may be read, and written on the host") {
  const Compiled f = compile([](const Tensor& x) {
    const Tensor steps = cumsum(arange(4), 0);
    const Tensor before = x * steps;
    steps.mutable_data<int64_t>()[0] = steps[3].item<int64_t>();
    const Tensor list = tensor({1, 1, 1, 1});
    add_in_place(list[1], x[1] > 0);
    return before + steps * list + nonzero(steps).numel();
  });
  for (int call = 0; call < 2; ++call) CHECK(same(f(ones({4})), tensor({10.F, 7.F, 10.F, 16.F})));
}

TEST_CASE("a replay checks indices and matrices as the ops do") {
  const Compiled f = compile([](const Tensor& x, const Tensor& index) { return take(x, index, 0) * 2; });
  CHECK(same(f(tensor({1.F, 2.F}), tensor({1})), tensor({4.F})));
  CHECK(throws<ValueError>([&] { f(tensor({1.F, 2.F}), tensor({5})); }, {"take", "index 5"}));
  CHECK(same(f(tensor({1.F, 2.F}), tensor({0})), tensor({2.F})));
  const Compiled factor = compile([](const Tensor& a) { return cholesky(a); });
  CHECK(same(factor(eye(2) * 4), eye(2) * 2));
  CHECK(throws<ValueError>([&] { factor(-eye(2)); }, {"cholesky", "positive definite"}));
}

TEST_CASE("it draws the numbers that an eager run draws") {
  const auto f = [](const Tensor& x) {
    rand({7});  // unused, but it moves the stream
    return Tensors{dropout(x, 0.5) + randn({50}), randint(0, 9, {3}), randperm(5), multinomial(x, 2)};
  };
  const Compiled plan = compile(f);
  const Tensor x = ones({50});
  manual_seed(3);
  const Tensors first = f(x);
  const Tensors second = f(x);
  const RandomState after = random_state();
  manual_seed(3);
  CHECK(agree(plan(x), first, 0));
  CHECK(agree(plan(x), second, 0));
  CHECK(random_state() == after);
}

TEST_CASE("writes count, for captured tensors and for inputs") {
  const Tensor w = variable(ones({2}));
  const Compiled shrink = compile([&](const Tensor& x) {
    const NoGrad no_grad;
    mul_in_place(w, 0.5);
    assign(x, x + w);
  });
  const Tensor x = zeros({2});
  shrink(x);
  const Tensor loss = sum(w * w);
  shrink(x);
  CHECK(same(x, tensor({0.75F, 0.75F})));
  CHECK(throws<AutogradError>([&] { loss.backward(); }, {"written in place"}));
}

TEST_CASE("inputs that share memory with what is written give the eager result") {
  const Tensor state = arange(4);
  const auto f = [&](const Tensor& a, const Tensor& b) {
    assign(a, a + 1);
    assign(state, state * 2);
    return b + 0;
  };
  const Compiled plan = compile(f);
  const Tensor x = arange(4);
  CHECK(same(plan(x, arange(4)), arange(4)));
  CHECK(same(plan(x, x), arange(2, 6)));
  CHECK(mentions(plan.plan().remark, {"eagerly", "another name"}));
  CHECK(same(plan(x, state), arange(4) * 8));
  const Tensor halves = arange(8);
  CHECK(same(plan(halves[Slice{0, 4}], halves[Slice{4}]), arange(4, 8)));
  CHECK(plan.plan().remark.empty());
}

TEST_CASE("a captured handle that is rebound takes effect") {
  Tensor w = ones({2});
  const Compiled f = compile([&](const Tensor& x) { return x * w; });
  for (int step = 1; step < 7; ++step, w = w + 1) CHECK(same(f(ones({2})), full({2}, static_cast<float>(step))));
  CHECK(mentions(f.plan().remark, {"eagerly", "replaced"}));

  Tensor h = ones({20000});
  Tensor last;
  const Compiled recur = compile([&](const Tensor& x) {
    last = x;
    return h = h * 2 + x;
  });
  for (const float expected : {3.F, 7.F, 15.F, 31.F, 63.F}) {
    CHECK(same(recur(ones({1}))[5], tensor(expected)));
    CHECK(same(h[19999], tensor(expected)));
    CHECK(same(last, ones({1})));
    CHECK(mentions(recur.plan().remark, {"keeps a tensor"}));
  }
  CHECK(recur.captures() == 3);
}

TEST_CASE("a module whose parts are replaced takes effect, though an optimizer holds the old ones") {
  Sequential model{Linear(3, 4), Dropout(0.5), Linear(4, 2)};
  model.eval();
  const SGD optimizer(model.parameters());
  const NoGrad no_grad;
  const Compiled f = compile([&](const Tensor& x) { return model(x); });
  const Tensor x = randn({5, 3});
  const auto captures_after = [&](const auto& change) {
    change();
    for (const uint64_t seed : {1, 2}) {
      manual_seed(seed);
      const Tensor expected = model(x);
      manual_seed(seed);
      CHECK(same(f(x), about(expected, 1e-5)));
    }
    return f.captures();
  };
  CHECK(captures_after([] {}) == 1);
  CHECK(captures_after([&] { model[2].as<Linear>() = Linear(4, 2); }) == 2);
  CHECK(captures_after([&] { model[0].as<Linear>().bias = variable(ones({4})); }) == 3);
  CHECK(captures_after([&] { model[1].as<Dropout>() = Dropout(0.25); }) == 4);
  CHECK(captures_after([&] { model = Sequential{Linear(3, 2)}; }) == 5);

  const Compiled with_own_copy = compile([&](const Tensor& v) { return Sequential(model)(v); });
  with_own_copy(x);
  CHECK(same(with_own_copy(x), about(model(x), 1e-5)));
  CHECK(with_own_copy.captures() == 1);
}

TEST_CASE("the counters of a loader, an optimizer and a cache are never fixed") {
  DataLoader loader({arange(6.)}, {.batch_size = 2});
  SGD optimizer({variable(ones({1}))});
  const auto refused = [](const auto& f, std::string_view name) { return throws<CompileError>(compile(f), {name}); };
  CHECK(refused([&] { loader.next(); }, "DataLoader"));
  CHECK(refused([&] { optimizer.steps(); }, "steps"));
  CHECK(refused([&] { optimizer.scheduled_rate(); }, "scheduled_rate"));
  CHECK(refused([&] { optimizer.state(); }, "state"));
  CHECK(same(loader.next()[0], tensor({0.F, 1.F})));

  KeyValueCache cache;
  cache.append(ones({6, 2}), ones({6, 2}));
  const Compiled shorten = compile([&] { cache.truncate(cache.size() - 1); });
  for (int call = 0; call < 5; ++call) shorten();
  CHECK(cache.size() == 1);
}

TEST_CASE("a function that hands work to another thread runs eagerly") {
  const Compiled f = compile([](const Tensor& x) {
    Tensor doubled;
    std::thread([&] { doubled = x * 2; }).join();
    return doubled + 1;
  });
  CHECK(same(f(tensor({1., 2.})), tensor({3., 5.})));
  CHECK(mentions(f.plan().remark, {"another thread"}));
}

TEST_CASE("memory that is wrapped inside, and a cache of keys, give the eager results") {
  std::vector<float> values{1, 2};
  const Compiled f = compile([&] { return wrap(std::vector(values).data(), {0}).numel() + wrap(values.data(), {2}); });
  CHECK(same(f(), tensor({1.F, 2.F})));
  values = {3, 4, 5};
  CHECK(same(f(), tensor({3.F, 4.F})));

  KeyValueCache cache;
  const Compiled append = compile([&](const Tensor& x) { return sum(cache.append(x, x).keys); });
  for (int step = 1; step < 7; ++step) CHECK(same(append(ones({1, 2})), tensor(2.F * step)));
}

TEST_CASE("numbers are fixed at the capture, which the checking mode finds") {
  float rate = 2;
  const auto f = [&](const Tensor& x) { return x * rate; };
  const Compiled plan = compile(f);
  const Compiled checked = compile(f, {.check = true});
  plan(ones({2}));
  CHECK(same(checked(ones({2})), tensor({2.F, 2.F})));
  rate = 3;
  CHECK(same(plan(ones({2})), tensor({2.F, 2.F})));
  CHECK(throws<CompileError>([&] { checked(ones({2})); }, {"result 0 is 2 at [0] in the plan, but 3 eagerly"}));
  const Compiled off = compile(f, {.enabled = false});
  CHECK(same(off(ones({2})), tensor({3.F, 3.F})));
  CHECK(off.captures() == 0);
  plan.reset();
  CHECK(same(plan(ones({2})), tensor({3.F, 3.F})));

  const Tensor w = variable(ones({2}));
  const Tensor total = zeros({});
  const Compiled sweeps = compile([&] { w.clear_grad(), sum(w * rate).backward(); }, {.check = true});
  const Compiled writes = compile([&] { add_in_place(total, rate); }, {.check = true});
  sweeps();
  writes();
  CHECK(same(total, tensor(3.F)));
  rate = 4;
  CHECK(throws<CompileError>([&] { sweeps(); }, {"gradient"}));
  CHECK(throws<CompileError>([&] { writes(); }, {"written in place"}));
}

TEST_CASE("vmap, checkpoint, trace and another compile see through it") {
  const Compiled inner = compile([](const Tensor& x) { return sum(x * x); });
  const Tensor xs = tensor({{1., 2.}, {3., 4.}});
  CHECK(same(vmap(inner)(xs), tensor({5., 25.})));
  const Tensor x = variable(xs);
  CHECK(same(grad(checkpoint(inner, x), {x})[0], xs * 2));
  CHECK(same(compile([&](const Tensor& v) { return inner(v) + 1; })(xs), tensor(31.)));
  CHECK(trace(inner, {{"x", xs}}).steps().size() == 2);
  CHECK(inner.captures() == 0);
}

TEST_CASE("threads may share a compiled function") {
  const Compiled f = compile([](const Tensor& x) { return sum(cumsum(x * 2, 0)); });
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 200; ++call) wrong += f(full({4}, thread)).item<int>() != 20 * thread ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == 0);
}

TEST_CASE("a graph compiles, with shapes from its constants") {
  Graph graph;
  const Tensor shape = tensor({int64_t{2}, int64_t{-1}});
  graph.add_input("x", Shape{6});
  graph.add_constant("shape", shape);
  graph.add_parameter("w", tensor(2.F));
  graph.add_step({.op = "reshape", .inputs = {"x"}, .outputs = {"rows"}, .linked_attrs = {{"shape", "shape"}}});
  graph.add_output("y", graph.add_step("mul", {"rows", "w"}));
  const CompiledGraph compiled = compile(graph);
  const Tensor y = compiled.run({{"x", ones({6})}})["y"];
  CHECK(same(detach(y), full({2, 3}, 2.F)));
  sum(y).backward();
  CHECK(same(graph.parameters()["w"].grad(), tensor(6.F)));
  assign(shape[0], 3);
  CHECK(compiled.run({{"x", ones({6})}})["y"].shape() == Shape{3, 2});
  CHECK(compiled.run({{"x", ones({6})}}, {"rows"})["rows"].shape() == Shape{3, 2});
  CHECK(throws<ValueError>([&] { compiled.run({}); }, {"nothing was fed"}));

  graph.add_input("given", Shape{2}, DType::int64);
  graph.add_step({.op = "reshape", .inputs = {"x"}, .outputs = {"z"}, .linked_attrs = {{"shape", "given"}}});
  CHECK(throws<ValueError>(
      [&] {
        compile(graph).run({{"x", ones({6})}, {"given", shape}}, {"z"});
      },
      {"reshape", "host"}));
}

}  // namespace
}  // namespace subgrad::test
