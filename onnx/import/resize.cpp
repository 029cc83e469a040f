// Resizing and sampling, one axis at a time. Coordinates are float64, except where they pick the nearest element: there
// the last bit decides, so they are float32 and round at each step as ONNX Runtime's do.

#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {
namespace {

struct Axis {
  int64_t index;
  Value input;
  Value output;
  Value scale;
};

Value real(Value x) { return cast(x, DType::float64); }
Value single(Value x) { return cast(x, DType::float32); }
Value whole(const char* rounding, Value x) { return cast(call(rounding, {x}), DType::int64); }
Value inside(Value places, const Axis& axis) { return maximum(minimum(places, axis.input - 1), 0); }

/// An optional input may also be left out by making it empty.
Value given(Value x) { return x && !count(x).is(0) ? x : Value(); }

std::vector<Axis> axes_of(const Node& n) {
  const Value x = n[0];
  const Ints indices = n.has("axes") ? n.get<Ints>("axes") : axes_between(0, x.rank());
  const Value input = take(sizes(x), integers(indices), 0);
  Value scales;
  Value output = given(n.optional(3));
  if (output) {
    scales = real(output) / real(input);
    const std::string policy = n.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (policy != "stretch") {
      scales = call("ones_like", {scales}) * call(policy == "not_larger" ? "reduce_min" : "reduce_max", {scales});
      output = whole("floor", real(single(input) * single(scales)) + 0.5);
    }
  } else {
    ValueList listed;
    if (n.opset < 9) {
      for (const double scale : n.get<std::vector<double>>("scales"))
        listed.push_back(trailing(constant(scale, DType::float32), 1));
    }
    scales = n.opset < 9 ? concat(listed, 0) : n[n.opset < 11 ? 1 : 2];
    // In float32, as the scales are: 10 times the float 0.7 is to be 7.
    output = whole("floor", single(input) * scales);
  }
  // As in ONNX Runtime, scales that are too near 1 to change the shape change nothing. With `antialias` that holds for
  // each axis alone.
  const Value growth = call("abs", {output - input});
  std::vector<Axis> axes;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const Value scale = entry(real(scales), i);
    const Value unchanged = equal(n.flag("antialias") ? entry(growth, i) : call("sum", {growth}), 0);
    axes.push_back(
        {x.axis(indices[i]), entry(input, i), entry(output, i), scale.is(1) ? scale : where(unchanged, 1, scale)});
  }
  return axes;
}

/// Where in the input each element of the output lies.
Value coordinates(const Node& n, const Axis& axis, bool is_nearest) {
  const std::string mode =
      n.opset < 11
          ? "asymmetric"
          : n.choice(
                "coordinate_transformation_mode",
                "half_pixel half_pixel_symmetric pytorch_half_pixel tf_half_pixel_for_nn align_corners asymmetric");
  const DType dtype = is_nearest ? DType::float32 : DType::float64;
  const Value place = cast(iota(axis.output), dtype);
  const Value input = cast(axis.input, dtype);
  const Value output = cast(axis.output, dtype);
  const Value scale = cast(axis.scale, dtype);
  const Value exact = input * scale;
  if (mode == "asymmetric") return place / scale;
  if (mode == "align_corners") {
    // Before opset 19, ONNX's tests interpolate to the input's length times the scale even if that is a fraction.
    return where(axis.output > 1, place * (input - 1) / ((n.opset < 19 && !is_nearest ? exact : output) - 1), 0);
  }
  if (mode == "tf_half_pixel_for_nn") return where(equal(scale, 1), place, (place + 0.5) / scale);
  if (mode == "half_pixel_symmetric")
    return cast(real(input / 2 * (1 - output / exact)) + (real(place) + 0.5) / real(scale) - 0.5, dtype);
  const Value centre = (place + 0.5) / scale - 0.5;
  return mode == "half_pixel" ? centre : where(axis.output > 1, centre, 0);
}

Value nearest(const Node& n, Value at, const Axis& axis) {
  // Before opset 11 there is no choice, and an axis that shrinks rounds up.
  if (n.opset < 11) return where(axis.scale < 1, whole("ceil", at), whole("floor", at));
  const std::string mode = n.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
  if (mode == "floor" || mode == "ceil") return whole(mode.c_str(), at);
  constexpr double tie = 1e-6;  // a coordinate this near to a half counts as one
  return mode == "round_prefer_floor" ? whole("ceil", real(at) - (0.5 + tie)) : whole("floor", real(at) + (0.5 + tie));
}

/// Keys' cubic kernel at a distance.
Value cubic(Value d, double a) {
  return where(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

Value interpolated(const Node& n, Value x, const Axis& axis, Value places, bool is_cubic) {
  const Value at = trailing(places, 1);
  // Against aliasing, the kernel is widened by as much as the axis shrinks.
  const Value squeeze = n.flag("antialias") ? minimum(axis.scale, 1) : constant(1, DType::float64);
  const Value radius = whole("ceil", (is_cubic ? 2 : 1) / squeeze);
  const Value taps = whole("floor", at) + (iota(radius * 2) - radius + 1);
  const Value distance = call("abs", {real(taps) - at}) * squeeze;
  Value weights = is_cubic ? cubic(distance, n.real("cubic_coeff_a", -0.75)) : maximum(1 - distance, 0);
  if (n.flag("exclude_outside")) weights = where(equal(taps, inside(taps, axis)), weights, 0);
  weights = weights / call("sum", {weights}, {{"axes", Ints{1}}, {"keepdims", true}});
  // An inf beside an element that is hit exactly must not reach the result.
  const Value factors = trailing(cast(weights, x.dtype()), x.rank() - 1 - axis.index);
  const Value terms = where(equal(factors, 0), 0, take(x, inside(taps, axis), axis.index)) * factors;
  return call("sum", {terms}, {{"axes", Ints{axis.index + 1}}});
}

Value resize(const Node& n) {
  if (n.opset < 7) unsupported("before opset 7");
  const std::string mode = n.choice("mode", "nearest linear cubic");
  if (mode != "nearest" && !is_floating(n[0].dtype())) unsupported("that interpolates integers");
  Value y = n[0];
  for (const Axis& axis : axes_of(n)) {
    const Value at = coordinates(n, axis, mode == "nearest");
    if (axis.scale.is(1)) continue;
    y = mode == "nearest" ? take(y, inside(nearest(n, at, axis), axis), axis.index)
                          : interpolated(n, y, axis, at, mode == "cubic");
  }
  return y;
}

/// The places [batch, points, taps] that one coordinate of the grid reads along an axis, and their weights.
std::pair<Value, Value> grid_taps(const Node& n, Value coordinate, Value length) {
  const std::string mode = n.choice("mode", n.opset < 20 ? "bilinear nearest bicubic" : "linear nearest cubic");
  const std::string padding = n.choice("padding_mode", "zeros border reflection");
  // The grid's -1 and 1 are the centres of the outer elements, or their outer edges.
  const double margin = n.flag("align_corners") ? 0 : 0.5;
  const Value extent = real(length) - (1 - 2 * margin);
  const auto reflected = [&](Value at) {
    const Value period = maximum(extent * 2, 1);
    const Value phase = binary("remainder", at + margin, period);
    return minimum(phase, period - phase) - margin;
  };
  Value at = (real(coordinate) + 1) * extent / 2 - margin;
  if (padding == "reflection") at = reflected(at);
  const int64_t radius = mode.ends_with("cubic") ? 2 : 1;
  Value taps = mode == "nearest" ? call("round", {at}) : call("floor", {at}) + real(iota(2 * radius) - (radius - 1));
  const Value distance = where(at >= taps, at - taps, taps - at);
  Value weights = mode == "nearest" ? call("ones_like", {at}) : radius == 2 ? cubic(distance, -0.75) : 1 - distance;
  taps = cast(padding == "reflection" ? reflected(taps) : taps, DType::int64);
  if (padding == "zeros") weights = where((taps >= 0) & (taps < length), weights, 0);
  return {maximum(minimum(taps, length - 1), 0), weights};
}

Value grid_sample(const Node& n) {
  const Value x = n[0];
  const int64_t axes = x.rank() - 2;
  const Value points = list({size(x, 0), count(n[1], 1, -1)});
  const Value grid = reshape(n[1], {points, axes});
  // Each axis adds one of taps. The grid's first coordinate is that of the last axis.
  Value places = constant(0, DType::int64);
  Value weights = constant(1, DType::float64);
  for (int64_t i = 0; i < axes; ++i) {
    auto [taps, factors] = grid_taps(n, slice(grid, 2, axes - 1 - i, axes - i), size(x, 2 + i));
    const Value laid = list({points, integers(Ints::filled(i, 1)), size(taps, 2)});
    places = trailing(places, 1) * size(x, 2 + i) + reshape(taps, {laid});
    weights = trailing(weights, 1) * reshape(factors, {laid});
  }
  const Value taken = call(
      "take_along_axis",
      {reshape(x, {sizes(x, 0, 2), count(x, 2)}), reshape(places, {size(x, 0), 1, count(places, 1)})}, {{"axis", 2}});
  const Value terms =
      reshape(taken, {sizes(x, 0, 2), sizes(places, 1)}) * unsqueeze(cast(weights, floating_dtype(x.dtype())), 1);
  return cast(
      reshape(call("sum", {terms}, {{"axes", axes_between(3, 3 + axes)}}), {sizes(x, 0, 2), sizes(n[1], 1, -1)}),
      x.dtype());
}

Value affine_grid(const Node& n) {
  const int64_t axes = n[1].known_size(0, "a rank") - 2;
  if (axes != 2 && axes != 3) fail<ShapeError>("a grid has 2 or 3 axes, not ", axes);
  const Value shape = slice(n[1], 0, 2, max_rank);
  ValueList coordinates;
  for (int64_t back = 0; back < axes; ++back) {
    const Value length = entry(shape, -1 - back);
    const Value steps =
        real(iota(length) * 2 + 1 - length) / real(n.flag("align_corners") ? maximum(length - 1, 1) : length);
    coordinates.push_back(call("broadcast_to", {trailing(steps, back)}, {{"shape", shape}}));
  }
  coordinates.push_back(call("ones_like", {coordinates[0]}));
  const Value points = cast(reshape(call("stack", coordinates, {{"axis", -1}}), {-1, axes + 1}), n[0].dtype());
  return reshape(call("matmul", {points, call("transpose", {n[0]})}), {size(n[0], 0), shape, axes});
}

}  // namespace

Translations resize_translations() {
  return {
      {"Resize Upsample", resize, {.widens = true, .first_setting = 1}},
      {"GridSample", grid_sample, widens},
      {"AffineGrid", affine_grid, widens},
  };
}

}  // namespace subgrad::detail::onnx
