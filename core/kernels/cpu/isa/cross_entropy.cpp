#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/rows.hpp>
#include <subgrad/core/kernels/cpu/nn/cross_entropy.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// The softmax of a row is exp(x - largest) / total.
template <class T>
struct Normalizer {
  T largest;
  T total;
  /// 1 less the probability of the label, from the other classes, since it is tiny for a confident prediction.
  T miss;
};

/// The label of a row, or -1 if it is not a class.
int64_t label_of(const LabelledRange& range, int64_t index) {
  const int64_t label = reinterpret_cast<const int64_t*>(range.rows.labels.data)[index];
  return label >= 0 && label < range.classes ? label : -1;
}

template <class T>
[[gnu::flatten]] void forward(void* destination, const LabelledRange& range) {
  auto* const losses = static_cast<T*>(destination);
  const auto* const x = reinterpret_cast<const T*>(range.rows.logits.data);
  auto* const normalizers = reinterpret_cast<Normalizer<T>*>(range.rows.normalizers.data);
  const double smoothing = range.rows.smoothing;
  for (int64_t index = range.begin; index < range.end; ++index) {
    const int64_t label = label_of(range, index);
    if (label < 0) {
      losses[index] = 0;
      normalizers[index] = {};  // `checkpoint` compares all that an op saves
      continue;
    }
    const Row<T> row(index, range.end, range.classes);
    const T largest = row.template fold<Max>([&](int64_t col) { return row.read(x, col); });
    const auto shifted = [&](int64_t col) { return row.read(x, col) - Batch<T>(largest); };
    double target = static_cast<double>(x[index * range.classes + label]) - largest;
    Batch<T> at_label(T{0});
    const double others = row.template fold<Sum>([&](int64_t col) {
      const Batch<T> powers = vector_exp(shifted(col));
      const Batch<T> rest = without_lane(powers, label - col);
      at_label = at_label | (powers ^ rest);
      return rest;
    });
    const double own = raw(at_label)[label % lanes<T>];
    const double total = own + others;
    if (smoothing != 0) {
      const double mean = row.template fold<Sum>(shifted) / static_cast<double>(range.classes);
      target = target * (1 - smoothing) + mean * smoothing;
    }
    losses[index] = static_cast<T>((total < 1.5 ? __builtin_log1p(own - 1 + others) : __builtin_log(total)) - target);
    normalizers[index] = {largest, static_cast<T>(total), static_cast<T>(others / total)};
  }
}

template <class T>
[[gnu::flatten]] void backward(void* destination, const LabelledRange& range, const void* gradient) {
  using B = Batch<T>;
  auto* const out = static_cast<T*>(destination);
  const auto* const x = reinterpret_cast<const T*>(range.rows.logits.data);
  const auto* const normalizers = reinterpret_cast<const Normalizer<T>*>(range.rows.normalizers.data);
  const auto for_each_class = static_cast<T>(range.rows.smoothing / static_cast<double>(range.classes));
  const T for_other_classes = static_cast<T>(range.rows.smoothing) - for_each_class;
  for (int64_t index = range.begin; index < range.end; ++index) {
    const Row<T> row(index, range.end, range.classes);
    const int64_t label = label_of(range, index);
    if (label < 0) {
      row.each([&](int64_t col) { row.write(out, col, B(T{0})); });
      continue;
    }
    const T g = static_cast<const T*>(gradient)[index];
    const B largest(normalizers[index].largest);
    const B scale(g / normalizers[index].total);
    const B offset(-g * for_each_class);
    row.each([&](int64_t col) { row.write(out, col, mul_add(vector_exp(row.read(x, col) - largest), scale, offset)); });
    out[index * range.classes + label] = g * (for_other_classes - normalizers[index].miss);
  }
}

}  // namespace

template <>
CrossEntropyLoops cross_entropy_loops<this_isa>(DType compute) {
  return visit_float(compute, []<class T>(T) { return CrossEntropyLoops{forward<T>, backward<T>}; });
}

}  // namespace subgrad::detail::kernels::cpu
