#include <subgrad/core/base/memory.hpp>
#include <subgrad/core/base/threads.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/index/sort.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Orders rows of one length, one after another, as integer keys and their indices.
template <class Key>
class RowSorter {
 public:
  RowSorter(DType dtype, int64_t length, int64_t wanted, bool descending)
      : collect_(on_active_isa([&](auto isa) { return key_loop<isa>(dtype); })),
        length_(length),
        wanted_(wanted),
        descending_(descending),
        capacity_(std::min(length, 3 * wanted + chunk)),
        scratch_(4 * capacity_ * int64_t{sizeof(Key)}) {
    Key* const room = reinterpret_cast<Key*>(scratch_.data());
    held_ = {room, room + capacity_};
    spare_ = {room + 2 * capacity_, room + 3 * capacity_};
  }

  void run(int64_t* out, const std::byte* x, int64_t rows) {
    if (length_ <= 12) return run_short(out, x, rows);
    for (int64_t row = 0; row < rows; ++row) run_row(out + row * wanted_, x + row * length_ * int64_t{sizeof(Key)});
  }

 private:
  struct Entries {
    Key* keys;
    Key* indices;
  };
  static constexpr int64_t chunk = 1024;
  static constexpr Key lowest = std::numeric_limits<Key>::min();
  static constexpr Key highest = std::numeric_limits<Key>::max();

  void run_row(int64_t* out, const void* row) {
    if (wanted_ <= 16 && length_ > 2 * wanted_ + 8) return insert_best(out, row);
    select_best(row);
    if (wanted_ <= 10 * int64_t{sizeof(Key)}) return place_by_rank(out);
    sort_by_digits();
    std::copy_n(held_.indices, wanted_, out);
  }

  /// Rows shorter than a vector get their keys many at a time, and each pair of keys is compared once.
  void run_short(int64_t* out, const std::byte* x, int64_t rows) const {
    const int64_t length = length_;
    const int64_t wanted = wanted_;
    Key keys[chunk];
    Key ranks[chunk];
    for (int64_t row = 0, most = chunk / length; row < rows; row += most) {
      const int64_t count = std::min(most, rows - row) * length;
      collect_(keys, ranks, x, row * length, row * length + count, highest, descending_);
      std::fill_n(ranks, count, 0);
      for (int64_t j = 1; j < length; ++j) {
        for (int64_t i = 0; i < j; ++i) {
          for (int64_t at = 0; at < count; at += length) {
            const Key swapped = keys[at + j] < keys[at + i];
            ranks[at + i] += swapped;
            ranks[at + j] += 1 - swapped;
          }
        }
      }
      for (int64_t i = 0; i < length; ++i) {
        int64_t unwanted = 0;
        for (int64_t at = i, to = row * wanted; at < count; at += length, to += wanted) {
          *(ranks[at] < wanted ? out + to + ranks[at] : &unwanted) = i;
        }
      }
    }
  }

  /// For a few: keeps the best so far in order. After the first elements, hardly any gets past the last of those.
  void insert_best(int64_t* out, const void* row) {
    Key* const best = spare_.keys;
    int64_t count = 0;
    for (int64_t begin = 0, end = 0; begin < length_; begin = end) {
      if (count == wanted_ && best[count - 1] == lowest) return;
      end = std::min(length_, begin + std::clamp<int64_t>(begin, 16, chunk));
      const Key limit = count == wanted_ ? best[count - 1] - 1 : highest;
      const int64_t found = collect_(held_.keys, held_.indices, row, begin, end, limit, descending_);
      for (int64_t i = 0; i < found; ++i) {
        const Key key = held_.keys[i];
        if (count == wanted_ && key >= best[count - 1]) continue;
        int64_t place = count < wanted_ ? count++ : count - 1;
        for (; place > 0 && best[place - 1] > key; --place) {
          best[place] = best[place - 1];
          out[place] = out[place - 1];
        }
        best[place] = key;
        out[place] = held_.indices[i];
      }
    }
  }

  /// Leaves the wanted entries held, in the order of their indices.
  void select_best(const void* row) {
    int64_t count = 0;
    Key limit = highest;
    for (int64_t begin = 0, end = 0; begin < length_; begin = end) {
      if (count >= 2 * wanted_) {
        const Key last = drop_surplus(std::exchange(count, wanted_));
        if (last == lowest) return;
        limit = last - 1;
      }
      end = std::min(length_, begin + std::min(capacity_ - count, std::max(begin, 2 * wanted_)));
      count += collect_(held_.keys + count, held_.indices + count, row, begin, end, limit, descending_);
    }
    if (count > wanted_) drop_surplus(count);
  }

  /// Keeps the wanted ones of `count` entries, and returns the highest key among them.
  Key drop_surplus(int64_t count) {
    Key* const keys = spare_.keys;
    std::copy_n(held_.keys, count, keys);
    std::nth_element(keys, keys + wanted_ - 1, keys + count);
    const Key last = keys[wanted_ - 1];
    int64_t ties = std::count(keys, keys + wanted_, last);
    for (int64_t from = 0, to = 0; from < count; ++from) {
      const Key key = held_.keys[from];
      held_.keys[to] = key;
      held_.indices[to] = held_.indices[from];
      to += key == last ? ties-- > 0 : key < last;
    }
    return last;
  }

  /// Counting what goes before each key is quadratic, but has no branch to mispredict.
  void place_by_rank(int64_t* out) const {
    const Key* const keys = held_.keys;
    const auto count = static_cast<Key>(wanted_);
    for (Key i = 0; i < count; ++i) {
      Key rank = 0;
      for (Key j = 0; j < count; ++j) rank += static_cast<Key>(keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
      out[rank] = held_.indices[i];
    }
  }

  /// A radix sort from the lowest byte up, which skips the bytes that all keys share.
  void sort_by_digits() {
    const auto digit = [](Key key, size_t byte) {
      return static_cast<std::make_unsigned_t<Key>>(key ^ lowest) >> (8 * byte) & 255U;
    };
    const int64_t count = wanted_;
    Key places[sizeof(Key)][256] = {};
    for (int64_t i = 0; i < count; ++i) {
      const Key key = held_.keys[i];
      for (size_t byte = 0; byte < sizeof(Key); ++byte) ++places[byte][digit(key, byte)];
    }
    for (size_t byte = 0; byte < sizeof(Key); ++byte) {
      Key* const next = places[byte];
      if (next[digit(held_.keys[0], byte)] == count) continue;
      std::exclusive_scan(next, next + 256, next, Key{0});
      for (int64_t i = 0; i < count; ++i) {
        const Key key = held_.keys[i];
        const Key place = next[digit(key, byte)]++;
        spare_.keys[place] = key;
        spare_.indices[place] = held_.indices[i];
      }
      std::swap(held_, spare_);
    }
  }

  KeyLoop collect_;
  int64_t length_;
  int64_t wanted_;
  bool descending_;
  int64_t capacity_;
  Scratch scratch_;
  Entries held_{};
  Entries spare_{};
};

template <class Key>
void order_range(const Array& out, const Array& x, bool descending, int64_t begin, int64_t end) {
  const int64_t length = x.layout->shape().back();
  const int64_t wanted = out.layout->shape().back();
  RowSorter<Key>(x.dtype, length, wanted, descending)
      .run(reinterpret_cast<int64_t*>(out.data) + begin * wanted, x.data + begin * length * item_size(x.dtype),
           end - begin);
}

/// Several binary searches go in step and without branches, so that their loads overlap.
template <class T, bool Right>
void search_row(int64_t* out, const std::byte* row, int64_t length, const std::byte* wanted, int64_t count) {
  constexpr int64_t group = 8;
  const auto* const sorted = reinterpret_cast<const T*>(row);
  const auto* const values = reinterpret_cast<const T*>(wanted);
  const auto precedes = [](T element, T value) { return Right ? element <= value : element < value; };
  for (int64_t first = 0; first < count; first += group) {
    const int64_t size = std::min(group, count - first);
    int64_t low[group] = {};
    for (int64_t span = length + 1; span > 1; span -= span / 2) {
      for (int64_t i = 0; i < size; ++i)
        low[i] += span / 2 * precedes(sorted[low[i] + span / 2 - 1], values[first + i]);
    }
    std::copy_n(low, size, out + first);
  }
  if constexpr (std::is_floating_point_v<T>) {
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isnan(values[i])) continue;
      out[i] = std::partition_point(sorted, sorted + length, [](T x) { return Right || !std::isnan(x); }) - sorted;
    }
  }
}

template <bool Right>
auto search_for(DType compute) {
  if (is_floating(compute)) return compute == DType::float32 ? search_row<float, Right> : search_row<double, Right>;
  return compute == DType::int32 ? search_row<int32_t, Right> : search_row<int64_t, Right>;
}

}  // namespace

void order_rows(const Array& out, const Array& x, bool descending) {
  if (out.layout->numel() == 0) return;
  const int64_t length = x.layout->shape().back();
  const auto run = item_size(x.dtype) == 4 ? order_range<int32_t> : order_range<int64_t>;
  parallel_for(x.layout->numel() / length, 2 * length + 32 * out.layout->shape().back(),
               [&](int64_t begin, int64_t end) { run(out, x, descending, begin, end); });
}

void search_rows(const Array& out, const Array& sorted, const Array& values, bool right) {
  const int64_t count = out.layout->numel();
  const int64_t length = sorted.layout->shape().back();
  const int64_t per_row = sorted.layout->rank() == 1 ? count : values.layout->shape().back();
  const int64_t size = item_size(sorted.dtype);
  const auto search = right ? search_for<true>(sorted.dtype) : search_for<false>(sorted.dtype);
  parallel_for(count, 32, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t row = begin / per_row;
      const int64_t stop = std::min(end, (row + 1) * per_row);
      search(reinterpret_cast<int64_t*>(out.data) + begin, sorted.data + row * length * size, length,
             values.data + begin * size, stop - begin);
      begin = stop;
    }
  });
}

}  // namespace subgrad::detail::kernels::cpu
