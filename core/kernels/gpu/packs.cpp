#include <subgrad/core/kernels/gpu/packs.hpp>

#include <algorithm>

namespace subgrad::detail::kernels::gpu {

int64_t pack_size(std::span<const Array> arrays) {
  int64_t widest = 2;
  for (const Array& array : arrays) {
    if (array.buffer != nullptr) widest = std::max(widest, item_size(array.dtype));
  }
  return 16 / widest;
}

Packs::Packs(Program& program, int64_t size, const Walk& along, const Walk* across)
    : program_(program), size_(size), along_(along), across_(across) {
  program.define("PACK", std::to_string(size));
}

const char* Packs::packing_of(const Packed& packed) const {
  if (size_ == 1 || packed.array.buffer == nullptr) return "SAME";
  std::span<const Walk::Axis> axes = along_.axes();
  const int64_t step = axes.back().strides[packed.index];
  int64_t run = 1;
  for (; !axes.empty() && axes.back().strides[packed.index] == run * step; axes = axes.first(axes.size() - 1))
    run *= axes.back().size;
  if (!axes.empty() && run % size_ != 0) return "APART";
  if (step == 0) return "SAME";
  const auto steps_by_packs = [&](const Walk::Axis& axis) { return axis.strides[packed.index] % size_ == 0; };
  const bool is_whole = step == 1 && program_.is_aligned(packed.array, size_) &&
                        std::ranges::all_of(axes, steps_by_packs) &&
                        (across_ == nullptr || std::ranges::all_of(across_->axes(), steps_by_packs));
  return is_whole ? "WHOLE" : "APART";
}

std::string Packs::input(const Packed& input, std::string_view offset) const {
  const DType stored = input.array.buffer != nullptr ? input.array.dtype : input.dtype;
  return cat("F(", input.name, ", ", type_of(input.dtype), ", ", packing_of(input), ", ", type_of(stored), ", ",
             program_.load(input.array, offset, stored), ", ", converted("v", stored, input.dtype), ") ");
}

std::string Packs::output(const Packed& output, std::string_view offset) const {
  const DType stored = output.array.dtype;
  return cat("F(", output.name, ", ", type_of(output.dtype), ", ", packing_of(output), ", ", type_of(stored), ", ",
             program_.load(output.array, offset, stored), ", ", converted("v", output.dtype, stored), ") ");
}

}  // namespace subgrad::detail::kernels::gpu
