#include <algorithm>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

ProfileRow row_named(const std::vector<ProfileRow>& rows, const std::string& name) {
  const auto found = std::ranges::find(rows, name, &ProfileRow::name);
  REQUIRE(found != rows.end());
  return *found;
}

TEST_CASE("the profiler counts each op, its rule and the optimizer's step once, with their bytes") {
  const Tensor w = variable(ones({3, 5}));
  const Tensor x = ones({2, 3});
  SGD optimizer({w});
  Profiler profiler;
  sum(transpose(matmul(x, w) + matmul(x, w))).backward();
  optimizer.step();
  profiler.stop();
  exp(x);

  const std::vector<ProfileRow> rows = profiler.by_op();
  CHECK(rows.size() == 5);
  const ProfileRow products = row_named(rows, "matmul");
  CHECK(products.forward.calls == 2);
  CHECK(products.forward.bytes == 2 * 4 * (6 + 15 + 10));
  CHECK(products.backward.calls == 2);
  CHECK(products.backward.bytes == 2 * 4 * (10 + 6 + 15));
  CHECK(products.forward.seconds > 0);
  CHECK(row_named(rows, "transpose").forward.bytes == 0);
  CHECK(row_named(rows, "SGD").forward.calls == 1);
}

TEST_CASE("an op belongs to the module whose tensor it takes, or else to the one around its neighbours") {
  const Sequential net{Sequential{Linear(2, 2), relu, Linear(2, 2)}, tanh, Linear(2, 2, {.bias = false})};
  const bool mixed = GENERATE(false, true);
  const Autocast guard(mixed ? DType::bfloat16 : DType::float32);
  const Tensor x = ones({1, 2}, autocast_dtype());
  const Profiler profiler(net);
  reduce_max(net(x)).backward();

  const std::vector<ProfileRow> rows = profiler.by_module();
  const int64_t casts = mixed ? 1 : 0;
  for (const auto& [name, calls] :
       {std::pair{"0.0", 1 + 2 * casts}, {"0", 3 + 4 * casts}, {"2", 1 + casts}, {"", 6 + 5 * casts}}) {
    CAPTURE(name);
    CHECK(row_named(rows, name).forward.calls == calls);
    CHECK(row_named(rows, name).backward.calls == calls);
  }
}

TEST_CASE("name scopes are modules too, and their names stay text in the trace") {
  const ScratchFolder folder;
  const Tensor x = variable(ones({2}));
  const Profiler profiler;
  Tensor y;
  {
    const NameScope outer("a \"b\"\n0.5");
    const NameScope inner("c");
    y = exp(x);
  }
  sum(y).backward();
  CHECK(profiler.by_module().size() == 3);
  CHECK(row_named(profiler.by_module(), "a \"b\"\n0.5/c").backward.calls == 1);
  profiler.save_trace(folder.path("trace.json"));
  CHECK(mentions(
      content_of(folder.path("trace.json")),
      {R"("traceEvents": [)", R"("name": "exp", "cat": "backward", "ph": "X")", R"("module": "a \"b\"\n0.5/c")"}));
  std::ostringstream table;
  table << profiler;
  CHECK(mentions(table.str(), {"forward ms", "backward ms", "\nexp ", "\n(all) "}));
}

TEST_CASE("a profiler does not add the casts that a batch norm under Autocast does without") {
  const Tensor x = channels_last(cast(randn({2, 16, 8, 8}), DType::bfloat16)), row = ones({16});
  const Autocast guard(DType::bfloat16);
  const Profiler profiler;
  CHECK(batch_norm(x, row, row, row, row).dtype() == DType::bfloat16);
  const std::vector<ProfileRow> rows = profiler.by_op();
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].name == "batch_norm");
}

TEST_CASE("the profiler goes on after an op or a rule has thrown") {
  const Tensor x = variable(ones({2}));
  const Profiler profiler;
  CHECK_THROWS(matmul(x, ones({3})));
  const Tensor y = sum(x * x);
  {
    const NoGrad no_grad;
    assign(x, 2);
  }
  CHECK_THROWS(y.backward());
  exp(x);
  CHECK(row_named(profiler.by_op(), "exp").forward.calls == 1);
}

}  // namespace
}  // namespace subgrad::test
