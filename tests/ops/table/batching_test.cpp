// `vmap` of every op in the table, against a loop over the examples.

#include <subgrad/autograd/engine/observer.hpp>
#include <subgrad/ops/table/batching.hpp>

#include <map>
#include <set>

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

/// It equals no size in most samples, so an axis of examples in the wrong place shows.
constexpr int64_t batch_size = 6;

using ListFunction = std::function<Tensors(const Tensors&)>;

/// The inputs of several examples, of which only those in the bit set `mapped` differ.
struct Batch {
  Batch(const Call& call, size_t mapped, Values values, DType dtype) {
    std::vector<Tensors> examples;
    for (int64_t i = 0; i < batch_size; ++i) examples.push_back(call.inputs(values, dtype));
    for (size_t input = 0; input < examples[0].size(); ++input) {
      Tensors all;
      for (const Tensors& example : examples) all.push_back(example[input]);
      axes.push_back((mapped >> input & 1U) != 0 ? std::optional<int64_t>(0) : unmapped);
      inputs.push_back(axes.back() ? stack(all) : all[0]);
    }
    // An op without inputs still needs the number of examples.
    inputs.push_back(zeros({batch_size}, DType::int32));
    axes.emplace_back(0);
    inputs = as_variables(inputs);
  }

  Tensors mapped(const ListFunction& f) const { return vmap(f, {.in_axes = axes})(inputs); }

  /// Nothing if the sizes of the results depend on the data.
  std::optional<Tensors> looped(const ListFunction& f) const {
    std::vector<Tensors> results;
    for (int64_t i = 0; i < batch_size; ++i) {
      Tensors example = inputs;
      for (size_t input = 0; input < inputs.size(); ++input)
        example[input] = axes[input] ? inputs[input][i] : inputs[input];
      const Tensors own = f(example);
      results.resize(own.size());
      for (size_t output = 0; output < own.size(); ++output) {
        results[output].push_back(own[output]);
        if (own[output].shape() != results[output][0].shape()) return std::nullopt;
      }
    }
    Tensors stacks;
    for (const Tensors& all : results) stacks.push_back(stack(all));
    return stacks;
  }

  Tensors inputs;
  std::vector<std::optional<int64_t>> axes;
};

/// Counts the calls of each op.
struct Calls final : detail::Observer {
  void on_call(const detail::OpCall& call) override { ++counts[call.name]; }
  std::map<std::string, int> counts;
};

/// The values of `results`, and then their gradients for those of `inputs` that are tracked.
Tensors with_gradients(const Tensors& results, Tensors inputs) {
  std::erase_if(inputs, [](const Tensor& x) { return !x.requires_grad(); });
  Tensors all;
  for (const Tensor& y : results) {
    all.push_back(detach(y));
    if (!y.requires_grad()) continue;
    const Tensor g = to(Draw(2).tensor(y.shape(), y.dtype(), Fill::ties), y.device());
    for (const Tensor& gradient : grad(y, inputs, {g, false, true})) all.push_back(gradient);
  }
  return all;
}

ListFunction on_own_inputs(const Call& call) {
  return [&call](const Tensors& inputs) { return call({inputs.begin(), inputs.end() - 1}); };
}

void check_against_loop(const Call& call, const Batch& batch) {
  const ListFunction op = on_own_inputs(call);
  const std::optional<Tensors> expected = batch.looped(op);
  if (!expected) {
    CHECK(throws<ShapeError>([&] { batch.mapped(op); }, {"vmap", "depend on the data"}));
    return;
  }
  const Tensors actual = batch.mapped(op);
  if (call.row.random) {
    REQUIRE(actual.size() == expected->size());
    CHECK((actual[0].shape() == (*expected)[0].shape() && actual[0].dtype() == (*expected)[0].dtype()));
    return;
  }
  check_all_close(with_gradients(actual, batch.inputs), with_gradients(*expected, batch.inputs));

  INFO("the gradients of each example");
  const ListFunction inside = [&](const Tensors& inputs) { return with_gradients(op(inputs), inputs); };
  check_all_close(batch.mapped(inside), batch.looped(inside).value());
}

TEST_CASE("vmap of every op is its loop, with gradients around it and inside it, whichever inputs are mapped") {
  for_each_call([](const Call& call) {
    const size_t all = (size_t{1} << call.sample.shapes.size()) - 1;
    std::set<size_t> choices{all};
    for (size_t input = 0; input < call.sample.shapes.size(); ++input) choices.insert(size_t{1} << input);
    for (const size_t mapped : choices) {
      CAPTURE(mapped);
      check_against_loop(call, Batch(call, mapped, Values::generic, DType::float64));
    }
    check_against_loop(call, Batch(call, all, Values::tied, DType::float32));
  });
}

TEST_CASE("a row that names a rule is not looped") {
  for_each_call([](const Call& call) {
    // These two come with the rows of whole families, and decline the calls that they do not fit.
    const bool may_decline = call.row.batch == detail::batch::elementwise
                                 ? call.sample.attrs.has("axis")
                                 : call.row.batch == detail::batch::along_axes && call.sample.shapes.size() > 1;
    if (call.row.batch == nullptr || may_decline) return;
    const Batch batch(call, SIZE_MAX, Values::generic, DType::float64);
    Calls calls;
    batch.mapped(on_own_inputs(call));
    // A loop makes one call for each example, besides the one that is recorded.
    CHECK(calls.counts[call.row.name] <= batch_size);
  });
}

TEST_CASE("an op without a rule is batched through its parts, unless it has a gradient or a kernel of its own") {
  const auto calls_without_rule = [](const char* name, const Attrs& attrs, const Tensors& inputs) {
    // The table is not const itself, and the row gets its rule back.
    const detail::ScopedValue<detail::BatchRule> no_rule(const_cast<OpRow*>(detail::find_op(name))->batch, nullptr);
    const ListFunction op = [&](const Tensors& x) { return detail::run_op(*detail::find_op(name), x, attrs); };
    const Tensors variables = as_variables(inputs);
    Calls calls;
    const Tensor y = vmap(op)(variables)[0];
    const int count = calls.counts[name];
    Tensors each;
    for (int64_t i = 0; i < batch_size; ++i) {
      Tensors example;
      for (const Tensor& x : variables) example.push_back(x[i]);
      each.push_back(op(example)[0]);
    }
    check_all_close(with_gradients({y}, variables), with_gradients({stack(each)}, variables));
    return count;
  };
  const Tensor x = randn({batch_size, 4, 3});
  CHECK(calls_without_rule("norm", {{"p", HUGE_VAL}}, {x}) == 1);
  CHECK(calls_without_rule("cross_entropy", {}, {x, softmax(x * 2)}) == 1);
  CHECK(calls_without_rule("cross_entropy", {}, {x, randint(0, 3, {batch_size, 4})}) == 1 + batch_size);
  CHECK(calls_without_rule("sort", {}, {x}) == 1 + batch_size);
  CHECK(calls_without_rule("tril", {}, {x}) == 1 + batch_size);
}

}  // namespace
}  // namespace subgrad::test
