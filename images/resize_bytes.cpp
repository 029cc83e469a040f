// As Pillow does, it resizes the rows, rounds them to bytes, and then resizes the columns.

#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/images/resize_bytes.hpp>
#include <subgrad/ops/index/resample.hpp>
#include <subgrad/ops/shape/views.hpp>

#include <algorithm>
#include <cstring>
#include <vector>

namespace subgrad::detail {
namespace {

using Pixel [[gnu::vector_size(16)]] = float;

/// New element i is the sum of the weights from `starts[i]` on, times the old elements from `firsts[i]` on.
struct Filter {
  Filter(int64_t from, int64_t to, bool is_cubic) : firsts(to) {
    const AxisMap map = antialiased_map(0, from, to, is_cubic);
    for (int64_t i = 0; i < to; ++i) {
      map.taps(i, [&](int64_t place, double weight) {
        const bool is_first = std::ssize(weights) == starts.back();
        if (is_first) firsts[i] = place;
        if (!is_first || weight != 0) weights.push_back(static_cast<float>(weight));
      });
      while (weights.back() == 0) weights.pop_back();
      starts.push_back(std::ssize(weights));
    }
  }

  std::vector<int64_t> firsts;
  std::vector<int64_t> starts{0};
  std::vector<float> weights;
};

void widen(float* __restrict out, const uint8_t* __restrict bytes, int64_t count) { std::copy_n(bytes, count, out); }

/// The sums start from a half, so this rounds. No sum leaves the range of 16 bits.
void narrow(uint8_t* __restrict out, const float* __restrict sums, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    out[i] = std::clamp<int16_t>(static_cast<int16_t>(static_cast<int32_t>(sums[i])), 0, 255);
}

constexpr int64_t together = 4;

/// Several rows, which share each weight. The lanes beyond a pixel's channels spill into the next pixel, or the spare
/// floats at the end of a row.
void filter_rows(const Filter& filter, int64_t channels, float* out, int64_t out_pitch, const float* rows,
                 int64_t pitch) {
  for (size_t i = 0; i < filter.firsts.size(); ++i, out += channels) {
    Pixel sums[together];
    std::fill_n(sums, together, Pixel{} + 0.5F);
    const float* source = rows + filter.firsts[i] * channels;
    for (int64_t tap = filter.starts[i]; tap < filter.starts[i + 1]; ++tap, source += channels) {
      for (int64_t row = 0; row < together; ++row) {
        Pixel pixel;
        std::memcpy(&pixel, source + row * pitch, sizeof(pixel));
        sums[row] += pixel * filter.weights[tap];
      }
    }
    for (int64_t row = 0; row < together; ++row) std::memcpy(out + row * out_pitch, &sums[row], sizeof(Pixel));
  }
}

uint8_t* row_of(const Tensor& pixels, int64_t row) { return elements_of<uint8_t>(pixels) + row * pixels.strides()[0]; }

// These take [height, width, channels] whose rows have no gaps.

Tensor with_width(const Tensor& pixels, int64_t width, bool is_cubic) {
  const int64_t height = pixels.size(0);
  const int64_t channels = pixels.size(2);
  Tensor result = uninitialized({height, width, channels}, DType::uint8, Device());
  const Filter filter(pixels.size(1), width, is_cubic);
  const int64_t length = pixels.size(1) * channels;
  const int64_t new_length = width * channels;
  parallel_for((height - 1) / together + 1, together * (length + new_length), [&](int64_t begin, int64_t end) {
    std::vector<float> rows(together * (length + 4));
    std::vector<float> sums(together * (new_length + 4));
    for (int64_t first = begin * together; first < end * together; first += together) {
      const int64_t count = std::min(together, height - first);
      for (int64_t i = 0; i < count; ++i) widen(&rows[i * (length + 4)], row_of(pixels, first + i), length);
      filter_rows(filter, channels, sums.data(), new_length + 4, rows.data(), length + 4);
      for (int64_t i = 0; i < count; ++i) narrow(row_of(result, first + i), &sums[i * (new_length + 4)], new_length);
    }
  });
  return result;
}

Tensor with_height(const Tensor& pixels, int64_t height, bool is_cubic) {
  Tensor result = uninitialized({height, pixels.size(1), pixels.size(2)}, DType::uint8, Device());
  const Filter filter(pixels.size(0), height, is_cubic);
  const int64_t length = pixels.size(1) * pixels.size(2);
  parallel_for(height, length * (std::ssize(filter.weights) / height), [&](int64_t begin, int64_t end) {
    std::vector<float> sums(length);
    for (int64_t row = begin; row < end; ++row) {
      std::ranges::fill(sums, 0.5F);
      for (int64_t tap = filter.starts[row]; tap < filter.starts[row + 1]; ++tap) {
        const uint8_t* __restrict source = row_of(pixels, filter.firsts[row] + tap - filter.starts[row]);
        const float weight = filter.weights[tap];
        for (int64_t i = 0; i < length; ++i) sums[i] += weight * static_cast<float>(source[i]);
      }
      narrow(row_of(result, row), sums.data(), length);
    }
  });
  return result;
}

}  // namespace

Tensor resize_bytes(const Tensor& image, int64_t height, int64_t width, bool is_cubic) {
  Tensor pixels = permute(image, {1, 2, 0});
  if (!layout_of(pixels).narrowed(0, 1).is_contiguous()) pixels = copy_of(pixels, DType::uint8);
  if (width != pixels.size(1)) pixels = with_width(pixels, width, is_cubic);
  return permute(with_height(pixels, height, is_cubic), {2, 0, 1});
}

}  // namespace subgrad::detail
