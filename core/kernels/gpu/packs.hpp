#pragma once

// A work-item moves 16 bytes at a time where it can: a pack of neighbouring elements. See source/packs.cl.

#include <subgrad/core/kernels/gpu/program.hpp>

namespace subgrad::detail::kernels::gpu {

/// Below this the launch costs more than the work, so a scalar kernel is used, which compiles faster.
inline constexpr int64_t fewest_packed_elements = 1 << 15;

/// The elements in 16 bytes of the widest of the arrays that are on the device, but at most 8.
int64_t pack_size(std::span<const Array> arrays);

/// An array that a kernel reads or writes in packs.
struct Packed {
  /// What the kernel calls an element, which it holds as `dtype`.
  std::string_view name;
  DType dtype;
  const Array& array;
  /// Its place among the arrays of the walks.
  size_t index;
};

/// Packs of `size` elements that run along one walk, in each place of another if there is one.
struct Packs {
  Packs(Program& program, int64_t size, const Walk& along, const Walk* across = nullptr);

  // An entry of a list in source/packs.cl. `offset` is that of element e of the pack.
  std::string input(const Packed& input, std::string_view offset) const;
  std::string output(const Packed& output, std::string_view offset) const;

 private:
  const char* packing_of(const Packed& packed) const;

  Program& program_;
  int64_t size_;
  const Walk& along_;
  const Walk* across_;
};

inline constexpr const char* input_names[max_map_inputs] = {"x", "y", "z", "w"};

}  // namespace subgrad::detail::kernels::gpu
