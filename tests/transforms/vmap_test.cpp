#include <subgrad/autograd/engine/observer.hpp>

#include "core/kernels/gpu/support.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using ListFunction = std::function<Tensors(const Tensors&)>;

Tensor values(const Shape& shape) { return randn(shape, DType::float64); }
Verdict near(const Tensor& actual, const Tensor& expected) {
  return same(detach(actual), about(detach(expected), 1e-11));
}

/// What `vmap` stands for.
Tensors loop(const ListFunction& f, const Tensors& batches) {
  std::vector<Tensors> results;
  for (int64_t i = 0; i < batches[0].size(0); ++i) {
    Tensors example;
    for (const Tensor& batch : batches) example.push_back(batch[i]);
    const Tensors own = f(example);
    results.resize(own.size());
    for (size_t j = 0; j < own.size(); ++j) results[j].push_back(own[j]);
  }
  Tensors stacks;
  for (const Tensors& all : results) stacks.push_back(stack(all));
  return stacks;
}

/// Holds the results against those of the loop, and so their gradients for `variables`.
void check_against_loop(const ListFunction& f, const Tensors& batches, const Tensors& variables = {}) {
  const Tensors actual = vmap(f)(batches);
  const Tensors expected = loop(f, batches);
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK(near(actual[i], expected[i]));
    REQUIRE(actual[i].requires_grad() == expected[i].requires_grad());
    if (variables.empty() || !actual[i].requires_grad()) continue;
    const GradOptions options{.grad_output = values(actual[i].shape()), .retain_graph = true};
    const Tensors gradients = grad(actual[i], variables, options);
    const Tensors wanted = grad(expected[i], variables, options);
    for (size_t j = 0; j < variables.size(); ++j) CHECK(near(gradients[j], wanted[j]));
  }
}

/// Counts the calls of one op.
struct Calls final : detail::Observer {
  explicit Calls(std::string op) : op(std::move(op)) {}
  void on_call(const detail::OpCall& call) override { count += op == call.name ? 1 : 0; }

  std::string op;
  int count = 0;
};

TEST_CASE("vmap takes tensors one by one or as a vector, along any axes") {
  const Tensor a = values({3, 4});
  const Tensor b = values({4, 3});
  const auto dot = [](const Tensor& x, const Tensor& y) { return sum(x * y); };
  CHECK(near(vmap([](auto x) { return sum(x); })(a), sum(a, 1)));
  CHECK(near(vmap(dot)(Tensors{a, a}), sum(a * a, 1)));
  CHECK(near(vmap(dot, {.in_axes = {0, -1}})(a, b), sum(a * transpose(b), 1)));
  CHECK(near(vmap(dot, {.in_axes = {unmapped, 0}})(a[0], a), matmul(a, a[0])));
  const auto both = [](const Tensors& v) { return Tensors{v[0] * 2, v[1]}; };
  const Tensors results = vmap(both, {.in_axes = {0, unmapped}, .out_axes = {1, -1}})(a, b);
  CHECK(near(results[0], transpose(a) * 2));
  CHECK(near(results[1], stack({b, b, b}, -1)));
  CHECK((results[0].is_contiguous() && results[1].is_contiguous()));
  CHECK(near(vmap([](const Tensor& x) { return cumsum(x, 0); }, {.chunk_size = 3})(b), cumsum(b, 1)));
}

TEST_CASE("vmap calls the function once, and an op with a rule once more") {
  int calls = 0;
  const Calls sines("sin");
  vmap([&](const Tensor& x) { return sin(x) * ++calls; })(values({20, 2}));
  CHECK(calls == 1);
  CHECK(sines.count == 2);
}

TEST_CASE("gradients flow through vmap to its inputs and to what it captures") {
  const Tensor w = variable(values({2, 4}));
  const Tensor xs = variable(values({3, 4}));
  const Tensor doubled = w * 2;
  check_against_loop(
      [&](const Tensors& v) {
        const Tensor hidden = tanh(linear(v[0], exp(w)));
        const Tensor whole = sum(xs) * sum(doubled);
        const NoGrad unrecorded;
        return Tensors{hidden, whole, hidden * 2};
      },
      {xs}, {w, xs});
  const NoGrad unrecorded;
  CHECK_FALSE(vmap([&](const Tensor& x) { return linear(x, w); })(xs).requires_grad());
}

TEST_CASE("vmap nests") {
  const Tensor a = variable(values({3, 4}));
  const Tensor b = variable(values({5, 4}));
  const auto distance = [](const Tensor& x, const Tensor& y) { return norm(x - y); };
  const Tensor all = vmap(vmap(distance, {.in_axes = {unmapped, 0}}), {.in_axes = {0, unmapped}})(a, b);
  CHECK(near(all, norm(unsqueeze(a, 1) - b, -1)));
  check_against_loop(
      [&](const Tensors& v) {
        return vmap([&](const Tensor& y) {
          return grad(distance(sin(v[0]), y), {v[0], y}, {.create_graph = true});
        })(b);
      },
      {a}, {a, b});
}

TEST_CASE("per-example gradients of modules are those of the loop") {
  const auto check = [](const Sequential& narrow, const Tensor& xs) {
    const Sequential model = cast(narrow, DType::float64);
    const auto f = [&](const Tensors& v) {
      return grad(cross_entropy(model(unsqueeze(v[0], 0)), unsqueeze(v[1], 0)), model.parameters());
    };
    check_against_loop(f, {xs, randint(0, 3, {xs.size(0)})});
  };
  check({Linear(4, 6), LayerNorm(6), relu, Linear(6, 3)}, values({5, 4}));
  check({Conv2d(2, 3, 3), relu, MaxPool2d(2), Flatten(), Linear(12, 3)}, values({4, 2, 6, 6}));
  check({Embedding(7, 4), Flatten(), Linear(8, 3)}, randint(0, 7, {5, 2}));
}

TEST_CASE("per-example gradients are batched, own their memory, and leave the parameters alone") {
  const Tensor w = variable(values({4}));
  const Tensor u = variable(values({4}));
  const Calls sines("sin");
  const Tensors gradients = vmap([&](const Tensor& x) { return grad(sum(sin(x * (w + u))), {w, u}); })(values({20, 4}));
  CHECK(sines.count == 2);
  CHECK(gradients[0].data<double>() != gradients[1].data<double>());
  CHECK_FALSE((w.has_grad() || gradients[0].requires_grad()));
}

TEST_CASE("derivatives of any order work inside vmap") {
  const Tensor w = variable(values({3}));
  const Tensor xs = variable(values({4, 3}));
  check_against_loop(
      [&](const Tensors& v) {
        const auto f = [&](const Tensor& x) { return sum(sin(x * w) * x[0]); };
        const Tensor first = grad(f(v[0]), {w}, {.create_graph = true})[0];
        // This one does not vary, but the next is taken through it.
        const Tensor shared = grad(sum(w * w * w), {w}, {.create_graph = true})[0];
        const TransformOptions graph{.create_graph = true};
        return Tensors{grad(sum(first * first * shared), {w}, {.create_graph = true})[0],
                       value_and_grad(f, v[0]).derivative, jvp(f, v[0], w, graph).derivative, hessian(f, v[0], graph),
                       jacobian([&](const Tensor& x) { return tile(x * x, {4}) * v[0][1]; }, v[0])};
      },
      {xs}, {w, xs});
}

TEST_CASE("a sweep inside vmap may cross a tape that was recorded before") {
  const Tensor w = variable(values({3}));
  const Tensor y = sin(w) * sum(w);
  const auto rows = [&](const Tensors& v) { return grad(y, {w}, {.grad_output = v[0], .retain_graph = true}); };
  check_against_loop(rows, {eye(3, DType::float64)});
  const auto mixed = [&](const Tensors& v) { return grad(sum(v[0] * y * w), {w}, {.create_graph = true}); };
  check_against_loop(mixed, {values({4, 3})}, {w});
  const auto from_input = [&](const Tensors& v) { return grad(sum(v[0] * w), {w}, {.retain_graph = true}); };
  check_against_loop(from_input, {values({4, 3}) * w});
}

TEST_CASE("a hook on a parameter acts on the gradient of each example") {
  const Tensor w = variable(values({3}));
  on_grad(w, [](const Tensor& g) { return g / norm(g); });
  check_against_loop([&](const Tensors& v) { return grad(sum(v[0] * w), {w}); }, {values({4, 3})});
}

TEST_CASE("custom ops and checkpoints work inside vmap, and around it") {
  const CustomOp scaled(
      "scaled", [](const Tensor& x, const Tensor& w) { return x * w.item<double>(); },
      [](const CustomBackward& b) {
        return Tensors{b.grad() * b.input(1).item<double>(), sum(b.grad() * b.input(0))};
      });
  const Tensor w = variable(tensor(1.5));
  const Tensor xs = variable(values({4, 3}));
  const auto block = [&](const Tensor& x) { return sin(scaled(x, w)); };
  check_against_loop([&](const Tensors& v) { return Tensors{checkpoint(block, v[0])}; }, {xs}, {xs, w});
  check_against_loop([&](const Tensors& v) { return grad(sum(checkpoint(block, v[0])), {w}); }, {xs});
  CHECK(near(grad(sum(checkpoint(vmap(block), xs)), {w})[0], sum(cos(xs * w) * xs)));

  const CustomOp row_sums(
      "row_sums", [](const Tensor& x) { return vmap([](const Tensor& row) { return sum(row); })(x); },
      [](const CustomBackward& b) { return Tensors{broadcast_to(unsqueeze(b.grad(), 1), b.input(0).shape())}; });
  check_against_loop([&](const Tensors& v) { return Tensors{row_sums(v[0])}; }, {values({2, 3, 4})});
}

TEST_CASE("Autocast holds inside vmap and around it") {
  const Tensor w = variable(randint(-3, 4, {2, 4}, DType::float32));
  const Tensor xs = randint(-3, 4, {3, 4}, DType::float32);
  const auto f = [&](const Tensors& v) {
    const Tensor y = linear(v[0], w);
    const Autocast off(DType::float32);
    return Tensors{y, linear(v[0], w), grad(sum(y), {w})[0]};
  };
  const Autocast half(DType::bfloat16);
  check_against_loop(f, {xs});
  CHECK(vmap(f)(xs)[0].dtype() == DType::bfloat16);
}

TEST_CASE("an empty batch gives empty results, and gradients of zero") {
  const Tensor w = variable(values({2, 4}));
  const Tensors results = vmap([&](const Tensor& x, const Tensor& label) {
    return Tensors{log(linear(x * 0, w)), grad(cross_entropy(linear(x, w), label), {w})[0]};
  })(values({0, 4}), zeros({0}, DType::int64));
  CHECK(results[0].shape() == Shape{0, 2});
  CHECK(results[1].shape() == Shape{0, 2, 4});
  CHECK(same(grad(sum(results[0]), {w})[0], zeros_like(w)));
}

TEST_CASE("an empty batch of matrices is not taken for singular") {
  const Tensor none = zeros({0, 2, 3, 3}, DType::float64);
  const Tensor factors = vmap([](const Tensor& a) { return cholesky(inv(a)); })(none);
  CHECK(same(factors, none));
}

TEST_CASE("each example has random draws of its own, which its gradient shares") {
  const Tensor w = variable(ones({64}));
  const Tensor shared = rand({64});
  const auto f = [&](const Tensor& /*x*/) {
    const Tensor y = dropout(w, 0.5);
    return Tensors{y, grad(sum(y), {w})[0], randn({64}), randperm(64), shared};
  };
  manual_seed(3);
  const Tensors results = vmap(f)(zeros({2}));
  for (size_t i = 0; i < 4; ++i) CHECK_FALSE(same(detach(results[i][0]), detach(results[i][1])));
  CHECK(same(detach(results[0]), results[1]));
  CHECK(same(results[4][1], shared));
  manual_seed(3);
  CHECK(same(vmap(f)(zeros({2}))[2], results[2]));
}

TEST_CASE("vmap lets the function read and fill what does not vary") {
  const Tensor scale = tensor(2.);
  const Tensor xs = values({3, 2});
  const Tensor ys = vmap([&](const Tensor& x) {
    const Tensor mask = zeros_like(x);
    assign(mask[1], (scale * shape(x)[0]).item<double>());
    return x * mask;
  })(xs);
  CHECK(near(ys, xs * tensor({0., 4.})));
}

TEST_CASE("vmap refuses what it would get wrong") {
  const Tensor xs = variable(values({3, 2}));
  const Tensor total = zeros({2}, DType::float64);
  const auto refuses = [&](const std::function<void(const Tensor&)>& body, Phrases phrases) {
    return throws<ValueError>([&] { vmap([&](const Tensor& x) { return body(x), x; })(xs); }, phrases);
  };
  CHECK(refuses([](const Tensor& x) { sum(x).item<double>(); }, {"vmap", "read by item"}));
  CHECK(refuses([](const Tensor& x) { x.data<double>(); }, {"vmap", "read by data"}));
  CHECK(refuses([](const Tensor&) { rand({}).item<float>(); }, {"vmap", "read by item"}));
  CHECK(refuses([&](const Tensor& x) { assign(total, detach(x)); }, {"vmap", "writes in place", "differ"}));
  CHECK(refuses([&](const Tensor&) { add_in_place(total, 1); }, {"vmap", "writes in place", "captures"}));
  CHECK(refuses([](const Tensor& x) { sum(x).backward(); }, {"vmap", "backward", "call grad"}));
  CHECK(refuses([](const Tensor& x) { keep_grad(x * 2); }, {"vmap", "keep_grad"}));
  CHECK(same(total, zeros({2}, DType::float64)));

  const auto captures = [](const Tensor& x) {
    CustomOp(
        "shifted", [&](const Tensor& y) { return y + x; },
        [](const CustomBackward& b) { return Tensors{b.grad()}; })(ones({2}));
  };
  CHECK(refuses(captures, {"vmap", "shifted", "captures"}));
  const auto reuses = [](const Tensor& x) {
    const Tensor scratch = ones({2});
    Tensor y = detach(x) * scratch;
    assign(scratch, 0);
    return y;
  };
  CHECK(throws<ValueError>([&] { vmap(reuses)(xs); }, {"vmap", "mul", "written in place"}));

  BatchNorm norm(2);
  CHECK(throws<ValueError>([&] { vmap(std::ref(norm))(randn({3, 4, 2})); }, {"vmap", "eval()"}));

  const CustomOp ragged(
      "ragged", [](const Tensor& n) { return zeros({n.item<int64_t>()}); },
      [](const CustomBackward&) { return Tensors(1); });
  const auto counts = [&](const Tensor& n) { return n * ragged(n).numel(); };
  CHECK(throws<ShapeError>([&] { vmap(counts)(tensor({1, 2})); }, {"vmap", "ragged", "depend on the data"}));
}

TEST_CASE("vmap refuses axes that do not fit") {
  const Tensor x = values({3, 2});
  const auto plus = [](const Tensor& a, const Tensor& b) { return a + b; };
  CHECK(throws<ShapeError>([&] { vmap(plus, {.in_axes = {0, 1}})(x, x); }, {"vmap", "input 1", "2 examples", "3"}));
  CHECK(throws<ValueError>([&] { vmap(plus, {.in_axes = {0, 0, 0}})(x, x); }, {"vmap", "in_axes", "3 entries"}));
  CHECK(throws<ValueError>([&] { vmap(neg, {.in_axes = {unmapped}})(x); }, {"vmap", "no input is mapped"}));
  CHECK(throws<AxisError>([&] { vmap(neg)(tensor(1.)); }, {"vmap", "axis 0"}));
  CHECK(throws<AxisError>([&] { vmap(neg, {.out_axes = {2}})(x); }, {"vmap", "axis 2"}));
  CHECK(throws<ValueError>([&] { vmap(neg, {.chunk_size = -1})(x); }, {"vmap", "chunk_size"}));
}

TEST_CASE("vmap works on a device, beside host scalars and moves", "[.][vmap_on_device]") {
  const Tensor w = variable(on_device(randn({3, 4})));
  const Tensor scale = variable(tensor(2.F));
  const auto f = [&](const Tensors& v) {
    const Tensor loss = cross_entropy(linear(to(v[0], device()), w) * v[1] * scale, v[2]);
    const Tensors gradients = grad(loss, {w, scale});
    return Tensors{to(loss, Device()), gradients[0], gradients[1],
                   jacobian([&](const Tensor& u) { return sin(u) * loss; }, w)};
  };
  const Tensors batches{randn({5, 4}), randn({5}), on_device(randint(0, 3, {5}))};
  const Tensors actual = vmap(f)(batches);
  const Tensors expected = loop(f, batches);
  for (size_t i = 0; i < actual.size(); ++i) {
    CHECK(actual[i].device() == expected[i].device());
    CHECK(same(to(detach(actual[i]), Device()), about(to(detach(expected[i]), Device()), 1e-5)));
  }
}

TEST_CASE("a trace takes vmap at fixed sizes") {
  const auto f = vmap([](const Tensor& x) { return softmax(x) * sum(x); });
  const Tensor xs = values({3, 2});
  CHECK(near(trace(f, {{"x", values({3, 2})}}).run({{"x", xs}})["output"], f(xs)));
  CHECK(throws<ValueError>([&] { trace(f, {{"x", xs}}, {.free_axes = {{"x", 0}}}); }, {"vmap", "free axes"}));
}

/// A sweep for each element of the value.
Tensor jacobian_by_rows(const std::function<Tensor(const Tensor&)>& f, const Tensor& point) {
  const Tensor x = variable(point);
  const Tensor y = f(x);
  Tensors rows;
  for (const Tensor& unit : unbind(eye(y.numel(), y.dtype())))
    rows.push_back(grad(y, {x}, {.grad_output = unit, .retain_graph = true})[0]);
  return stack(rows);
}

TEST_CASE("jacobian and hessian batch their sweeps, in the cheaper direction") {
  const Tensor a = values({300, 12});
  const Tensor x = values({12});
  const auto tall = [&](const Tensor& v) { return sin(matmul(a, v)); };
  const auto wide = [&](const Tensor& v) { return sin(matmul(v, a)); };
  const Tensor slopes = unsqueeze(cos(matmul(a, x)), 1) * a;

  /// The most elements that `sin` is given.
  struct Largest final : detail::Observer {
    void on_call(const detail::OpCall& call) override {
      if (std::string_view(call.name) == "sin") elements = std::max(elements, call.inputs[0].numel());
    }
    int64_t elements = 0;
  };
  const Largest seen;
  const Tensor by_columns = jacobian(tall, x);
  CHECK(near(by_columns, slopes));
  CHECK(by_columns.is_contiguous());
  CHECK(seen.elements <= 12 * 300);
  const Tensor z = values({300});
  const Calls products("matmul");
  const Tensor by_rows = jacobian(wide, z);
  CHECK(products.count < 8);
  CHECK(near(by_rows, jacobian_by_rows(wide, z)));
  CHECK(near(hessian([&](const Tensor& v) { return sum(tall(v)); }, x),
             matmul(transpose(a), -unsqueeze(tall(x), 1) * a)));
  CHECK(matches_differences(
      [&](const Tensors& v) {
        return jacobian(tall, v[0], {.create_graph = true})[Slice{0, 2}];
      },
      {x * 0.1}));
}

TEST_CASE("jacobian takes functions that vmap would refuse") {
  const Tensor x = values({10});
  const Tensor count = zeros({});
  const CustomOp cube(
      "cube", [](const Tensor& v) { return v * v * v; },
      [](const CustomBackward& b) { return Tensors{b.grad() * 3 * square(b.input(0))}; },
      {.once_differentiable = true});
  const std::function<Tensor(const Tensor&)> functions[] = {
      [](const Tensor& v) { return v * v * v[0].item<double>(); },
      [&](const Tensor& v) { return add_in_place(count, 1), sin(v); },
      [&](const Tensor& v) { return cube(v); },
      [](const Tensor& v) { return manual_seed(1), dropout(v * v, 0.5); },
      [](const Tensor& v) { return sqrt(v * arange(10) * v); },
      [](const Tensor& v) {
        Tensor y = v * 3;
        on_grad(y, [](const Tensor& g) { return clamp(g, 0., 0.5); });
        return y;
      },
  };
  for (const auto& f : functions) {
    for (const int64_t repeats : {1, 3}) {
      CAPTURE(&f - functions, repeats);
      const auto g = [&](const Tensor& v) { return tile(f(v), {repeats}); };
      CHECK(near(jacobian(g, x), jacobian_by_rows(g, x)));
    }
  }
  CHECK(count.item<float>() == 4);
}

}  // namespace
}  // namespace subgrad::test
