// Resizing and sampling. What `interpolate` cannot do is done one axis at a time. Coordinates are float64, except where
// they pick the nearest element: there the last bit decides, so they are float32 and round at each step as ONNX
// Runtime's do.

#include <subgrad/onnx/import/node.hpp>

namespace subgrad::detail::onnx {
namespace {

struct Axis {
  int64_t index;
  Value input;
  Value output;
  Value scale;
  /// Whether the scale is known to be a whole number.
  bool is_multiple;
};

Value real(Value x) { return cast(x, DType::float64); }
Value single(Value x) { return cast(x, DType::float32); }
Value whole(const char* rounding, Value x) { return cast(call(rounding, {x}), DType::int64); }
Value inside(Value places, const Axis& axis) { return maximum(minimum(places, axis.input - 1), 0); }

/// An optional input may also be left out by making it empty.
Value given(Value x) { return x && !count(x).is(0) ? x : Value(); }

std::vector<Axis> resized_axes(const Node& n) {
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
    axes.push_back({x.axis(indices[i]), entry(input, i), entry(output, i),
                    scale.is(1) ? scale : where(unchanged, 1, scale),
                    equal(call("floor", {scale}), scale).is(1) && (scale > 0).is(1)});
  }
  return axes;
}

std::string coordinate_mode(const Node& n) {
  if (n.opset < 11) return "asymmetric";
  return n.choice("coordinate_transformation_mode",
                  "half_pixel half_pixel_symmetric pytorch_half_pixel tf_half_pixel_for_nn align_corners asymmetric");
}

/// Where in the input each element of the output lies.
Value coordinates(const Node& n, const Axis& axis, bool is_nearest) {
  const std::string mode = coordinate_mode(n);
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

std::string nearest_mode(const Node& n) {
  return n.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
}

Value nearest(const Node& n, Value at, const Axis& axis) {
  // Before opset 11 there is no choice, and an axis that shrinks rounds up.
  if (n.opset < 11) return where(axis.scale < 1, whole("ceil", at), whole("floor", at));
  const std::string mode = nearest_mode(n);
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

/// Whether `interpolate` resizes the axis so. It lacks most of ONNX's coordinates, and its ways to round and to
/// antialias.
bool is_interpolation(const Node& n, const std::string& mode, const Axis& axis) {
  const std::string placing = coordinate_mode(n);
  if (mode == "nearest")
    return axis.is_multiple && placing == "asymmetric" && (n.opset < 11 || nearest_mode(n) == "floor");
  const bool stretches =
      given(n.optional(3)) && n.choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller") == "stretch";
  const bool is_centred =
      placing == "half_pixel" || (placing == "pytorch_half_pixel" && (axis.is_multiple || (axis.output > 1).is(1)));
  return (axis.is_multiple || stretches) && (is_centred || placing == "align_corners") && !n.flag("antialias") &&
         !n.flag("exclude_outside") && n.real("cubic_coeff_a", -0.75) == -0.75;
}

Value resize(const Node& n) {
  if (n.opset < 7) unsupported("before opset 7");
  const std::string mode = n.choice("mode", "nearest linear cubic");
  if (mode != "nearest" && !is_floating(n[0].dtype())) unsupported("that interpolates integers");
  Value y = n[0];
  Ints plain_axes;
  std::vector<Term> plain_sizes;
  for (const Axis& axis : resized_axes(n)) {
    const Value at = coordinates(n, axis, mode == "nearest");
    if (axis.scale.is(1)) continue;
    if (is_interpolation(n, mode, axis)) {
      plain_axes.push_back(axis.index);
      plain_sizes.emplace_back(axis.output);
      continue;
    }
    y = mode == "nearest" ? take(y, inside(nearest(n, at, axis), axis), axis.index)
                          : interpolated(n, y, axis, at, mode == "cubic");
  }
  if (plain_axes.empty()) return y;
  return call("interpolate", {y},
              {{"size", list(plain_sizes)},
               {"mode", mode},
               {"align_corners", coordinate_mode(n) == "align_corners"},
               {"axes", plain_axes}});
}

Value grid_sample(const Node& n) {
  const std::string mode = n.choice("mode", n.opset < 20 ? "bilinear nearest bicubic" : "linear nearest cubic");
  const Value y = call("grid_sample", {cast(n[0], is_floating(n[0].dtype()) ? n[0].dtype() : DType::float64), n[1]},
                       {{"mode", mode.starts_with("bi") ? mode.substr(2) : mode},
                        {"padding_mode", n.choice("padding_mode", "zeros border reflection")},
                        {"align_corners", n.flag("align_corners")}});
  return cast(y, n[0].dtype());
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
