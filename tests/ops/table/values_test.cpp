// Every op in the table gives the same values and gradients however it is called.

#include <subgrad/autograd/engine/observer.hpp>

#include <set>

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("every op has a name of its own, a summary and samples") {
  std::set<std::string> names;
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const OpRow& row : family.rows) {
      CAPTURE(row.name);
      CHECK(names.insert(row.name).second);
      CHECK(std::string_view(row.summary).ends_with('.'));
      CHECK_FALSE(row.samples.empty());
    }
  }
}

/// The float64 result as `dtype`. An integer wraps, and has its limits in place of the infinities.
Tensor narrowed(const Tensor& x, DType dtype) {
  Reals values = values_of(x);
  for (Real& value : values) {
    if (!is_floating(dtype) && std::isinf(value)) value = value > 0 ? highest(dtype) : lowest(dtype);
  }
  return tensor_of(values, x.shape(), dtype);
}

void check_dtype(const Call& call, DType dtype) {
  CAPTURE(dtype);
  Tensors inputs = call.inputs(is_floating(dtype) ? Values::eighths : Values::small, dtype);
  Tensors wide = inputs;
  bool takes_values = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (call.domain(i) == Domain::condition || call.domain(i) == Domain::index) continue;
    wide[i] = cast(inputs[i], call.taken(DType::float64));
    inputs[i] = cast(inputs[i], dtype);
    takes_values = true;
  }
  if (!takes_values) return;
  if (!contains(call.row.dtypes, dtype)) {
    CHECK_THROWS_AS(call(inputs), DTypeError);
    return;
  }
  // True has all its bits set, so the integer like it is -1.
  if (call.is("bitwise_not") && dtype == DType::boolean) wide[0] = -wide[0];
  const Tensors actual = results_and_gradients(call, inputs);
  const Tensors expected = results_and_gradients(call, wide);
  // Other dtypes may draw other random numbers.
  for (size_t result = 0; result < actual.size() && !call.row.random; ++result) {
    CAPTURE(result);
    const DType got = actual[result].dtype();
    const DType coarsest = is_floating(dtype) && is_floating(got) && ulp(1, dtype) > ulp(1, got) ? dtype : got;
    check_close(actual[result], narrowed(expected.at(result), got), coarsest, item_size(coarsest) == 2 ? 4 : 16);
  }
}

TEST_CASE("every op gives its float64 result in each dtype that it takes, and refuses the rest") {
  for_each_call([](const Call& call) {
    for (const DType dtype : all_dtypes) CHECK_NOTHROW(check_dtype(call, dtype));
  });
}

TEST_CASE("every op gives the same under any strides") {
  for_each_call([](const Call& call) {
    for (const Placement placement : all_placements) {
      CAPTURE(static_cast<int>(placement));
      Tensors strided = call.inputs(Values::eighths, DType::float32);
      Tensors dense;
      for (Tensor& x : strided) dense.push_back(clone(x = placed(x, placement)));
      const Placement upstream = placement == Placement::broadcast ? Placement::dense : placement;
      check_all_close(results_and_gradients(call, strided, false, upstream), results_and_gradients(call, dense));
    }
  });
}

TEST_CASE("every op gives the same on each ISA") {
  for_each_call([](const Call& call) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Tensors inputs = call.inputs(Values::eighths, dtype);
      const Tensors expected = results_and_gradients(call, inputs);
      on_each_isa([&] { check_all_close(results_and_gradients(call, inputs), expected); });
    }
  });
}

/// False if the op refuses the shapes.
bool check_empty(const Call& call) {
  CAPTURE(call.sample.shapes);
  const Tensors inputs = call.inputs(Values::generic);
  Tensors results;
  try {
    results = call(inputs);
  } catch (const ShapeError&) {
    return false;
  } catch (const ValueError&) {
    return false;
  }
  const Tensors all = results_and_gradients(call, inputs);
  check_all_close(results_and_gradients(call, inputs, true), all);
  // Nothing flows back from no elements.
  for (size_t i = results.size(); i < all.size() && results.front().numel() == 0; ++i)
    CHECK_THAT(all[i], CloseTo(zeros_like(all[i])));
  return true;
}

/// The sample with 0 in place of each `size`.
detail::Sample emptied(detail::Sample sample, int64_t size) {
  const auto empty = [&](Shape shape) {
    std::replace(shape.begin(), shape.end(), size, int64_t{0});
    return shape;
  };
  for (Shape& shape : sample.shapes) shape = empty(shape);
  if (sample.attrs.has("shape")) sample.attrs.set("shape", empty(sample.attrs.integers("shape")));
  return sample;
}

TEST_CASE("every op takes an empty axis, forward and backward") {
  std::map<std::string, bool> took_one;
  for_each_call([&](const Call& call) {
    std::set<int64_t> sizes;
    for (const Shape& shape : call.sample.shapes) sizes.insert(shape.begin(), shape.end());
    for (const int64_t size : sizes)
      took_one[call.row.name] |= check_empty({call.row, emptied(call.sample, size), call.draw});
    if (call.sample.shapes.empty() || call.sample.shapes[0].empty()) return;
    detail::Sample no_batch = call.sample;
    no_batch.shapes[0][0] = 0;
    took_one[call.row.name] |= check_empty({call.row, no_batch, call.draw});
  });
  for (const auto& entry : took_one) {
    CAPTURE(entry.first);
    CHECK(entry.second);
  }
}

struct Watcher final : detail::Observer {
  void on_call(const detail::OpCall& call) override { calls.push_back(call); }

  std::vector<detail::OpCall> calls;
};

TEST_CASE("every op is observed once, and running its row repeats the call") {
  for_each_call([](const Call& call) {
    const Tensors inputs = as_variables(call.inputs(Values::tied, DType::float32));
    Watcher watcher;
    const Tensors results = call(inputs);
    CHECK((call.row.random || random_state() == RandomState{.seed = 1}));
    CHECK((call.row.outputs == 0 || std::ssize(results) == call.row.outputs));
    REQUIRE(watcher.calls.size() == 1);
    const detail::OpCall seen = watcher.calls.front();
    REQUIRE(call.is(seen.name));
    manual_seed(1);
    const Tensors repeated = detail::run_op(call.row, seen.inputs, seen.attrs);
    REQUIRE(repeated.size() == results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      CHECK(same(seen.outputs.at(i), results[i]));
      CHECK(same(repeated[i], results[i]));
    }
  });
}

}  // namespace
}  // namespace subgrad::test
