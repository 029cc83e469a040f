#include <set>

#include "ops/table/samples.hpp"

namespace subgrad::test {
namespace {

/// The shapes of a sample as images: with axes in front of those that have the rank of the first.
std::vector<Shape> as_images(const std::vector<Shape>& shapes) {
  std::vector<Shape> images = shapes;
  for (Shape& shape : images) {
    if (shape.size() != shapes[0].size() || shape.size() >= 4) continue;
    Shape longer(std::span<const int64_t>(Shape{2, 3, 2, 3}).first(4 - shape.size()));
    longer.append(shape);
    shape = longer;
  }
  return images;
}

TEST_CASE("every op that takes images gives the same values and gradients when they are channels-last") {
  std::set<std::string> tried;
  for_each_call([&](const Call& call) {
    Tensors inputs;
    Tensors expected;
    try {
      inputs = call.inputs(as_images(call.sample.shapes), Values::tied, DType::float32);
      expected = results_and_gradients(call, inputs);
    } catch (const Error&) {
      return;
    }
    for (size_t moved = 0; moved <= inputs.size(); ++moved) {
      CAPTURE(moved);
      Tensors last = inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].rank() == 4 && (i == moved || moved == inputs.size())) last[i] = channels_last(inputs[i]);
      }
      for (const bool create_graph : {false, true})
        check_all_close(results_and_gradients(call, last, create_graph), expected);
    }
    if (!inputs.empty() && inputs[0].rank() == 4) tried.insert(call.row.name);
  });
  CHECK(tried.size() > 95);
}

TEST_CASE("channels-last carries through the layers of an image model, and back through their gradients") {
  Draw draw(1);
  const Tensor images = variable(draw.tensor({2, 3, 6, 6}, DType::float32, Fill::noise));
  const Tensor last = channels_last(images);
  CHECK(last.strides() == Strides{108, 1, 18, 3});
  CHECK(same(last, detach(images)));

  const Tensor weight = draw.tensor({4, 3, 3, 3}, DType::float32, Fill::noise);
  Tensor y = conv2d(last, weight, {.padding = 1});
  bool came_back_last = false;
  const auto hook = on_grad(y, [&](const Tensor& gradient) { came_back_last = is_channels_last(gradient); });
  for (const Layer& layer :
       {Layer(BatchNorm(4)), Layer(relu), Layer([](const Tensor& x) {
          return ones({4, 1, 1}) * x + x;
        }),
        Layer([](const Tensor& x) { return cast(x, DType::bfloat16); }), Layer(MaxPool2d(2)), Layer(AvgPool2d(3))}) {
    y = layer(y);
    CHECK(is_channels_last(y));
  }
  CHECK(grad(sum(y), {images})[0].is_contiguous());
  CHECK(came_back_last);
  CHECK(!is_channels_last(contiguous(y)));
}

TEST_CASE("a view that has the strides of channels-last still gives row-major results") {
  const Tensor pixels = permute(ones({2, 5, 5, 3}), {0, 3, 1, 2});
  CHECK(!is_channels_last(pixels));
  CHECK(relu(pixels).is_contiguous());
  CHECK(conv2d(pixels, ones({4, 3, 3, 3})).is_contiguous());
  CHECK(throws<ShapeError>([] { channels_last(ones({3, 4, 4})); }, {"channels_last", "[3, 4, 4]"}));
}

TEST_CASE("one call puts a model in channels-last, and leaves its tensors and the original alone") {
  const Sequential net{Sequential{Conv2d(3, 4, 3), relu}, Conv2d(4, 5, 1)};
  const Sequential last = channels_last(net);
  const Tensor x = Draw(2).tensor({2, 3, 5, 6}, DType::float32, Fill::noise);
  CHECK(is_channels_last(last(x)));
  CHECK(net(x).is_contiguous());
  CHECK(same(last(x), about(detach(net(x)), 1e-5)));
  sum(last(x)).backward();
  for (const Tensor& parameter : net.parameters()) CHECK(parameter.grad().is_contiguous());
  CHECK(last(x[0]).shape() == Shape{5, 3, 4});
}

}  // namespace
}  // namespace subgrad::test
