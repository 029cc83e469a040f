// What a plan fuses, and what memory it takes.

#include <subgrad/core/base/budget.hpp>

#include "core/kernels/gpu/support.hpp"
#include "transforms/compile/support.hpp"

namespace subgrad::test {
namespace {

Tensors loss_and_gradients(const Tensor& x, const Tensor& y) {
  const Tensor loss = mean(sqrt(square(x * sigmoid(x) - tanh(y)) + 1) + maximum(x, y));
  Tensors results = grad(loss, {x, y});
  results.push_back(detach(loss));
  return results;
}

Tensors chamfer(const Tensor& a, const Tensor& b) {
  const Tensor distances = sum(square(unsqueeze(a, 1) - b), -1);
  const Tensor loss = mean(reduce_min(distances, 1)) + mean(reduce_min(distances, 0));
  Tensors results = grad(loss, {a, b});
  results.push_back(detach(loss));
  return results;
}

TEST_CASE("a loss of element-wise ops and its gradients are one pass over the inputs") {
  const Compiled f = compile(loss_and_gradients);
  const Tensor x = variable(randn({200003}));
  const Tensor y = variable(randn({200003}));
  CHECK(agree(f(x, y), loss_and_gradients(x, y), 1e-7));
  CAPTURE(f.plan());
  CHECK(steps_with(f.plan(), "on [200003]") == 1);
  CHECK(f.plan().planned.bytes < 4 * 4 * 200003 + 100);
  CHECK(f.plan().eager.bytes > 10 * f.plan().planned.bytes);
  CHECK(f.plan().held_bytes < 1000);
  CHECK(ignores_thread_count([&] { return f(x, y)[2]; }));
}

TEST_CASE("cheap values are computed again in backward, and not kept") {
  const Compiled f = compile([](const Tensor& x) { return sum(square(relu(x * 3 + 1))); });
  const Tensor x = variable(ones({1 << 18}));
  f(x);
  const detail::Budget budget({.bytes = {1 << 16}});
  CHECK(same(detach(f(x)), tensor(16.F * (1 << 18))));
}

TEST_CASE("the distances of all pairs are never stored, in the first call either") {
  const Compiled f = compile(chamfer);
  // Whole coordinates, so that many points tie.
  const Tensor a = variable(randint(0, 9, {701, 3}, DType::float32));
  const Tensor b = variable(randint(0, 9, {1103, 3}, DType::float32));
  const Tensors expected = chamfer(a, b);
  const detail::Budget budget({.bytes = {701 * 1103 * 2}});
  CHECK(agree(f(a, b), expected, 1e-7));
  CHECK(steps_with(f.plan(), "on [701, 1103]") == 3);
}

TEST_CASE("nor are they by cdist, by a product or under any rule for ties") {
  using Distances = Tensor (*)(const Tensor&, const Tensor&);
  const Distances by_product = [](const Tensor& a, const Tensor& b) {
    return sum(a * a, 1, {.keepdims = true}) + sum(b * b, 1) - 2 * matmul(a, transpose(b));
  };
  const Distances by_cdist = [](const Tensor& a, const Tensor& b) { return cdist(a, b); };
  for (const Distances distances : {by_product, by_cdist}) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const Ties ties : {Ties::split, Ties::all, Ties::first, Ties::last}) {
        CAPTURE(distances == by_cdist, dtype, ties);
        const auto f = [&](const Tensor& a, const Tensor& b) {
          const Tensor all = distances(a, b);
          Tensors results =
              grad(mean(reduce_min(all, 1, {.ties = ties})) + mean(reduce_min(all, 0, {.ties = ties})), {a, b});
          results.push_back(argmin(all, 1));
          return results;
        };
        // In two dimensions, no two different sums of squares are near enough for rounding to decide a tie.
        const Tensor a = variable(randint(0, 5, {501, 2}, dtype) * 3);
        const Tensor b = variable(randint(0, 5, {703, 2}, dtype) * 2);
        const Tensors expected = f(a, b);
        const Compiled plan = compile(f);
        CHECK(agree(plan(a, b), expected));
        CAPTURE(plan.plan());
        CHECK(plan.plan().held_bytes < 501 * 703);
      }
    }
  }
  const Tensor odd =
      concat({tensor({{1e200, 1e200}, {INFINITY * 1., NAN * 1.}, {1e-200, 0.}}), randn({400, 2}, DType::float64)});
  CHECK(agree({compile(by_cdist)(odd, odd)}, {cdist(odd, odd)}, 1e-14));
}

TEST_CASE("a fused sum that overflows on the way is made again") {
  const Compiled f = compile([](const Tensor& x) { return Tensors{sum(-x), sum(-x, 0), sum(-x, 1)}; });
  const Tensor column = concat({full({150, 1}, 3e38F), full({150, 1}, -3e38F)});
  for (const Tensor& x : {column * ones({40}), ones({40, 1}) * transpose(column)}) {
    const Tensors sums = f(x);
    CHECK(same(abs(sums[0]) < 1e36, tensor(true)));
    CHECK(same(all(abs(sums[x.size(0) == 300 ? 1 : 2]) < 1e36), tensor(true)));
  }
}

TEST_CASE("a half type is rounded between fused ops as it is eagerly") {
  const auto f = [](const Tensor& x) { return (x + x * x) * x - x; };
  const Tensor x = randn({3000}, DType::bfloat16);
  CHECK(same(compile(f)(x), f(x)));
}

TEST_CASE("unused work is dropped, and the plan says why a group ended") {
  const Compiled f = compile([](const Tensor& x) {
    matmul(x, x);
    const Tensor y = exp(x) * 2;
    return cumsum(y / sum(y) + 1, 0);
  });
  CHECK(throws<ValueError>([&] { f.plan(); }, {"not been called"}));
  f(ones({4, 4}));
  CHECK(f.plan().eager.launches == 7);
  CHECK(f.plan().steps ==
        std::vector<std::string>{"exp, mul, sum on [16]; fused until a later step needs the result of its reduction",
                                 "div, add on [16]; fused until a step that cannot be fused needs it",
                                 "cumsum on [4, 4]"});
  CHECK(mentions(described(f.plan()), {"launches: 3 in place of 7", "2. div, add"}));
}

TEST_CASE("the memory between steps is used again, and a replay allocates only its results") {
  const Compiled f = compile([](Tensor x) {
    for (int step = 0; step < 20; ++step) x = cumsum(x, 0) / 1000;
    return x[0] * 1;
  });
  const Tensor x = ones({10000});
  f(x);
  CHECK(f.plan().held_bytes <= 2 * 40000);
  const detail::Budget budget({.bytes = {4}});
  CHECK(f(x).numel() == 1);
}

TEST_CASE("plans for many shapes take the memory of one") {
  const Compiled f = compile([](const Tensor& x) { return sum(cumsum(cumsum(x, 0), 0)); });
  const Tensor x = variable(zeros({1 << 19}));
  const detail::Budget budget({.bytes = {8 * 4 << 19}});
  Tensor total = zeros({});
  for (int64_t first = 0; first < 12; ++first) total = total + f(x[Slice{first}]);
  CHECK(same(grad(total, {x})[0][-1], tensor(12.F)));
}

TEST_CASE("ten thousand small ops and their gradients are one step") {
  const auto f = [](const Tensor& x, const Tensor& a) {
    Tensor y = x;
    for (int step = 0; step < 5000; ++step) y = y * a + 0.001;
    return grad(sum(y), {x, a});
  };
  const Tensor x = variable(randn({5}, DType::float64));
  const Tensor a = variable(full({5}, 0.9999, DType::float64));
  const Compiled plan = compile(f);
  CHECK(agree(plan(x, a), f(x, a), 1e-12));
  CHECK(plan.plan().planned.launches == 1);
}

TEST_CASE("a step of a stencil is one pass over the grid, and two in backward") {
  const auto f = [](const Tensor& start) {
    Tensor u = start;
    const Slice inner{1, -1};
    for (int step = 0; step < 4; ++step)
      u = pad((u(Slice{0, -2}, inner) + u(Slice{2}, inner) + u(inner, Slice{0, -2}) - u(inner, Slice{2})) / 3, {1, 1},
              {1, 1});
    return grad(sum(u * u), {start});
  };
  const Tensor start = variable(randn({301, 403}));
  const Compiled plan = compile(f);
  CHECK(agree(plan(start), f(start), 0));
  CAPTURE(plan.plan());
  CHECK(plan.plan().planned.bytes < plan.plan().eager.bytes / 2);
}

TEST_CASE("attention that is spelled out is one call, and is NaN where softmax is") {
  const NoGrad no_grad;
  const auto f = [](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
    return matmul(softmax(matmul(q, k) / 3 + mask, -1), v);
  };
  const Compiled plan = compile(f);
  const Tensor q = transpose(randn({2, 130, 3, 8}), 1, 2);
  const Tensor hidden = zeros({130, 50});
  assign(hidden[7], -INFINITY);
  for (const Tensor& k : {randn({2, 3, 8, 50}), transpose(randn({3, 50, 8}))}) {
    for (const Tensor& v : {randn({2, 3, 50, 5}), transpose(randn({2, 1, 9, 50}))}) {
      for (const Tensor& mask :
           {randn({2, 1, 1, 50}), hidden, tensor(1.F), randn({130, 1}), transpose(randn({50, 130}))}) {
        CHECK(agree({plan(q, k, v, mask)}, {f(q, k, v, mask)}));
        CHECK(steps_with(plan.plan(), "attention") == 1);
      }
    }
  }
}

struct Block : Module {
  Block(int64_t in, int64_t out, int64_t taps, const ConvLayerOptions& options)
      : conv(in, out, taps, options), norm(out) {
    const NoGrad no_grad;
    for (const Tensor& x : {norm.weight, norm.bias, norm.running_mean}) assign(x, randn({out}));
    assign(norm.running_var, rand({out}) + 0.5);
    eval();
  }
  Tensor operator()(const Tensor& x) const {
    const Tensor y = norm(conv(x));
    return clamp(y.shape() == x.shape() ? y + x : y, 0, 6);
  }
  void name_parts(Parts& parts) override {
    parts.module("conv", conv);
    parts.module("norm", norm);
  }

  Conv2d conv;
  BatchNorm norm;
};

TEST_CASE("a convolution in bfloat16 leaves its batch norm apart, whose statistics are wider") {
  const NoGrad no_grad;
  const Autocast guard(DType::bfloat16);
  const Block block{32, 32, 3, {.padding = 1}};
  const auto eager = [&](const Tensor& x) { return block(channels_last(x)); };
  const Tensor x = randn({3, 32, 15, 21});
  CHECK(same(compile(eager)(x), eager(x)));
}

TEST_CASE("for inference a convolution takes in its batch norm and what follows, by each method") {
  const NoGrad no_grad;
  const std::vector<Block> blocks{
      {32, 32, 3, {.padding = 1}},   {32, 80, 3, {.padding = 1, .groups = 2, .bias = false}},
      {32, 48, 3, {.stride = 2}},    {32, 32, 1, {}},
      {32, 600, 1, {.bias = false}}, {32, 32, 3, {.padding = 1, .groups = 32}},
      {32, 8, 5, {.groups = 2}}};
  for (const Block& block : blocks) {
    CAPTURE(block.conv.weight.shape());
    const Compiled f = compile([&](const Tensor& x) { return block(channels_last(x)); });
    Tensor x = randn({3, 32, 15, 21});
    at_each_thread_count([&] { CHECK(agree({f(x)}, {block(x)})); });
    CAPTURE(f.plan());
    CHECK(steps_with(f.plan(), "clamp on") == 1);
    CHECK(f.plan().planned.launches == 2);

    // Weights that are written to take effect, and an infinity stays within its windows.
    mul_in_place(block.conv.weight, -1);
    add_in_place(block.norm.running_mean, 1);
    assign(x(1, 2, 3, 4), INFINITY);
    CHECK(agree({f(x)}, {block(x)}));
    CHECK(f.captures() == 1);
  }
}

TEST_CASE("a layout that the plan has chosen does not show") {
  const Conv2d conv(3, 16, 3);
  const Tensor x = randn({2, 3, 9, 9});
  const Tensor y = compile([&](const Tensor& v) { return relu(conv(v)); })(x);
  CHECK(y.is_contiguous());
  CHECK(agree({y}, {relu(conv(x))}));
  const auto through_view = [&](const Tensor& v) {
    const NoGrad no_grad;
    Tensor images = conv(v);
    assign(reshape(images, {-1})[Slice{0, 50}], 0);
    return images;
  };
  CHECK(agree({compile(through_view)(x)}, {through_view(x)}));
}

TEST_CASE("a product takes in the ops after it, for any shape") {
  for (const auto& [m, k, n] : std::vector<std::array<int64_t, 3>>{
           {300, 40, 700}, {7, 500, 900}, {1, 64, 5000}, {5000, 9, 3}, {70, 5000, 70}, {130, 600, 1100}}) {
    CAPTURE(m, k, n);
    const Linear layer(k, n);
    const auto f = [&](const Tensor& x, const Tensor& scale) { return gelu(layer(x)) * scale; };
    const Compiled plan = compile(f);
    const Tensor x = randn({m, k});
    const Tensor scale = randn({m, 1});
    for (const bool tracks : {true, false}) {
      const GradMode mode(tracks);
      at_each_thread_count([&] { CHECK(agree({plan(x, scale)}, {f(x, scale)})); });
      CHECK(steps_with(plan.plan(), "linear, gelu") == 1);
      CHECK(steps_with(plan.plan(), "kept packed") == (tracks ? 0 : 1));
    }
  }
}

TEST_CASE("weights in borrowed memory are read in each run") {
  const NoGrad no_grad;
  std::vector<float> values(64 * 64, 1);
  const Tensor w = wrap(values.data(), {64, 64});
  const Compiled f = compile([&](const Tensor& x) { return matmul(x, w * 2); });
  CHECK(same(f(ones({64, 64}))(0, 0), tensor(128.F)));
  values[0] = 2;
  CHECK(same(f(ones({64, 64}))(0, 0), tensor(130.F)));
}

TEST_CASE("on a device a group is one kernel, and a replay moves nothing", "[.][compile_on_device]") {
  const Tensor x = variable(to(randn({200003}), device()));
  const Tensor y = variable(to(randn({200003}), device()));
  const Compiled f = compile(loss_and_gradients);
  CHECK(agree(f(x, y), loss_and_gradients(x, y), 1e-7));
  const Activity replay = activity_of([&] { f(x, y); });
  CAPTURE(f.plan());
  CHECK(replay.launches <= 4);  // the mean takes two
  CHECK(replay.uploads + replay.downloads + replay.new_kernels == 0);

  const Tensor a = variable(to(randint(0, 9, {701, 3}, DType::float32), device()));
  const Tensor b = variable(to(randint(0, 9, {1103, 3}, DType::float32), device()));
  const Tensors expected = chamfer(a, b);
  const int64_t before = memory_stats(device()).in_use;
  reset_peak_memory(device());
  CHECK(agree(compile(chamfer)(a, b), expected, 1e-7));
  CHECK(memory_stats(device()).peak - before < 701 * 1103 * 2);
}

}  // namespace
}  // namespace subgrad::test
