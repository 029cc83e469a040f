#include <subgrad/core/kernels/cpu/isa/exp.hpp>
#include <subgrad/core/kernels/cpu/isa/mask.hpp>
#include <subgrad/core/kernels/cpu/reduce/recurrence.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// One place in each of the tiles, which holds a `V`: a raw vector of `T`, or a single `T`.
template <class T, class V>
struct Cell {
  T* tiles[3];
  int64_t at;

  // Not by memcpy, after which GCC keeps a double in an integer register.
  V get(int tile) const {
    if constexpr (std::is_same_v<T, V>) {
      return tiles[tile][at];
    } else {
      return raw(load(tiles[tile] + at));
    }
  }
  void put(int tile, V value) const {
    if constexpr (std::is_same_v<T, V>) {
      tiles[tile][at] = value;
    } else {
      store(tiles[tile] + at, from_raw<T>(value));
    }
  }
};

template <class T, class V, class Step>
void down_lines(const RecurrenceTiles& block, int64_t line, Step step) {
  const auto typed = [](void* data) { return static_cast<T*>(data); };
  const Cell<T, V> states{{typed(block.states[0]), typed(block.states[1]), nullptr}, line};
  Cell<T, V> cell{{typed(block.tiles[0]), typed(block.tiles[1]), typed(block.tiles[2])}, line};
  V first = states.get(0);
  V second = states.get(1);
  for (const int64_t width = block.width, end = block.steps * width; cell.at < end; cell.at += width) {
    step(cell, first, second);
  }
  states.put(0, first);
  states.put(1, second);
}

/// Calls `step(cell, first state, second state)` down each line. The lines past the last whole vector go one by one.
template <class T, class Step>
[[gnu::flatten]] void in_order(const RecurrenceTiles& block, Step step) {
  int64_t line = 0;
  for (; line + lanes<T> <= block.width; line += lanes<T>) down_lines<T, Raw<T>>(block, line, step);
  for (; line < block.width; ++line) down_lines<T, T>(block, line, step);
}

template <class T = double, class Step>
RecurrenceLoop loop_of(Step /*step*/) {
  return [](const RecurrenceTiles& block) { in_order<T>(block, Step{}); };
}

template <class Step>
RecurrenceLoop number_loop_of(DType compute, Step step) {
  return compute == DType::float64 ? loop_of<double>(step) : loop_of<int64_t>(step);
}

template <class V>
V gated(V gate, V x) {
  return gate == 0 ? V{} : gate * x;
}

/// Each result is largest + log1p(rest), where rest sums exp(x - largest) over the other elements so far.
/// Only the two cheap passes go in order; the exponentials and logarithms take whole vectors at any width.
void log_sum_exp(const RecurrenceTiles& block) {
  auto* const result = static_cast<double*>(block.tiles[0]);
  auto* const rise = static_cast<double*>(block.tiles[1]);
  auto* const term = static_cast<double*>(block.tiles[2]);
  const int64_t count = block.steps * block.width;
  in_order<double>(block, []<class V>(auto cell, V& largest, V&) {
    const V x = cell.get(0);
    cell.put(1, x == largest ? V{} : x - largest);
    largest = x > largest ? x : largest;
    cell.put(0, largest);
  });
  for (int64_t i = 0; i < count; i += lanes<double>) {
    store(term + i, vector_exp(-xsimd::abs(load_before(rise + i, rise + count))));
  }
  in_order<double>(block, []<class V>(auto cell, V&, V& rest) {
    const V power = cell.get(2);
    rest = (cell.get(1) > 0 ? power : V{} + 1) * rest + power;
    cell.put(2, rest);
  });
  for (int64_t i = 0; i < count; i += lanes<double>) {
    store(result + i, load_before(result + i, result + count) + xsimd::log1p(load(term + i)));
  }
}

/// A NaN beats every number, and ties with another NaN.
template <bool Largest>
RecurrenceLoop tally() {
  return loop_of([]<class V>(auto cell, V& best, V& count) {
    const V x = cell.get(0);
    const auto wins = (Largest ? x > best : x < best) || (x != x && best == best);
    const auto hits = wins || x == best || x != x;
    count = wins ? V{} + 1 : hits ? count + 1 : count;
    best = wins ? x : best;
    cell.put(0, hits ? count : -count);
  });
}

/// Sums the gradient back through each run of one extreme, which starts where the tally is 1.
template <Recurrence UpdateRule>
RecurrenceLoop route() {
  return loop_of([]<class V>(auto cell, V& total, V&) {
    const V count = cell.get(0);
    total += UpdateRule == Recurrence::to_each_in_shares ? cell.get(1) / (count < 0 ? -count : count) : cell.get(1);
    cell.put(0, (UpdateRule == Recurrence::to_earliest ? count == 1 : count > 0) ? total : V{});
    total = (UpdateRule == Recurrence::to_latest ? count > 0 : count == 1) ? V{} : total;
  });
}

}  // namespace

template <>
RecurrenceLoop recurrence_loop<this_isa>(Recurrence kind, DType compute) {
  switch (kind) {
    case Recurrence::product:
      return number_loop_of(compute, [](auto cell, auto& h, auto&) { cell.put(0, h *= cell.get(0)); });
    case Recurrence::linear:
      return number_loop_of(compute, [](auto cell, auto& h, auto&) { cell.put(0, h = cell.get(0) * h + cell.get(1)); });
    case Recurrence::gated_linear:
      return loop_of([](auto cell, auto& h, auto&) { cell.put(0, h = gated(cell.get(0), h) + cell.get(1)); });
    case Recurrence::product_gradient:
      return loop_of([](auto cell, auto& later, auto&) {
        const auto total = cell.get(1) + later;
        later = gated(cell.get(0), total);
        cell.put(0, total == 0 ? total : gated(cell.get(2), total));
      });
    case Recurrence::other_factors:
      return loop_of([](auto cell, auto& later, auto& steps) {
        // g is the first factor, so that a g of 0 cuts off an overflow as any other zero does.
        const auto total = steps == 0 ? cell.get(1) : later;
        steps += 1;
        later = gated(cell.get(0), total);
        cell.put(0, total == 0 ? total : gated(cell.get(2), total));
      });
    case Recurrence::log_sum_exp:
      return log_sum_exp;
    case Recurrence::tally_min:
      return tally<false>();
    case Recurrence::tally_max:
      return tally<true>();
    case Recurrence::to_earliest:
      return route<Recurrence::to_earliest>();
    case Recurrence::to_latest:
      return route<Recurrence::to_latest>();
    case Recurrence::to_each:
      return route<Recurrence::to_each>();
    case Recurrence::to_each_in_shares:
      return route<Recurrence::to_each_in_shares>();
  }
  return nullptr;
}

}  // namespace subgrad::detail::kernels::cpu
