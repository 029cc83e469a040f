#include <subgrad/core/kernels/gpu/program.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace subgrad::detail::kernels::gpu {
namespace {

/// OpenCL promises 1,024 bytes of arguments. Past this many, sizes and strides are written into the source.
constexpr size_t most_integer_arguments = 96;
/// Below this an index has room to overshoot in 32 bits.
constexpr int64_t narrow_reach = int64_t{1} << 29;

/// The step of an array along an axis of a shape of `rank` that it broadcasts to.
int64_t stride_along(const Array& array, size_t rank, size_t axis) {
  if (!array.present() || axis + array.layout->rank() < rank) return 0;
  const size_t own = axis + array.layout->rank() - rank;
  return array.shape()[own] == 1 ? 0 : array.layout->strides()[own];
}

/// The host converts a scalar, so the kernel is the same whatever dtype it had.
uint64_t word_of(const Array& scalar, DType dtype) {
  const ByValue element(only_element(scalar), dtype);
  uint64_t word = 0;
  std::memcpy(&word, static_cast<Array>(element).data, sizeof(word));
  return word;
}

}  // namespace

int64_t bytes_of(const Array& array) {
  return array.buffer != nullptr ? array.layout->stored_numel() * item_size(array.dtype) : 0;
}

const char* type_of(DType dtype) {
  if (dtype == DType::boolean || dtype == DType::uint8) return "u8";
  if (dtype == DType::int8) return "i8";
  if (item_size(dtype) == 2) return is_floating(dtype) ? "u16" : "i16";
  if (item_size(dtype) == 4) return is_floating(dtype) ? "f32" : "i32";
  return is_floating(dtype) ? "f64" : "i64";
}

std::string converted(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (from == DType::float16) return converted(cat("f16_to_f32(", value, ")"), DType::float32, to);
  if (from == DType::bfloat16) return converted(cat("bf16_to_f32(", value, ")"), DType::float32, to);
  if (to == DType::boolean) return cat("(u8)(", value, " != 0)");
  if (is_floating(to) && item_size(to) == 2) {
    const bool exact = from == DType::float32 || item_size(from) < 4;
    return cat(to == DType::float16 ? "f32_to_f16(" : "f32_to_bf16(", exact ? "(f32)(" : "round_to_odd((widest_float)",
               value, "))");
  }
  const char* const saturate = !is_floating(from) || is_floating(to) ? ""
                               : to == DType::int64                  ? "saturate_i64"
                                                                     : "saturate_i32";
  return cat("(", type_of(to), ")", saturate, "(", value, ")");
}

ByValue::ByValue(Scalar value, DType dtype) : dtype_(dtype) {
  visit_dtype(dtype, [&]<class T>(T) {
    const T element = value.as<T>();
    std::memcpy(bytes_, &element, sizeof(T));
  });
}

Program::Program(GpuBackend& gpu, DType compute) : gpu_(gpu), compute_(compute) {
  gpu.require(compute);
  macros_.reserve(1024);
  const bool floating = compute == DType::float32 || compute == DType::float64;
  const bool wide = item_size(compute) == 8;
  define("T", type_of(compute));
  define("U", floating ? "T" : wide ? "u64" : "u32");
  define("T_IS_FLOAT", floating ? "1" : "0");
  define("T_BITS", wide ? "64" : "32");
  define("GROUP_SIZE", std::to_string(group_size));
}

void Program::define(std::string_view name, std::string_view expansion) {
  macros_.append("#define ").append(name).append(" ").append(expansion).append("\n");
}

std::string Program::argument(std::string_view type, uint64_t word) {
  std::string name = cat("_", std::to_string(arguments_.size()));
  parameters_.append(arguments_.empty() ? "" : ", ").append(type).append(" ").append(name);
  arguments_.push_back(word);
  return name;
}

std::string Program::bits(uint64_t word) { return argument("i64", word); }

std::string Program::integer(int64_t count) {
  reach_ = std::max(reach_, std::abs(count));
  return cat("((idx)", arguments_.size() < most_integer_arguments ? bits(count) : std::to_string(count), ")");
}

Program::Divisor Program::divisor(int64_t count) {
  // Granlund and Montgomery's method, for dividends under 2^31. A kernel with 64-bit indices does not use it.
  const auto d = static_cast<uint64_t>(std::clamp<int64_t>(count, 1, narrow_reach));
  const uint64_t shift = std::bit_width(d - 1);
  const uint64_t reciprocal = shift << 32U | ((((uint64_t{1} << shift) - d) << 32U) / d + 1);
  std::string value = integer(count);
  return {std::move(value), arguments_.size() < most_integer_arguments ? bits(reciprocal) : std::to_string(reciprocal)};
}

bool Program::is_aligned(const Array& array, int64_t elements) const {
  // CUDA's handle is an address, which another library may have chosen. OpenCL aligns the start of every buffer.
  const uint64_t start = gpu_.properties().capability > 0 ? array.buffer->handle : 0;
  return (start + array.offset()) % (elements * item_size(array.dtype)) == 0;
}

void Program::leave_uncounted(const Array& array) {
  const std::pair<const Buffer*, const std::byte*> start(array.buffer, array.data);
  if (std::ranges::find(counted_, start) == counted_.end()) counted_.push_back(start);
}

std::string Program::pointer(const Array& array, const char* type) {
  if (array.buffer != nullptr) {
    reach_ = std::max(reach_, array.buffer->bytes / item_size(array.dtype));
    const size_t known = counted_.size();
    leave_uncounted(array);
    if (counted_.size() > known) bytes_ += bytes_of(array);
  }
  const uint64_t handle = array.buffer != nullptr ? array.buffer->handle : 0;
  const std::string start = argument(cat("GLOBAL ", type != nullptr ? type : type_of(array.dtype), "*"), handle);
  return type != nullptr ? start : cat("(", start, " + ", bits(array.offset() / item_size(array.dtype)), ")");
}

std::string Program::load(const Array& array, std::string_view offset, DType dtype) {
  if (array.buffer != nullptr) return converted(cat(pointer(array), "[", offset, "]"), array.dtype, dtype);
  const std::string name = bits(word_of(array, dtype));
  if (dtype == DType::float32 || dtype == DType::float64) return cat(type_of(dtype), "_from_bits(", name, ")");
  return cat("((", type_of(dtype), ")", name, ")");
}

std::string Program::store(const Array& array, std::string_view offset) {
  return cat(pointer(array), "[", offset, "] = ", converted("value", compute_, array.dtype));
}

std::string Program::read(std::span<const Array> inputs, DType dtype, FunctionRef<std::string(size_t)> offset_of) {
  constexpr const char* names[max_map_inputs] = {" x = ", ", y = ", ", z = ", ", w = "};
  std::string statement = cat("const ", type_of(dtype));
  for (size_t k = 0; k < max_map_inputs; ++k) {
    const bool in_memory = k < inputs.size() && inputs[k].buffer != nullptr;
    const std::string offset = in_memory ? offset_of(k) : "";
    statement.append(names[k]).append(k < inputs.size() ? load(inputs[k], offset, dtype) : "0");
  }
  return statement;
}

Launch Program::prepare(std::initializer_list<const char*> files, int64_t groups, std::string_view more_source) {
  define("idx", std::max(reach_, groups * group_size) < narrow_reach ? "i32" : "i64");
  define("PARAMETERS", parameters_);
  return {gpu_.kernel_for(macros_, files, more_source), groups, std::move(arguments_), files.end()[-1], bytes_};
}

void Program::launch(std::initializer_list<const char*> files, int64_t groups, std::string_view more_source) {
  Launch launch = prepare(files, groups, more_source);
  gpu_.launch(launch);
}

void Program::rebind(Launch& launch, size_t place, const Array& array, DType dtype) {
  launch.arguments[place] = array.buffer != nullptr ? array.buffer->handle : word_of(array, dtype);
  if (array.buffer != nullptr) launch.arguments[place + 1] = array.offset() / item_size(array.dtype);
}

Ints axes_except(size_t rank, AxisSet skipped) {
  Ints axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!skipped.has(axis)) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

void sort_by_strides(Ints& axes, const Layout& layout) {
  const auto step = [&](int64_t axis) { return std::abs(layout.strides()[axis]); };
  if (!std::ranges::is_sorted(axes, std::greater(), step)) std::ranges::stable_sort(axes, std::greater(), step);
}

Walk::Walk(const Shape& shape, const Ints& axes, std::span<const Array> arrays) {
  for (const int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    Axis next{shape[axis], {}};
    bool merges = !axes_.empty();
    for (size_t k = 0; k < arrays.size(); ++k) {
      next.strides.push_back(stride_along(arrays[k], shape.size(), axis));
      merges = merges && axes_.back().strides[k] == next.strides[k] * next.size;
    }
    count_ *= next.size;
    if (merges) {
      next.size *= axes_.back().size;
      axes_.pop_back();
    }
    axes_.push_back(std::move(next));
  }
  if (axes_.empty()) axes_.push_back({1, SmallVector<int64_t, 6>(arrays.size(), 0)});
}

void Walk::tile_transposed() {
  const auto split = [&](size_t index, int64_t most) {
    Axis& outer = axes_[index];
    Axis inner{std::gcd(outer.size, most), outer.strides};
    outer.size /= inner.size;
    for (int64_t& stride : outer.strides) stride *= inner.size;
    return inner;
  };
  for (size_t k = 0; k < axes_.back().strides.size(); ++k) {
    const auto found = std::ranges::find(axes_, 1, [&](const Axis& axis) { return axis.strides[k]; });
    if (found == axes_.end() || std::abs(axes_.back().strides[k]) <= 1 || axes_.back().size % 8 != 0) continue;
    Axis rows = split(found - axes_.begin(), 64);
    Axis columns = split(axes_.size() - 1, 32);
    axes_.push_back(std::move(rows));
    axes_.push_back(std::move(columns));
    return;
  }
}

std::string Walk::offset(Program& program, size_t array, std::string_view index) {
  const auto stride = [&](size_t axis) { return axes_[axis].strides[array]; };
  const auto times = [&](const std::string& count, size_t axis) {
    return stride(axis) == 1 ? count : cat(count, " * ", program.integer(stride(axis)));
  };
  std::string rest = cat("(", index, ")");
  bool is_even = true;
  for (size_t axis = 1; axis < axes_.size(); ++axis) is_even &= stride(axis - 1) == stride(axis) * axes_[axis].size;
  if (is_even) return times(rest, axes_.size() - 1);

  while (sizes_.size() + 1 < axes_.size()) sizes_.push_back(program.divisor(axes_[sizes_.size() + 1].size));
  std::string sum;
  for (size_t axis = axes_.size(); axis-- > 1;) {
    if (stride(axis) != 0) sum.append(times(sizes_[axis - 1].modulo(rest), axis)).append(" + ");
    rest = sizes_[axis - 1].quotient(rest);
  }
  return cat(sum, stride(0) != 0 ? times(rest, 0) : "0");
}

}  // namespace subgrad::detail::kernels::gpu
