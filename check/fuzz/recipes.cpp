#include <subgrad/check/fuzz/recipes.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <cmath>

namespace subgrad::detail {
namespace {

/// A number that every float dtype holds.
double eighths(Draw& draw) { return static_cast<double>(draw.between(-16, 16)) / 8; }

/// For an attribute that becomes an element: `usual`, or in a hard program often a value at the limits of the dtype.
AttrValue element_or(Draft& d, AttrValue usual) {
  if (!d.options.is_hard || d.draw.between(0, 2) > 0) return usual;
  const Tensor value = d.draw.hardened(zeros({}, d.x.dtype()), d.draw.coin() ? Hard::limits : Hard::edges);
  return is_floating(value.dtype()) ? AttrValue(value.item<double>()) : AttrValue(value.item<int64_t>());
}

/// Mostly small; else enough for whole register tiles and their edges.
int64_t width(Draw& draw) { return draw.between(0, 2) > 0 ? draw.between(0, 7) : draw.between(8, 70); }

Ints list(Draw& draw, int64_t count, int64_t low, int64_t high) {
  Ints numbers;
  while (std::ssize(numbers) < count) numbers.push_back(draw.between(low, high));
  return numbers;
}

Shape resized(Shape shape, int64_t axis, int64_t size) {
  shape[axis < 0 ? axis + shape.size() : axis] = size;
  return shape;
}

Ints shuffled(Draw& draw, Ints numbers) {
  for (int64_t i = 1; i < std::ssize(numbers); ++i) std::swap(numbers[i], numbers[draw.between(0, i)]);
  return numbers;
}

Ints some_axes(const Draft& d, bool all) {
  Ints axes;
  for (int64_t axis = 0; axis < d.x.rank(); ++axis) {
    if (all || d.draw.coin()) axes.push_back(d.draw.coin() ? axis : axis - d.x.rank());
  }
  return shuffled(d.draw, axes);
}

void add(Draft& d, const Tensors& more) { d.inputs.insert(d.inputs.end(), more.begin(), more.end()); }

void second_operand(Draft& d) {
  d.inputs.push_back(d.partner());
  if (d.draw.coin()) std::swap(d.inputs[0], d.inputs[1]);
}

void extreme_of_pair(Draft& d) {
  if (d.x.rank() < 2 || d.draw.between(0, 3) > 0) return second_operand(d);
  const int64_t axis = d.draw.between(0, d.x.rank() - 1);
  d.attrs.set("axis", d.draw.coin() ? axis : axis - d.x.rank());
  d.inputs.push_back(d.fresh({d.size(axis)}));
}

void power(Draft& d) {
  if (!is_floating(d.x.dtype()) || d.draw.coin()) return second_operand(d);
  d.inputs.push_back(full({}, d.draw.one_of(std::array{-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0}), d.x.dtype()));
}

void slice_range(Draft& d) {
  const int64_t size = d.size(d.attrs.integer("axis"));
  for (const char* end : {"start", "stop"}) {
    if (d.draw.between(0, 2) == 0) d.attrs.set(end, d.draw.between(-size - 1, size + 1));
    // Exporters write "to the end" so.
    constexpr std::array<int64_t, 4> far{INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN};
    if (d.options.is_hard && d.draw.between(0, 5) == 0) d.attrs.set(end, d.draw.one_of(far));
  }
  d.attrs.set("step", d.draw.one_of(std::array<int64_t, 6>{1, 1, 1, 2, -1, -3}));
}

void wider_shape(Draft& d) {
  Shape shape = list(d.draw, d.draw.between(0, 1), 1, 3);
  for (const int64_t size : d.x.shape()) shape.push_back(size == 1 ? width(d.draw) : size);
  d.attrs.set("shape", shape);
}

void other_shape(Draft& d) {
  Shape shape = shuffled(d.draw, d.x.shape());
  if (shape.size() > 1 && d.draw.coin()) {
    const int64_t last = shape.back();
    shape.pop_back();
    shape.back() = d.x.numel() > 0 ? -1 : shape.back() * last;
  }
  d.attrs.set("shape", shape);
}

void scatter(Draft& d) {
  const int64_t axis = d.attrs.integer("axis");
  const Shape shape = resized(d.x.shape(), axis, d.draw.coin() ? d.size(axis) : d.draw.between(0, 4));
  add(d, {d.indices(shape, d.size(axis)), d.fresh(shape)});
}

void slices_by_index(Draft& d) {
  const int64_t axis = d.attrs.integer("axis");
  const int64_t count = d.draw.coin() ? d.size(axis) : d.draw.between(0, 4);
  add(d, {d.indices({count}, d.size(axis)), d.fresh(resized(d.x.shape(), axis, count))});
}

void segment_ids(Draft& d) {
  const int64_t count = d.draw.between(1, d.draw.coin() ? 3 : std::min<int64_t>(d.size(0), 40) + 1);
  d.attrs.set("count", count);
  d.inputs.push_back(d.draw.integers({d.size(0)}, 0, count - 1));
}

void segment_borders(Draft& d) {
  const Shape shape(std::span<const int64_t>(d.x.shape()).first(d.draw.between(1, d.x.rank())));
  const Tensor ids = d.draw.integers(shape, 0, d.draw.between(0, 3));
  d.inputs.push_back(d.draw.coin() ? ids : sort(ids).values);
}

void search(Draft& d) {
  const int64_t length = d.draw.between(0, 9);
  const Shape shape = d.draw.coin() ? Shape{length} : resized(d.x.shape(), -1, length);
  d.inputs.insert(d.inputs.begin(), sort(d.fresh(shape)).values);
}

void product(Draft& d) {
  const bool on_the_left = d.draw.coin();
  const int64_t depth = d.size(on_the_left || d.x.rank() == 1 ? -1 : -2);
  Shape shape{depth};
  if (d.draw.between(0, 4) > 0) {
    const int64_t other = depth > 5000 ? d.draw.between(1, 3) : width(d.draw);
    shape = on_the_left ? Shape{depth, other} : Shape{other, depth};
    if (depth <= 5000 && d.draw.between(0, 2) == 0) shape.insert_at(0, d.x.rank() > 2 ? d.size(-3) : 2);
  }
  if (d.options.is_hard && shape.size() > 1 && d.x.rank() > 2 && depth <= 1000 && d.draw.coin()) {
    const Shape batch = broadcasting_with(d.draw, Shape(std::span<const int64_t>(d.x.shape()).first(d.x.rank() - 2)));
    shape = {shape[shape.size() - 2], shape.back()};
    for (size_t axis = 0; axis < batch.size(); ++axis) shape.insert_at(axis, batch[axis]);
  }
  d.inputs.insert(on_the_left ? d.inputs.end() : d.inputs.begin(), d.fresh(shape));
}

void keys_and_values(Draft& d) {
  const int64_t keys = d.x.numel() > 5000 ? d.draw.between(1, 3) : width(d.draw);
  const Shape shape = d.draw.coin() ? resized(d.x.shape(), -2, keys) : Shape{keys, d.size(-1)};
  add(d, {d.fresh(shape), d.fresh(resized(shape, -1, d.draw.between(1, 9)))});
  const Shape scores{d.size(-2), keys};
  d.inputs.push_back(d.draw.coin() ? d.maybe(scores) : d.draw.strided(scores, DType::boolean, Fill::ties));
  if (d.draw.coin() && d.size(-1) < 100) d.attrs.set("scale", 0.25);
}

template <int64_t Rank>
void filters(Draft& d) {
  const int64_t channels = d.size(-Rank - 1);
  const int64_t groups = channels > 0 && channels < 20 && d.draw.between(0, 2) == 0 ? channels : 1;
  Shape shape{groups * d.draw.between(1, groups > 1 || channels > 1000 ? 2 : 9), channels / groups};
  for (int64_t axis = -Rank; axis < 0; ++axis)
    shape.push_back(d.draw.between(1, std::clamp<int64_t>(d.size(axis), 1, 3)));
  add(d, {d.fresh(shape), d.maybe({shape[0]})});
  d.attrs.set("groups", groups);
  if (d.draw.coin()) d.attrs.set("stride", list(d.draw, Rank, 1, 3));
  if (d.draw.coin()) d.attrs.set("padding", list(d.draw, Rank, 0, 2));
  if (d.draw.coin()) d.attrs.set("dilation", list(d.draw, Rank, 1, 2));
}

void window(Draft& d) {
  const Ints kernel = list(d.draw, 2, 1, d.options.is_hard && d.draw.coin() ? 5 : 3);
  d.attrs.set("kernel", kernel);
  if (d.draw.coin()) d.attrs.set("stride", list(d.draw, 2, 1, 3));
  if (d.draw.coin()) d.attrs.set("padding", Ints{kernel[0] / 2, kernel[1] / 2});
}

template <int64_t Rank>
void spreading_filters(Draft& d) {
  const int64_t channels = d.size(-Rank - 1);
  const int64_t groups = channels > 0 && channels < 20 && d.draw.between(0, 2) == 0 ? channels : 1;
  const int64_t most = d.x.numel() > 5000 ? 1 : 3;
  const int64_t each = d.draw.between(1, most);
  add(d, {d.fresh(infer::joined({channels, each}, list(d.draw, Rank, 1, 3))), d.maybe({groups * each})});
  d.attrs.set("groups", groups);
  const int64_t stride = d.draw.between(1, most);
  d.attrs.set("stride", Ints{stride});
  d.attrs.set("output_padding", list(d.draw, Rank, 0, stride - 1));
  if (d.draw.coin()) d.attrs.set("padding", list(d.draw, Rank, 0, 1));
  if (d.draw.coin()) d.attrs.set("dilation", list(d.draw, Rank, 1, 2));
}

int64_t pooled_axes(Draft& d) { return d.draw.between(1, std::min<int64_t>(d.x.rank(), 3)); }

void general_window(Draft& d) {
  const Ints kernel = list(d.draw, pooled_axes(d), 1, 3);
  d.attrs.set("kernel", kernel);
  if (d.draw.coin()) d.attrs.set("stride", list(d.draw, std::ssize(kernel), 1, 3));
  if (d.draw.coin()) d.attrs.set("padding", Ints{*std::ranges::min_element(kernel) / 2});
  if (d.attrs.has("ties") && d.draw.coin()) d.attrs.set("dilation", list(d.draw, std::ssize(kernel), 1, 2));
}

void new_resolution(Draft& d) {
  const std::string mode = d.attrs.word("mode");
  const bool blends = mode == "linear" || mode == "cubic";
  d.attrs = {{"mode", mode}, {"align_corners", blends && d.draw.coin()}};
  d.attrs.set("antialias", blends && d.draw.coin());
  if (d.draw.coin() || d.x.numel() > 5000) return d.attrs.set("size", list(d.draw, d.x.rank() - 2, 1, 7));
  d.attrs.set("scale_factor", d.draw.one_of(std::array{0.75, 1.5, 2.0}));
}

void channel_parameters(Draft& d) { add(d, {d.maybe({d.size(1)}), d.maybe({d.size(1)})}); }

void batch_statistics(Draft& d) {
  const Shape channels{d.size(1)};
  const bool given = !d.attrs.flag("training");
  add(d, {given ? d.fresh(channels) : Tensor(), given ? abs(d.fresh(channels)) : Tensor(), d.maybe(channels),
          d.maybe(channels)});
}

void labels(Draft& d) {
  if (d.draw.coin()) d.attrs.set("label_smoothing", 0.25);
  if (d.draw.between(0, 2) == 0) return d.inputs.push_back(d.draw.integers(d.x.shape(), 0, 1, d.x.dtype()));
  const int64_t class_axis = d.x.rank() > 1 ? 1 : 0;
  Shape shape;
  for (int64_t axis = 0; axis < d.x.rank(); ++axis) {
    if (axis != class_axis) shape.push_back(d.size(axis));
  }
  d.inputs.push_back(d.draw.integers(shape, 0, std::max<int64_t>(d.size(class_axis) - 1, 0)));
  if (d.draw.coin()) d.attrs.set("ignore_index", d.options.is_hard ? d.draw.between(0, 2) : int64_t{1});
}

void from_nothing(Draft& d) { d.inputs.clear(); }

const std::vector<Recipe>& recipes() {
  static const std::vector<Recipe> all{
      {{"any", "all", "reduce_min", "reduce_max", "argmin", "argmax", "flip", "cast", "zeros_like", "ones_like", "gelu",
        "sum", "mean", "prod", "logsumexp"}},
      {{"cummin", "cummax", "sort", "cumsum", "cumprod", "logcumsumexp", "softmax", "log_softmax"}, 1},
      {{"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or", "add",
        "sub", "mul", "div", "floor_divide", "remainder", "fmod", "logaddexp", "mse_loss",
        "binary_cross_entropy_with_logits"},
       0,
       second_operand},
      {{"minimum", "maximum"}, 0, extreme_of_pair},
      {{"pow"}, 0, power},
      {{"leaky_relu"}, 0, [](Draft& d) { d.attrs.set("slope", eighths(d.draw)); }},
      {{"atan2", "hypot", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift"},
       0,
       second_operand},
      {{"softmin", "glu"}, 1},
      {{"elu", "celu"}, 0, [](Draft& d) { d.attrs.set("alpha", static_cast<double>(d.draw.between(1, 16)) / 8); }},
      {{"softshrink", "hardshrink"},
       0,
       [](Draft& d) { d.attrs.set("lambda", static_cast<double>(d.draw.between(0, 4)) / 2); }},
      {{"threshold"},
       0,
       [](Draft& d) {
         d.attrs = {{"limit", d.draw.between(-2, 2)}, {"value", eighths(d.draw)}};
       }},
      {{"hardtanh"},
       0,
       [](Draft& d) {
         d.attrs = {{"min", d.draw.between(-2, 0)}, {"max", d.draw.between(1, 2)}};
       }},
      {{"clamp"},
       0,
       [](Draft& d) {
         const int64_t bounds = d.draw.between(1, 3);
         if (bounds != 1) d.attrs.set("min", element_or(d, d.draw.between(-2, 1)));
         if (bounds != 2)
           d.attrs.set("max", element_or(d, d.draw.coin() ? AttrValue(d.draw.between(0, 2)) : eighths(d.draw)));
       }},
      {{"nan_to_num"},
       0,
       [](Draft& d) {
         for (const char* kind : {"nan", "posinf", "neginf"}) {
           if (!d.options.is_hard || d.draw.coin()) d.attrs.set(kind, eighths(d.draw));
         }
       }},
      {{"where"},
       0,
       [](Draft& d) {
         second_operand(d);
         d.inputs.insert(d.inputs.begin(), cast(d.partner(), DType::boolean));
       }},
      {{"var", "stddev"}, 0, [](Draft& d) { d.attrs.set("correction", d.draw.between(0, d.options.is_hard ? 3 : 1)); }},
      {{"norm"},
       0,
       [](Draft& d) {
         d.attrs.set("p", d.draw.one_of(std::array{2.0, 2.0, 1.0, 0.0, 0.5, 3.0, -1.0, HUGE_VAL, -HUGE_VAL}));
       }},
      {{"linear_scan"}, 1, second_operand},
      {{"reshape"}, 0, other_shape},
      {{"permute"}, 0, [](Draft& d) { d.attrs.set("axes", some_axes(d, true)); }},
      {{"transpose"},
       1,
       [](Draft& d) {
         d.attrs = {{"axis0", d.axis()}, {"axis1", d.axis()}};
       }},
      {{"squeeze"}, 0, [](Draft& d) { d.attrs = d.draw.between(0, 3) > 0 ? Attrs() : d.attrs; }},
      {{"unsqueeze"}, 1, nullptr, 4},
      {{"broadcast_to"}, 0, wider_shape, 4},
      {{"slice"}, 1, slice_range},
      {{"concat"},
       1,
       [](Draft& d) {
         d.inputs.push_back(d.fresh(resized(d.x.shape(), d.attrs.integer("axis"), d.draw.between(0, 2))));
       }},
      {{"stack"}, 1, [](Draft& d) { d.inputs.push_back(d.draw.coin() ? d.x : d.fresh(d.x.shape())); }, 4},
      {{"split"},
       1,
       [](Draft& d) {
         const int64_t size = d.size(d.attrs.integer("axis"));
         const int64_t first = d.draw.between(0, size);
         d.attrs.set("sizes", Ints{first, size - first});
       }},
      {{"tile"}, 0, [](Draft& d) { d.attrs.set("repeats", list(d.draw, d.draw.between(1, 2), 1, 3)); }},
      {{"pad"},
       1,
       [](Draft& d) {
         for (const char* side : {"before", "after"}) d.attrs.set(side, list(d.draw, d.x.rank(), 0, 2));
         d.attrs.set("value", element_or(d, d.options.is_hard && d.draw.coin() ? AttrValue(eighths(d.draw))
                                                                               : d.draw.between(0, 1)));
       }},
      {{"tril", "triu"}, 2, [](Draft& d) { d.attrs.set("diagonal", d.draw.between(-3, 3)); }},
      {{"take"},
       1,
       [](Draft& d) {
         const int64_t size = d.attrs.has("axis") ? d.size(d.attrs.integer("axis")) : d.x.numel();
         d.inputs.push_back(d.indices(list(d.draw, d.draw.between(0, 2), 0, 4), size));
       },
       4},
      {{"take_along_axis"},
       1,
       [](Draft& d) {
         const int64_t axis = d.attrs.integer("axis");
         d.inputs.push_back(d.indices(resized(d.x.shape(), axis, d.draw.between(0, 4)), d.size(axis)));
       }},
      {{"scatter_add", "scatter", "scatter_reduce"}, 1, scatter},
      {{"index_add"}, 1, slices_by_index},
      {{"segment_sum", "segment_mean", "segment_min", "segment_max"}, 1, segment_ids},
      {{"segment_cumsum", "segment_cummin", "segment_cummax"}, 1, segment_borders},
      {{"nansum", "nanmean", "nanmin", "nanmax", "median", "nanmedian", "unique"}},
      {{"cumargmin", "cumargmax"}, 1},
      {{"quantile", "nanquantile"},
       0,
       [](Draft& d) { d.attrs.set("q", static_cast<double>(d.draw.between(0, 8)) / 8); }},
      {{"masked_sum", "masked_mean", "masked_min", "masked_max", "masked_select"},
       0,
       [](Draft& d) { d.inputs.push_back(cast(d.partner(), DType::boolean)); }},
      {{"roll"}, 0, [](Draft& d) { d.attrs.set("shift", d.draw.between(-9, 9)); }},
      {{"topk"}, 1, [](Draft& d) { d.attrs.set("k", d.draw.between(0, d.size(d.attrs.integer("axis")))); }},
      {{"searchsorted"}, 1, search},
      {{"one_hot"},
       0,
       [](Draft& d) {
         d.inputs = {d.indices(d.x.shape(), 3)};
         d.attrs.set("classes", d.draw.between(3, 4));
       },
       4},
      {{"matmul", "wide_matmul"}, 1, product},
      {{"channels_last"}, 4, nullptr, 4},
      {{"linear"},
       1,
       [](Draft& d) {
         const int64_t outputs = d.size(-1) > 5000 ? 2 : width(d.draw);
         add(d, {d.fresh({outputs, d.size(-1)}), d.maybe({outputs})});
       }},
      {{"attention"}, 2, keys_and_values},
      {{"conv1d"}, 2, filters<1>, 3},
      {{"conv2d"}, 3, filters<2>, 4},
      {{"conv_transpose1d"}, 2, spreading_filters<1>, 3},
      {{"conv_transpose2d"}, 3, spreading_filters<2>, 4},
      {{"max_pool", "avg_pool"}, 1, general_window},
      {{"adaptive_max_pool", "adaptive_avg_pool"},
       1,
       [](Draft& d) { d.attrs.set("size", list(d.draw, pooled_axes(d), 1, 5)); }},
      {{"interpolate"}, 3, new_resolution, 4},
      {{"instance_norm"}, 3, channel_parameters},
      {{"group_norm"},
       2,
       [](Draft& d) {
         channel_parameters(d);
         d.attrs.set("groups", d.size(1) % 2 == 0 ? int64_t{2} : int64_t{1});
       }},
      {{"l1_loss", "huber_loss", "smooth_l1_loss"}, 0, second_operand},
      {{"max_pool2d"}, 3, window, 4},
      {{"avg_pool2d"}, 3, window, 4},
      {{"layer_norm"},
       1,
       [](Draft& d) {
         add(d, {d.maybe({d.size(-1)}), d.maybe({d.size(-1)})});
       }},
      {{"rms_norm"}, 1, [](Draft& d) { d.inputs.push_back(d.maybe({d.size(-1)})); }},
      {{"batch_norm"}, 2, batch_statistics},
      {{"cross_entropy"}, 1, labels},
      {{"full_like"}, 0, [](Draft& d) { d.attrs.set("value", element_or(d, d.draw.between(0, 1))); }},
      {{"zeros", "ones"}, 0, from_nothing},
      {{"full"},
       0,
       [](Draft& d) {
         from_nothing(d);
         d.attrs.set("value", eighths(d.draw));
       }},
      {{"arange"},
       0,
       [](Draft& d) {
         from_nothing(d);
         for (const char* end : {"start", "stop"}) d.attrs.set(end, d.draw.between(-9, 9));
         d.attrs.set("step", d.draw.coin() ? AttrValue(d.draw.between(-2, 3)) : eighths(d.draw));
       }},
      {{"linspace"},
       0,
       [](Draft& d) {
         from_nothing(d);
         for (const char* end : {"start", "stop"}) d.attrs.set(end, eighths(d.draw));
         d.attrs.set("num", width(d.draw));
       }},
      {{"eye"},
       0,
       [](Draft& d) {
         from_nothing(d);
         for (const char* side : {"n", "m"}) d.attrs.set(side, width(d.draw));
       }},
  };
  return all;
}

/// Draws the attributes that mean the same in every op that has them.
void draw_common(const OpRow& row, const AttrSpec& spec, Draft& d) {
  const std::string_view name = spec.name;
  const std::string_view op = row.name;
  const bool needed = spec.required || spec.fallback.has_value();
  if (name == "axis") {
    if (d.x.rank() == 0 || op == "minimum" || op == "maximum") return;
    if (needed || d.draw.between(0, 3) > 0) d.attrs.set(name, d.axis());
  } else if (name == "axes") {
    if (d.draw.between(0, 4) == 0) return;
    d.attrs.set(name, d.x.rank() > 0 && d.draw.coin() ? Ints{d.axis()} : some_axes(d, false));
  } else if (name == "eps") {
    if (d.options.is_hard && d.draw.coin()) d.attrs.set(name, d.draw.one_of(std::array{1e-6, 1e-3, 0.125}));
  } else if (name == "shape") {
    d.attrs.set(name, d.x.shape());
  } else if (name == "dtype") {
    // Only `cast` narrows, since an op that rounded its input first would be far from float64 by right.
    const DType dtype = d.draw.one_of(d.options.dtypes);
    if (needed || d.draw.between(0, 4) == 0) d.attrs.set(name, name_of(needed ? dtype : promote(dtype, d.x.dtype())));
  } else if (spec.kind == AttrSpec::Kind::flag) {
    d.attrs.set(name, d.draw.coin());
  } else if (spec.kind == AttrSpec::Kind::choice) {
    const std::string choice = d.draw.one_of(spec.choices);
    if (!d.options.is_hard || name != "ties" || choice != name_of(Ties::all)) d.attrs.set(name, choice);
  }
}

}  // namespace

const Recipe& recipe_of(const OpRow& row) {
  for (const Recipe& recipe : recipes()) {
    if (std::ranges::find(recipe.ops, row.name) != recipe.ops.end()) return recipe;
  }
  static const Recipe unlisted;
  return unlisted;
}

void draw_call(const OpRow& row, Draft& draft) {
  const Recipe& recipe = recipe_of(row);
  if (recipe.ops.empty() && (row.inputs.size() != 1 || !row.attrs.empty() || row.inputs[0].draw != nullptr)) {
    const Sample sample = draft.draw.one_of(row.samples);
    PartialCall call{row, {}, draft.attrs = sample.attrs};
    for (const Shape& shape : sample.shapes) call.inputs.emplace_back(TensorType{draft.x.dtype(), shape});
    PrivateStream stream({.seed = draft.draw.bits()});
    draft.inputs = draw_inputs(call);
    return;
  }
  // Many kernels take an op only as it is most often called.
  const bool is_plain = draft.options.is_hard && draft.draw.between(0, 5) == 0;
  for (const AttrSpec& spec : row.attrs) {
    const bool is_drawn = !is_plain || spec.required;
    if (is_drawn) draw_common(row, spec, draft);
    if (!is_drawn && spec.fallback) draft.attrs.set(spec.name, *spec.fallback);
  }
  if (recipe.complete != nullptr) recipe.complete(draft);
}

}  // namespace subgrad::detail
