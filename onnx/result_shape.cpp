#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/onnx/model.hpp>
#include <subgrad/onnx/result_shape.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>

namespace subgrad::detail::onnx {
namespace {

using Result = std::optional<Shape>;

// Arithmetic on sizes, in which an overflow is one more size that is not known.

int64_t plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  return a < 0 || b < 0 || __builtin_add_overflow(a, b, &sum) ? any_size : sum;
}

int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? any_size : product;
}

int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = times(count, size);
  return count;
}

Result any_sizes(int64_t rank) { return rank < 0 || rank > max_rank ? Result() : Shape::filled(rank, any_size); }

Shape padded(Shape shape, size_t rank) {
  while (shape.size() < rank) shape.insert_at(0, 1);
  return shape;
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape shape = padded(a, b.size());
  const Shape other = padded(b, a.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1 || (shape[i] == any_size && other[i] != 1)) shape[i] = other[i];
  }
  return shape;
}

Shape without(Shape shape, int64_t axis) {
  shape.erase_at(checked_axis(axis, shape));
  return shape;
}

Shape with(Shape shape, int64_t axis, int64_t size) {
  shape[checked_axis(axis, shape)] = size;
  return shape;
}

Shape then(Shape shape, const Shape& more) {
  shape.append(more);
  return shape;
}

class Rules {
 public:
  Rules(const Step& step, const Facts& facts) : step_(step), facts_(facts), attrs_(with_defaults(step)) {}

  Result of(size_t output) const {
    if (is("zeros ones full rand randn randint broadcast_to")) return sizes("shape");
    if (is("reshape")) return reshaped();
    if (is("arange")) return Shape{any_size};
    if (is("linspace randperm")) return Shape{size(is("linspace") ? "num" : "n")};
    if (is("eye")) return Shape{size("n"), size(given("m") ? "m" : "n")};
    if (is("shape")) return Shape{input(0).shape ? input(0).rank() : any_size};
    if (is("grad")) return input(1).shape;
    if (attrs_.has("reduction") && attrs_.word("reduction") != "none") return Shape{};
    if (is("sum mean prod reduce_min reduce_max logsumexp var stddev norm any all")) return reduced("axes");
    if (is("argmin argmax")) return reduced("axis");
    for (const std::string& name : step_.inputs) {
      if (!name.empty() && !facts_.at(name).shape) return {};
    }
    if (is("permute transpose squeeze unsqueeze slice split tile pad concat stack")) return rearranged(output);
    if (is("take take_along_axis topk searchsorted one_hot multinomial")) return indexed();
    if (is("matmul linear attention conv1d conv2d max_pool2d avg_pool2d cross_entropy")) return layer();
    if (is("scatter_add layer_norm rms_norm batch_norm")) return x();
    Shape shape;
    for (size_t i = 0; i < step_.inputs.size(); ++i) shape = broadcast(shape, x(i));
    return is("minimum maximum") && given("axis") ? any_sizes(std::ssize(shape)) : shape;
  }

 private:
  bool is(std::string_view ops) const { return is_among(step_.op, ops); }
  const Fact& input(size_t i) const { return facts_.at(step_.inputs[i]); }
  const Shape& x(size_t i = 0) const { return *input(i).shape; }
  bool linked(const char* name) const { return link_of(step_, name) != nullptr; }
  bool given(const char* name) const { return linked(name) || attrs_.has(name); }
  int64_t size(const char* name) const { return linked(name) ? any_size : std::max(attrs_.integer(name), any_size); }

  /// The length of a list, also of a linked one.
  int64_t length(const char* name) const {
    if (!linked(name)) return std::ssize(attrs_.integers(name));
    const Result& shape = facts_.at(*link_of(step_, name)).shape;
    return shape ? count_of(*shape) : any_size;
  }

  Result sizes(const char* name) const {
    const Tensor entries = linked(name) ? facts_.at(*link_of(step_, name)).entries : Tensor();
    if (linked(name) && !entries.defined()) return any_sizes(length(name));
    Shape shape = linked(name) ? Shape(entries.to_vector<int64_t>()) : attrs_.integers(name);
    for (int64_t& entry : shape) entry = std::max(entry, any_size);
    return shape;
  }

  Result reshaped() const {
    Result shape = sizes("shape");
    if (linked("shape") || !input(0).shape || std::ranges::count(*shape, -1) != 1) return shape;
    int64_t& unknown = *std::ranges::find(*shape, -1) = 1;
    unknown = count_of(x()) >= 0 && count_of(*shape) > 0 ? count_of(x()) / count_of(*shape) : any_size;
    return shape;
  }

  Result reduced(const char* axes) const {
    if (linked("keepdims")) return {};
    const bool keepdims = attrs_.flag("keepdims");
    if (!keepdims && !given(axes)) return Shape{};
    if (!input(0).shape) return {};
    if (!linked(axes)) return reduced_shape(x(), checked_axes(attrs_.axes(axes), x()), keepdims);
    return keepdims || length(axes) >= 0 ? any_sizes(input(0).rank() - (keepdims ? 0 : length(axes))) : Result();
  }

  Result squeezed() const {
    if (linked("axes")) return length("axes") >= 0 ? any_sizes(input(0).rank() - length("axes")) : Result();
    if (given("axes")) return reduced_shape(x(), checked_axes(attrs_.axes(), x()), false);
    Shape shape;
    for (const int64_t entry : x()) {
      if (entry == any_size) return {};
      if (entry != 1) shape.push_back(entry);
    }
    return shape;
  }

  /// For `tile` and `pad`, which work on each axis alone.
  Result grown() const {
    if (is("tile") && length("repeats") < 0) return {};
    const int64_t rank = std::max(input(0).rank(), is("tile") ? length("repeats") : 0);
    if (linked("repeats") || linked("before") || linked("after")) return any_sizes(rank);
    Shape shape = padded(x(), rank);
    const auto entry = [&](const char* name, int64_t axis) { return padded(attrs_.integers(name), rank)[axis]; };
    for (int64_t i = 0; i < rank; ++i) {
      shape[i] = is("tile") ? times(shape[i], entry("repeats", i))
                            : plus(shape[i], plus(entry("before", i), entry("after", i)));
    }
    return shape;
  }

  int64_t sliced(int64_t whole) const {
    if (whole == any_size || !step_.linked_attrs.empty()) return any_size;
    const Budget unlimited({});
    const Tensor line = broadcast_to(filled({}, false, DType::boolean), {whole});
    return slice(line, 0, attrs_.optional_integer("start"), attrs_.optional_integer("stop"), attrs_.integer("step"))
        .numel();
  }

  Result rearranged(size_t output) const {
    if (is("squeeze")) return squeezed();
    if (is("tile pad")) return grown();
    if (linked("axis") || linked("axes") || linked("axis0") || linked("axis1")) {
      return any_sizes(input(0).rank() + (is("unsqueeze stack") ? 1 : 0));
    }
    Shape shape;
    if (is("permute")) {
      for (const int64_t axis : attrs_.integers("axes")) shape.push_back(input(0).size(axis));
      return shape;
    }
    shape = x();
    if (is("transpose")) {
      std::swap(shape[checked_axis(attrs_.integer("axis0"), x())], shape[checked_axis(attrs_.integer("axis1"), x())]);
      return shape;
    }
    const int64_t axis = attrs_.integer("axis");
    if (is("unsqueeze stack")) {
      shape.insert_at(checked_axis(axis, x(), 1), std::ssize(step_.inputs));
      return shape;
    }
    if (is("slice")) return with(shape, axis, sliced(input(0).size(axis)));
    if (is("split")) {
      const Result pieces = sizes("sizes");
      return with(shape, axis, pieces && output < pieces->size() ? (*pieces)[output] : any_size);
    }
    int64_t total = 0;
    for (size_t i = 0; i < step_.inputs.size(); ++i) total = plus(total, input(i).size(axis));
    return with(shape, axis, total);
  }

  Result indexed() const {
    if (is("one_hot")) return then(x(), {size("classes")});
    if (is("multinomial")) return with(x(), -1, size("num_samples"));
    if (is("searchsorted") || !given("axis")) return x(1);
    if (linked("axis")) return any_sizes(input(0).rank() + (is("take") ? input(1).rank() - 1 : 0));
    const int64_t axis = attrs_.integer("axis");
    if (is("topk")) return with(x(), axis, size("k"));
    if (is("take_along_axis")) return broadcast(with(x(), axis, 1), x(1));
    const std::span<const int64_t> whole = x();
    const size_t along = checked_axis(axis, x());
    return then(then(Shape(whole.first(along)), x(1)), Shape(whole.subspan(along + 1)));
  }

  /// The positions of a window along the axis `back` from the end.
  int64_t positions(int64_t back) const {
    if (!step_.linked_attrs.empty()) return any_size;
    const auto setting = [&](const char* name) {
      const Ints list = attrs_.has(name) ? attrs_.integers(name) : Ints{1};
      return list.empty() ? any_size : list[std::max<int64_t>(std::ssize(list) - back, 0)];
    };
    const bool pool = attrs_.has("kernel");
    const int64_t taps = pool ? setting("kernel") : input(1).size(-back);
    const int64_t stride =
        pool && (!attrs_.has("stride") || attrs_.integers("stride").empty()) ? taps : setting("stride");
    const int64_t room = plus(input(0).size(-back), times(2, setting("padding")));
    const int64_t reach = taps < 1 ? any_size : times(taps - 1, setting("dilation"));
    return reach < 0 || room <= reach || stride < 1 ? any_size : (room - reach - 1) / stride + 1;
  }

  Result layer() const {
    if (is("cross_entropy")) return without(x(), x().size() == 1 ? 0 : 1);
    if (is("linear")) return with(x(), -1, input(1).size(0));
    if (is("attention")) {
      const Shape leading = broadcast(with(with(x(1), -1, 1), -2, 1), with(x(2), -2, 1));
      return broadcast(with(x(), -1, 1), leading);
    }
    if (is("matmul")) {
      if (x(1).size() == 1) return without(x(), -1);
      if (x().size() == 1) return without(x(1), -2);
      return broadcast(with(x(), -1, 1), with(x(1), -2, 1));
    }
    const int64_t axes = is("conv1d") ? 1 : 2;
    Shape shape = is("conv1d conv2d") ? with(x(), -axes - 1, input(1).size(0)) : x();
    for (int64_t back = 1; back <= axes; ++back) shape = with(shape, -back, positions(back));
    return shape;
  }

  const Step& step_;
  const Facts& facts_;
  Attrs attrs_;
};

}  // namespace

std::optional<Shape> result_shape(const Step& step, const Facts& facts, size_t output) {
  Result shape = Rules(step, facts).of(output);
  if (shape && std::ssize(*shape) > max_rank)
    fail<ShapeError>("rank ", shape->size(), " is above the limit of ", max_rank);
  return shape;
}

}  // namespace subgrad::detail::onnx
