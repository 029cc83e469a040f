#pragma once

// A kernel in source/ is written against macros: its type T, its PARAMETERS, and how to READ and WRITE its arrays. They
// hold what it is specialised by, which is the op, the dtypes and the ranks. Sizes, strides and scalars are arguments,
// so a new shape needs no new kernel. Only a `UserKernel` brings text of a user's into them.

#include <subgrad/core/base/function_ref.hpp>
#include <subgrad/core/kernels/gpu/backend.hpp>

namespace subgrad::detail::kernels::gpu {

/// Joins strings. A launch does so often, and `text` would take longer than all the rest of it.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string joined;
  (joined.append(parts), ...);
  return joined;
}

/// What it takes of a device's memory. An element that it repeats counts once.
int64_t bytes_of(const Array& array);

/// The type that stores `dtype` in kernel source.
const char* type_of(DType dtype);

/// The expression `value` as `convert` would give it.
std::string converted(const std::string& value, DType from, DType to);

/// A host scalar, as an input that travels by value.
class ByValue {
 public:
  ByValue(Scalar value, DType dtype);
  operator Array() const { return {const_cast<std::byte*>(bytes_), dtype_, &layout_}; }

 private:
  alignas(8) std::byte bytes_[8] = {};
  DType dtype_;
  Layout layout_{Shape{}};
};

/// One launch, whose macros and arguments are put together. What returns a string returns an expression in kernel
/// source.
class Program {
 public:
  /// `compute` becomes T.
  Program(GpuBackend& gpu, DType compute);

  void define(std::string_view name, std::string_view expansion = "");
  /// Makes `name` stand for a count or an offset, or for a value of T.
  void set(std::string_view name, int64_t count) { define(name, integer(count)); }
  void set_value(std::string_view name, Scalar value) { define(name, load(ByValue(value, compute_), "", compute_)); }

  std::string integer(int64_t count);
  /// A count that indices are divided by, which for a GPU takes dozens of instructions unless the host prepares it.
  struct Divisor {
    std::string quotient(std::string_view n) const {
      return cat("index_quotient(", n, ", ", value, ", ", reciprocal, ")");
    }
    std::string modulo(std::string_view n) const { return cat("index_modulo(", n, ", ", value, ", ", reciprocal, ")"); }

    std::string value;
    std::string reciprocal;
  };
  Divisor divisor(int64_t count);
  /// An int64, in full whatever the size of the kernel's indices.
  std::string bits(uint64_t word);
  /// The address of the element at index zero. With a `type`, the buffer is seen as such, and may be absent.
  std::string pointer(const Array& array, const char* type = nullptr);
  /// Whether that address is a multiple of the bytes in so many elements.
  bool is_aligned(const Array& array, int64_t elements) const;
  /// The element that lies `offset` elements on from there, converted to `dtype`.
  std::string load(const Array& array, std::string_view offset, DType dtype);
  /// The statement that converts `value`, a T, and puts it there.
  std::string store(const Array& array, std::string_view offset);
  /// The statement that loads the inputs as x, y, z and w, of `dtype`. `offset_of(k)` is the offset in input k.
  std::string read(std::span<const Array> inputs, DType dtype, FunctionRef<std::string(size_t)> offset_of);

  /// Leaves out of `Launch::bytes` an array that the kernel is about to be given, but will seldom or never touch.
  void leave_uncounted(const Array& array);

  /// The last file holds the kernel, and the others what it uses.
  void launch(std::initializer_list<const char*> files, int64_t groups, std::string_view more_source = {});
  /// The same, but for later.
  Launch prepare(std::initializer_list<const char*> files, int64_t groups, std::string_view more_source = {});

  /// Where the next argument will stand.
  size_t next_argument() const { return arguments_.size(); }
  /// Turns the arguments that `load` added, from `place` on, to another array of the same kind.
  static void rebind(Launch& launch, size_t place, const Array& array, DType dtype);

 private:
  std::string argument(std::string_view type, uint64_t word);

  GpuBackend& gpu_;
  DType compute_;
  std::string macros_;
  std::string parameters_;
  std::vector<uint64_t> arguments_;
  /// The largest count or offset, which decides between 32-bit and 64-bit indices.
  int64_t reach_ = 0;
  /// For `Launch::bytes`.
  SmallVector<std::pair<const Buffer*, const std::byte*>, 8> counted_;
  int64_t bytes_ = 0;
};

/// The axes from 0 to short of `rank`, without those of `skipped`.
Ints axes_except(size_t rank, AxisSet skipped = {});

/// Puts the axes in the order in which they lie in memory, the fastest last.
void sort_by_strides(Ints& axes, const Layout& layout);

/// Some axes of a shape, counted through by one flat index, and how several arrays that broadcast to the shape step
/// along them. Axes that step evenly in all the arrays are merged, which saves the kernel divisions.
class Walk {
 public:
  struct Axis {
    int64_t size;
    SmallVector<int64_t, 6> strides;
  };

  Walk(const Shape& shape, const Ints& axes, std::span<const Array> arrays);

  int64_t count() const { return count_; }
  /// At least one, and the fastest last.
  std::span<const Axis> axes() const { return axes_; }

  /// If one of the arrays lies along another axis than the fastest, the walk goes through tiles of the two, so that a
  /// work-group uses all of each line of the cache that it reads.
  void tile_transposed();

  /// The offset in one of the arrays of the element at the flat `index`.
  std::string offset(Program& program, size_t array, std::string_view index);

 private:
  SmallVector<Axis, 4> axes_;
  int64_t count_ = 1;
  std::vector<Program::Divisor> sizes_;  // as the program knows them
};

}  // namespace subgrad::detail::kernels::gpu
