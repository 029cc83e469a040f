#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using NameList = std::vector<std::string>;

TEST_CASE("named tensors keep their order through each change") {
  NamedTensors tensors{{"z", tensor(1)}, {"a", tensor(2)}};
  tensors.add_all(tensors, "m.");
  tensors.set("a", tensor(3));
  CHECK(tensors.erase("z"));
  CHECK(!tensors.erase("z"));
  CHECK(tensors.names() == NameList{"a", "m.z", "m.a"});
  CHECK(tensors.under("m.").names() == NameList{"z", "a"});
  std::vector<int> values;
  for (const auto& [name, x] : tensors) values.push_back(tensors[name].item<int>() * x.item<int>());
  CHECK(values == std::vector{9, 1, 4});
  CHECK(tensors.tensors().back().item<int>() == 2);
}

TEST_CASE("a name that is missing or taken is an error") {
  NamedTensors tensors{{"fc.weight", ones({})}, {"fc.bias", ones({})}};
  CHECK(throws<ValueError>([&] { tensors.at("fc.wieght"); }, {"nearest is \"fc.weight\""}));
  CHECK(throws<ValueError>([] { NamedTensors().at("x"); }, {"\"x\""}));
  CHECK(throws<ValueError>([&] { tensors.add("fc.bias", ones({})); }, {"already", "fc.bias"}));
  CHECK(throws<ValueError>([&] { tensors.add("x", Tensor()); }, {"undefined"}));
  CHECK(throws<ValueError>([&] { tensors.add_all({{"new", ones({})}, {"bias", ones({})}}, "fc."); }, {"fc.bias"}));
  CHECK(tensors.size() == 2);
}

TEST_CASE("assign_by_name lists every fault and changes nothing, unless it is not strict") {
  const NamedTensors model{{"a", variable(zeros({2}))}, {"b", zeros({2})}, {"c", zeros({1})}, {"d", zeros({1})}};
  const NamedTensors file{{"a", ones({2}, DType::float64)}, {"b", ones({1})}, {"e", ones({})}};
  CHECK(throws<ValueError>([&] { assign_by_name(model, file); },
                           {"missing \"c\"", "missing \"d\"", "extra \"e\"", "\"b\": expected [2], found [1]"}));
  CHECK(same(model["a"], zeros({2})));

  const LoadReport report = assign_by_name(model, file, {.strict = false});
  CHECK(report.missing == NameList{"c", "d"});
  CHECK(report.extra == NameList{"e"});
  CHECK(report.misshapen == NameList{"b"});
  CHECK(same(model["a"], ones({2})));
  CHECK(same(model["b"], zeros({2})));
}

TEST_CASE("assign_by_name changes nothing if a target cannot be written") {
  const NamedTensors model{{"a", zeros({2})}, {"b", broadcast_to(zeros({}), {2})}};
  CHECK(throws<ValueError>(
      [&] {
        assign_by_name(model, {{"a", ones({2})}, {"b", ones({2})}});
      },
      {"\"b\"", "broadcast"}));
  CHECK(same(model["a"], zeros({2})));
}

TEST_CASE("assign_by_name needs tied weights under one name only, and can swap two tensors") {
  const Tensor table = zeros({2, 3});
  CHECK(assign_by_name({{"in", table}, {"out", transpose(table)}}, {{"in", ones({2, 3})}}).complete());
  CHECK(assign_by_name({{"all", table}, {"row", table[0]}}, {{"row", ones({3})}}, {.strict = false}).missing ==
        NameList{"all"});
  const Tensor other = zeros({2, 3});
  assign_by_name({{"a", table}, {"b", other}}, {{"a", other}, {"b", table}});
  CHECK(same(table, zeros({2, 3})));
  CHECK(same(other, ones({2, 3})));
}

TEST_CASE("the report names a value that another one for the same elements replaced") {
  const Tensor table = zeros({2, 2});
  const Tensor value = tensor({{1.f, 2.f}, {3.f, NAN}});
  const NamedTensors tied{{"in", table}, {"bias", zeros({1})}, {"out", table}};
  const LoadReport report = assign_by_name(tied, {{"out", value}, {"bias", ones({1})}, {"in", value + 1}});
  CHECK(report.overwritten == NameList{"out"});
  CHECK(report.complete());
  CHECK(same(table, value + 1));

  const auto overwritten = [&](const Tensor& view, const Tensor& its_value) {
    return assign_by_name({{"table", table}, {"view", view}}, {{"table", value}, {"view", its_value}}).overwritten;
  };
  CHECK(overwritten(table, cast(value, DType::float64) + 1e-12).empty());
  CHECK(overwritten(transpose(table), transpose(value)).empty());
  CHECK(overwritten(transpose(table), value) == NameList{"table"});
  CHECK(overwritten(table[1], value[1]).empty());
  CHECK(overwritten(table[1], value[0]) == NameList{"table"});
  CHECK(assign_by_name({{"a", table[0]}, {"b", table[1]}}, {{"a", ones({2})}, {"b", zeros({2})}}).overwritten.empty());
}

TEST_CASE("load_safetensors reads large tensors into views of any dtype, and finds a tie that differs in one element") {
  const ScratchFolder folder;
  const Tensor value = reshape(arange(3 * 7 * 40'001), {3, 7, 40'001});
  const Tensor changed = where(value == 700'000, 0, value);
  write_safetensors(folder.path("w"), {{"in", changed}, {"out", value}, {"again", value}, {"flags", value > 500'000}});
  const Tensor table = transpose(zeros({40'001, 7, 3}), 0, 2);
  const Tensor flags = zeros(value.shape(), DType::boolean);
  NamedTensors targets{{"in", table}, {"out", table}, {"again", table}};

  CHECK(throws<ValueError>([&] { load_safetensors(targets, folder.path("w")); }, {"extra \"flags\""}));
  CHECK(same(table, zeros(value.shape())));
  targets.add("flags", flags);
  CHECK(load_safetensors(targets, folder.path("w")).overwritten == NameList{"in"});
  CHECK(same(table, cast(value, DType::float32)));
  CHECK(same(flags, value > 500'000));
}

TEST_CASE("loading a weight that a pending backward needs makes that backward an error") {
  const Tensor w = variable(ones({2}));
  const Tensor loss = sum(w * w);
  assign_by_name({{"w", w}}, {{"w", zeros({2})}});
  CHECK_THROWS_AS(loss.backward(), AutogradError);
}

}  // namespace
}  // namespace subgrad::test
