#include <subgrad/ops/table/table.hpp>

#include <thread>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

/// Passes values on in a buffer whose life `token` counts.
Tensor counted(const Tensor& x, const std::shared_ptr<int>& token) {
  const auto forward = [token = std::weak_ptr(token)](const Tensors& v) {
    const auto owner = std::make_shared<std::pair<Tensor, std::shared_ptr<int>>>(clone(v[0]), token.lock());
    return wrap(owner->first.data<double>(), v[0].shape(), {.owner = owner});
  };
  return CustomOp("counted", forward, [](const CustomBackward& b) { return b.grad(); })(x);
}

TEST_CASE("a checkpoint frees what its ops saved, and calls the function once more") {
  const auto token = std::make_shared<int>();
  int calls = 0;
  const auto f = [&](const Tensor& v) {
    CHECK(is_recomputing() == (calls++ > 0));
    const Tensor hidden = counted(v * v, token);
    return hidden * hidden;
  };
  const Tensor x = variable(tensor(2.));
  const Tensor y = checkpoint(f, x);
  CHECK(token.use_count() == 1);
  y.backward({.retain_graph = true});
  y.backward();
  CHECK(same(x.grad(), tensor(64.)));
  CHECK(calls == 2);
  CHECK(token.use_count() == 1);
  CHECK(throws<AutogradError>([&] { y.backward(); }, {"swept before"}));
}

TEST_CASE("a checkpoint is right for captured tensors, to second order") {
  const auto f = [](const Tensors& v) {
    const Tensor derived = v[1] * v[0];
    const Tensors y = checkpoint(
        [w = v[1], derived](const Tensors& u) {
          return Tensors{softmax(u[0] * w) / derived, u[1] * u[0] * derived, u[0], u[0] > 0};
        },
        {v[0], v[0]});
    return y[0] * y[1] + y[2];
  };
  CHECK(matches_differences(f, {tensor({1., 2.}), tensor({0.5, -1.})}));
}

/// The first and the second derivatives of a weighted sum of squares of the outputs.
Tensor two_orders(const Tensors& outputs, const Tensors& variables) {
  Tensor loss = variable(tensor(0.));
  for (const Tensor& y : outputs) loss = loss + sum(y * y * reshape(arange(1, y.numel() + 1), y.shape()));
  Tensors all;
  for (const Tensor& g : grad(loss, variables, {.create_graph = true})) all.push_back(reshape(g, {g.numel()}));
  for (const Tensor& g : grad(sum(concat(all)), variables)) all.push_back(reshape(g, {g.numel()}));
  return detach(concat(all));
}

void check_under_checkpoint(const detail::OpRow& row, const detail::Sample& sample) {
  Draw draw(3);
  Tensors inputs;
  Tensors variables = {variable(tensor(0.))};
  for (const Shape& shape : sample.shapes) {
    const detail::Domain domain = row.input(inputs.size()).domain;
    if (const auto own = row.input(inputs.size()).draw) {
      detail::PartialCall call{row, {}, detail::with_defaults(row, sample.attrs)};
      for (const Shape& each : sample.shapes) call.inputs.emplace_back(detail::TensorType{DType::float64, each});
      const Tensor x = own(call, shape);
      inputs.push_back(domain == detail::Domain::matrix ? variables.emplace_back(variable(x)) : x);
    } else if (domain == detail::Domain::index || domain == detail::Domain::condition) {
      inputs.push_back(draw.integers(shape, 0, 1, domain == detail::Domain::index ? DType::int64 : DType::boolean));
    } else if (!contains(row.dtypes, DType::float64)) {
      inputs.push_back(draw.integers(shape, 1, 7, DType::int64));
    } else {
      inputs.push_back(variables.emplace_back(variable(draw.integers(shape, 1, 7, DType::float64) / 8)));
    }
  }
  const auto f = [&](const Tensors& v) { return run_op(row, v, sample.attrs); };
  manual_seed(1);
  const Tensor plain = two_orders(f(inputs), variables);
  manual_seed(1);
  CHECK(same(two_orders(checkpoint(f, inputs), variables), plain));
}

TEST_CASE("an ignored row of cross_entropy raises no alarm, whatever its memory held before") {
  const Tensor x = variable(zeros({2, 4}));
  const auto loss = [](const Tensor& v) { return cross_entropy(v, tensor({1, 0}), {.ignore_index = 0}); };
  const auto litter = [](int value) {
    Tensors freed;
    for (int64_t i = 0; i < 200; ++i) freed.push_back(full({1 + i % 10}, value, DType::float32));
  };
  litter(1);
  const Tensor y = checkpoint(loss, {x});
  litter(2);
  CHECK(same(grad(y, {x})[0], tensor({{0.25F, -0.75F, 0.25F, 0.25F}, {0.F, 0.F, 0.F, 0.F}})));
}

TEST_CASE("every op has the same derivatives under a checkpoint") {
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const detail::OpRow& row : family.rows) {
      CAPTURE(row.name);
      for (const detail::Sample& sample : row.samples) check_under_checkpoint(row, sample);
    }
  }
}

TEST_CASE("a checkpoint needs no tracked input, and a parameter's hook runs once") {
  const Tensor w = variable(tensor(3.));
  int hooks = 0;
  on_grad_collected(w, [&](const Tensor& /*g*/) { ++hooks; });
  const auto layer = [&](const Tensor& v) { return v * w; };
  checkpoint(layer, checkpoint(layer, tensor(2.))).backward();
  CHECK(same(w.grad(), tensor(12.)));
  CHECK(hooks == 1);
}

TEST_CASE("checkpoints nest, to third order, and the outer one frees the inner one's input") {
  const auto token = std::make_shared<int>();
  const auto square = [](const Tensor& v) { return v * v; };
  const Tensor x = variable(tensor(2.));
  Tensor y = checkpoint([&](const Tensor& v) { return v * checkpoint(square, counted(square(v), token)); }, x);
  CHECK(token.use_count() == 1);
  for (const double derivative : {80., 160., 240.}) {
    y = grad(y, {x}, {.create_graph = true})[0];
    CHECK(same(y, tensor(derivative)));
  }
}

TEST_CASE("a checkpoint draws the same numbers again, and leaves the stream as a plain call does") {
  const auto noisy = [](const Tensor& v) { return v * rand({4}) * randn({4}); };
  const auto nested = [&](const Tensor& v) { return noisy(checkpoint(noisy, v)); };
  const auto run = [](auto f) {
    manual_seed(5);
    const Tensor x = variable(ones({4}));
    const Tensor y = sum(f(x) * rand({4}));
    y.backward();
    return concat({x.grad(), rand({4})});
  };
  CHECK(same(run([&](const Tensor& v) { return checkpoint(nested, v); }),
             run([&](const Tensor& v) { return noisy(noisy(v)); })));
}

TEST_CASE("a checkpoint repeats its draws when another thread drew between them") {
  const auto f = [](const Tensor& v) {
    const Tensor half = v * rand({4});
    std::thread([] { rand({9}); }).join();
    return half * rand({4});
  };
  const Tensor x = variable(ones({4}));
  const Tensor y = checkpoint(f, x);
  sum(y).backward();
  CHECK(same(x.grad(), y));
}

TEST_CASE("a function that does not repeat is an error, not a wrong gradient") {
  const Tensor x = variable(tensor(0.));
  const Tensor weight = tensor(2.);
  const Tensor bias = tensor(1.);
  const auto f = [&](const Tensor& v) { return (v * weight + bias) * (v + 1); };
  const Tensor before_bias = checkpoint(f, x);
  assign(bias, 5);
  CHECK(throws<AutogradError>([&] { before_bias.backward(); }, {"checkpoint", "other values"}));
  const Tensor before_weight = checkpoint(f, x);
  assign(weight, 2);  // the same value, so only its version tells
  CHECK(throws<AutogradError>([&] { before_weight.backward(); }, {"mul", "written in place"}));
}

TEST_CASE("a change that leaves the outputs as they were is an error too") {
  using Unary = std::function<Tensor(const Tensor&)>;
  for (const int64_t rows : {1, 700}) {
    const Tensor x = variable(zeros({rows, 2}));
    double k = 1;
    const Unary number = [&](const Tensor& v) { return tanh(v * k); };
    const Unary column = [&](const Tensor& v) { return v * transpose(stack({ones({rows}), full({rows}, k)})); };
    const Unary result = [&](const Tensor& v) { return exp(v + k) * 0; };
    const Unary nested = [&](const Tensor& v) { return checkpoint(number, v); };
    for (const Unary& f : {number, column, result, nested}) {
      CHECK_NOTHROW(sum(checkpoint(f, x)).backward());
      const Tensor y = sum(checkpoint(f, x));
      ++k;
      CHECK(throws<AutogradError>([&] { y.backward(); }, {"checkpoint", "other values"}));
    }
  }
}

TEST_CASE("a long chain of checkpoints is swept and freed without recursion") {
  const Tensor x = variable(tensor(1.));
  for (const bool swept : {true, false}) {
    Tensor y = x;
    for (int i = 0; i < 20000; ++i) y = checkpoint([](const Tensor& v) { return v * -1; }, y);
    if (swept) y.backward();
  }
  CHECK(same(x.grad(), tensor(1.)));
}

}  // namespace
}  // namespace subgrad::test
