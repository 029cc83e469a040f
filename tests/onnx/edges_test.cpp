// Nodes at the ranks, sizes and scales that ONNX's node tests leave out.

#include "onnx/models.hpp"

namespace subgrad::test {
namespace {

using detail::onnx::Attributes;
using Picks = std::vector<int64_t>;

/// The result of one node, which must be the same for constants as for feeds of free sizes. An undefined input is left
/// out.
Tensor result_of(const char* op, int64_t opset, const std::vector<Tensor>& inputs, const Attributes& attrs = {}) {
  NodeDef node{op, {}, {"y"}, attrs};
  NamedTensors values;
  std::vector<Graph::Input> ports;
  for (const Tensor& x : inputs) {
    node.inputs.push_back(x.defined() ? detail::text("x", node.inputs.size()) : "");
    if (!x.defined()) continue;
    values.add(node.inputs.back(), x);
    // The length of a list of settings stays known.
    const bool is_free = ports.empty() || node.op == "Einsum";
    ports.push_back({node.inputs.back(), is_free ? Shape::filled(x.shape().size(), any_size) : x.shape(), x.dtype()});
  }
  const NoGrad untracked;
  Tensor y = detail::onnx::import_model(model_of(opset, {}, {node}, values), {}).run()["y"];
  CHECK(same(detail::onnx::import_model(model_of(opset, ports, {node}), {}).run(values)["y"], y));
  return y;
}

/// The elements that a nearest Resize takes from `length`, for a scale or for a size.
Picks picks(int64_t opset, int64_t length, const Tensor& target, const char* coordinates, const char* rounding) {
  const bool is_scale = is_floating(target.dtype());
  return result_of("Resize", opset, {arange(length), {}, is_scale ? target : Tensor(), is_scale ? Tensor() : target},
                   {{"coordinate_transformation_mode", coordinates}, {"nearest_mode", rounding}})
      .to_vector<int64_t>();
}

Tensor bytes(const Tensor& values) { return cast(values, DType::uint8); }

TEST_CASE("a nearest Resize picks the elements that ONNX Runtime 1.32 picks") {
  CHECK(picks(18, 7, tensor({int64_t{9}}), "half_pixel", "floor") == Picks{0, 0, 1, 2, 3, 3, 4, 5, 6});
  CHECK(picks(18, 10, tensor({0.4F}), "asymmetric", "floor") == Picks{0, 2, 5, 7});
  CHECK(picks(18, 10, tensor({0.8F}), "asymmetric", "floor") == Picks{0, 1, 2, 3, 5, 6, 7, 8});
  CHECK(picks(18, 10, tensor({0.6F}), "asymmetric", "ceil") == Picks{0, 2, 4, 5, 7, 9});
  CHECK(picks(18, 5, tensor({1.2F}), "half_pixel", "round_prefer_floor") == Picks{0, 1, 2, 2, 3, 4});
  CHECK(picks(18, 10, tensor({0.8F}), "pytorch_half_pixel", "round_prefer_ceil") == Picks{0, 1, 3, 4, 5, 6, 8, 9});
  CHECK(picks(18, 20, tensor({int64_t{6}}), "half_pixel", "round_prefer_ceil") == Picks{1, 5, 8, 11, 15, 18});
  CHECK(picks(19, 9, tensor({0.4F}), "half_pixel_symmetric", "floor") == Picks{1, 4, 6});
  CHECK(picks(18, 9, tensor({0.4F}), "align_corners", "floor") == Picks{0, 4, 8});
  CHECK(picks(18, 14, tensor({int64_t{18}}), "asymmetric", "floor") ==
        Picks{0, 0, 1, 2, 3, 3, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11, 12, 13});
  CHECK(picks(18, 4, tensor({1.2F}), "asymmetric", "floor") == Picks{0, 1, 2, 3});
}

TEST_CASE("a nearest Resize of 224 to 288 lands on each whole coordinate") {
  Picks expected(288);
  for (int64_t i = 0; i < 288; ++i) expected[i] = i * 224 / 288;
  CHECK(picks(13, 224, tensor({int64_t{288}}), "asymmetric", "floor") == expected);
}

TEST_CASE("before opset 11 a nearest Resize rounds up where it shrinks, and down where it grows") {
  CHECK(same(result_of("Resize", 10, {tensor({1.F, 2.F, 3.F, 4.F}), tensor({0.6F})}), tensor({1.F, 3.F})));
  for (const auto& [op, opset] : {std::pair{"Resize", 10}, std::pair{"Upsample", 9}})
    CHECK(result_of(op, opset, {arange(6), tensor({1.6F})}).to_vector<int64_t>() == Picks{0, 0, 1, 1, 2, 3, 3, 4, 5});
}

TEST_CASE("a scale that leaves the shape as it is interpolates nothing") {
  const Tensor x = tensor({1.F, 5.F, 2.F});
  CHECK(same(result_of("Resize", 19, {x, {}, tensor({1.2F})}, {{"mode", "linear"}}), x));
}

TEST_CASE("Col2Im adds the blocks where they overlap, and drops what lies in the padding") {
  const Tensor columns = reshape(tensor({1.F, 2.F, 4.F, 8.F, 16.F, 32.F}), {1, 2, 3});
  const auto sizes = [](int64_t rows, int64_t cols) { return tensor({rows, cols}); };
  CHECK(same(result_of("Col2Im", 18, {columns, sizes(1, 3), sizes(1, 2)}, {{"pads", Ints{0, 1, 0, 0}}}),
             reshape(tensor({10.F, 20.F, 32.F}), {1, 1, 1, 3})));
}

TEST_CASE("BatchNormalization takes a vector for a batch with one channel") {
  const std::vector<Tensor> inputs{tensor({1.F, 5.F}), tensor({3.F}), tensor({10.F}), tensor({1.F}), tensor({16.F})};
  CHECK(same(result_of("BatchNormalization", 15, inputs, {{"epsilon", 0.0}}), tensor({10.F, 13.F})));
  CHECK(
      same(result_of("BatchNormalization", 15, inputs, {{"epsilon", 0.0}, {"training_mode", 1}}), tensor({7.F, 13.F})));
}

TEST_CASE("BatchNormalization that trains on one value a channel gives the bias") {
  const Tensor bias = tensor({10.F, 20.F});
  const std::vector<Tensor> inputs{tensor({1.F, 5.F}, {1, 2}), ones({2}), bias, zeros({2}), ones({2})};
  CHECK(same(result_of("BatchNormalization", 15, inputs, {{"training_mode", 1}}), reshape(bias, {1, 2})));
}

TEST_CASE("MatMulInteger takes a vector on either side, with zero points") {
  const Tensor vector = bytes(tensor({2, 3}));
  const Tensor matrix = bytes(tensor({{1, 2}, {3, 4}}));
  for (const Tensor& one : {bytes(tensor(1)), bytes(ones({1}))}) {
    CHECK(same(result_of("MatMulInteger", 10, {vector, matrix, one, vector}), tensor({1, 1})));
    CHECK(same(result_of("MatMulInteger", 10, {matrix, vector, one, one}), tensor({2, 8})));
    CHECK(same(result_of("MatMulInteger", 10, {vector, vector, one, one}), tensor(5)));
  }
}

TEST_CASE("in Einsum an axis of size 1 broadcasts, and no other") {
  const auto einsum = [](const char* equation, const std::vector<Tensor>& inputs) {
    return result_of("Einsum", 12, inputs, {{"equation", equation}});
  };
  const Tensor column = tensor({1.F, 10.F}, {2, 1});
  const Tensor row = tensor({2.F, 3.F}, {1, 2});
  const Tensor matrix = tensor({{1.F, 2.F}, {3.F, 4.F}});
  CHECK(same(einsum("ij,jk->ik", {column, matrix}), tensor({{4.F, 6.F}, {40.F, 60.F}})));
  CHECK(same(einsum("ij,jk->ik", {matrix, row}), tensor({{6.F, 9.F}, {14.F, 21.F}})));
  CHECK(same(einsum("ij,ij->", {column, row}), tensor(55.F)));
  CHECK(same(einsum("ij,ij,ij->i", {column, row, matrix}), tensor({8.F, 180.F})));
  CHECK(same(einsum("ij,jk->ik", {column, ones({0, 3})}), zeros({2, 3})));
  CHECK(throws<IoError>([&] { einsum("ij,ij->", {ones({2, 3}), ones({3, 2})}); }, {"does not broadcast"}));
}

TEST_CASE("a bound of Clip with one element is a scalar") {
  CHECK(same(result_of("Clip", 13, {tensor(5.F), zeros({1}), ones({1})}), tensor(1.F)));
}

TEST_CASE("a scattered mean of integers is rounded down, and its total cannot overflow") {
  const Tensors inputs{tensor({int64_t{-3}, INT64_MAX}), tensor({int64_t{0}, int64_t{-1}}),
                       tensor({int64_t{0}, INT64_MAX - 1})};
  CHECK(same(result_of("ScatterElements", 29, inputs, {{"reduction", "mean"}}), tensor({int64_t{-2}, INT64_MAX - 1})));
}

TEST_CASE("Compress passes over the conditions beyond the axis") {
  CHECK(same(result_of("Compress", 11, {tensor({1.F, 2.F}), tensor({false, true, true})}), tensor({2.F})));
}

TEST_CASE("each empty tuple of GatherND takes the whole input") {
  CHECK(same(result_of("GatherND", 13, {tensor({1.F, 2.F}), zeros({2, 0}, DType::int64)}),
             tensor({{1.F, 2.F}, {1.F, 2.F}})));
}

}  // namespace
}  // namespace subgrad::test
