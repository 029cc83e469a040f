#include <subgrad/check/selftest/trials.hpp>
#include <subgrad/core/generator.hpp>
#include <subgrad/ops/ops.hpp>

#include <algorithm>
#include <limits>
#include <ostream>
#include <set>

namespace subgrad::detail {
namespace {

/// The last sizes before the plans of core/kernels/gpu/ cut their work another way.
constexpr int64_t boundaries[] = {16,        // a tile of an integer product
                                  32,        // the longest line that a scatter does not sort
                                  256,       // a work-group
                                  512,       // a block of attention
                                  2048,      // the longest line that a reduction does not split
                                  4096,      // the longest sum that a BLAS is given
                                  4352,      // a tile of a scan
                                  8192,      // the longest row that a softmax or a norm holds in registers
                                  32768,     // the elements from which packs are moved
                                  65536,     // the lines that fill a device, for a scatter
                                  270336,    // and for a reduction down columns
                                  2162688};  // the line that is split the most
constexpr int64_t largest_for_any_op = 4096;
constexpr int64_t largest_unless_it_folds = 65536;

bool has_attr(const OpRow& row, std::string_view name) {
  return std::ranges::any_of(row.attrs, [&](const AttrSpec& spec) { return spec.name == name; });
}

/// Calls `change` on each size: in the shapes, in the attribute `shape`, and in any integer of an op without inputs.
void for_each_size(Sample& sample, FunctionRef<void(int64_t&)> change) {
  for (Shape& shape : sample.shapes) std::ranges::for_each(shape, change);
  for (const Attrs::Entry& entry : Attrs(sample.attrs)) {
    if (!sample.shapes.empty() && entry.name != "shape") continue;
    AttrValue value = entry.value;
    if (auto* const list = std::get_if<Ints>(&value)) std::ranges::for_each(*list, change);
    if (auto* const number = std::get_if<int64_t>(&value)) change(*number);
    sample.attrs.set(entry.name, value);
  }
}

/// Axes of one size must often agree, so they change together. With `alone` the others become 1.
void for_each_resized(Sample sample, int64_t size, bool alone, FunctionRef<void(const Sample&)> body) {
  std::set<int64_t> sizes;
  for_each_size(sample, [&](int64_t& each) { sizes.insert(each); });
  for (const int64_t old : sizes) {
    if (old <= 1) continue;
    Sample resized = sample;
    for_each_size(resized, [&](int64_t& each) { each = each == old ? size : alone && each > 1 ? 1 : each; });
    body(resized);
  }
}

Tensor with_specials(const Tensor& x) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  Tensor result = x;
  const Tensor lots = randint(0, 16, x.shape());
  int64_t lot = 0;
  for (const double special : {std::numeric_limits<double>::quiet_NaN(), infinity, -infinity, -0.0})
    result = where(lots == lot++, special, result);
  return result;
}

}  // namespace

std::vector<Tensor> Trial::inputs() const {
  PrivateStream stream({.seed = static_cast<uint64_t>(values)});
  PartialCall call{row, {}, with_defaults(row, sample.attrs)};
  for (const Shape& shape : sample.shapes) call.inputs.emplace_back(TensorType{dtype, shape});
  std::vector<Tensor> drawn = draw_inputs(call, values != Values::generic);
  for (size_t i = 0; i < drawn.size() && values == Values::special; ++i) {
    if (row.input(i).domain == Domain::real && is_floating(drawn[i].dtype())) drawn[i] = with_specials(drawn[i]);
  }
  return drawn;
}

std::ostream& operator<<(std::ostream& out, const Trial& trial) {
  constexpr const char* values[] = {"generic", "tied", "special"};
  out << trial.dtype;
  for (const Shape& shape : trial.sample.shapes) out << ' ' << shape;
  for (const Attrs::Entry& entry : trial.sample.attrs) out << ", " << entry.name << ' ' << to_string(entry.value);
  return out << ", " << values[static_cast<int>(trial.values)] << " values" << (trial.strided ? ", strided" : "");
}

void for_each_trial(const OpRow& row, DType dtype, int64_t max_size, FunctionRef<void(const Trial&)> body) {
  using enum Trial::Values;
  // The plans cut the work of every dtype alike, but for the products and scatters of integers.
  const bool tries_all = dtype == DType::float32 || dtype == DType::int32;
  const bool folds = has_attr(row, "axes") || std::string_view(row.name) == "cumsum";
  for (Sample sample : row.samples) {
    if (row.inputs.empty() && has_attr(row, "dtype")) sample.attrs.set("dtype", name_of(dtype));
    body({row, sample, dtype, generic, false, dtype == DType::float32 ? 2 : 1});
    body({row, sample, dtype, tied});
    if (is_floating(dtype)) body({row, sample, dtype, special, false, 0});
    if (!tries_all) continue;
    body({row, sample, dtype, tied, true});
    const auto run = [&](const Sample& resized) { body({row, resized, dtype}); };
    for_each_resized(sample, 0, false, run);
    for (const int64_t boundary : boundaries) {
      if (boundary >= max_size || (boundary > largest_unless_it_folds && !folds)) break;
      for (const int64_t size : {boundary, boundary + 1}) {
        for_each_resized(sample, size, true, run);
        if (boundary <= largest_for_any_op) for_each_resized(sample, size, false, run);
      }
    }
  }
}

}  // namespace subgrad::detail
