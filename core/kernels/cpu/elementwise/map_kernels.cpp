// Chooses the loop for an element-wise function.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/backend.hpp>
#include <subgrad/core/kernels/cpu/dispatch.hpp>
#include <subgrad/core/kernels/cpu/elementwise/map.hpp>
#include <subgrad/core/kernels/cpu/memory/copy.hpp>

#include <algorithm>
#include <atomic>
#include <optional>

namespace subgrad::detail::kernels::cpu {
namespace {

template <Isa isa>
MapKernel find_kernel(Elementwise op, DType compute) {
  // Each family, with the work of its loops.
  constexpr std::pair<MapLoop (*)(Elementwise, DType), int64_t> families[] = {
      {arithmetic_loop<isa>, 1}, {algebra_loop<isa>, 1}, {function_loop<isa>, 4},
      {activation_loop<isa>, 4}, {slope_loop<isa>, 2},   {statistic_loop<isa>, 1},
      {rectifier_loop<isa>, 1},  {special_loop<isa>, 8}, {division_loop, 32}};
  const bool sums_exponentials =
      op == Elementwise::shifted_exp || op == Elementwise::lesser_exp || op == Elementwise::weighted_exp;
  const bool takes_result = op >= Elementwise::exp_gradient && op <= Elementwise::rsqrt_gradient;
  for (const auto& [family, cost] : families) {
    if (const MapLoop loop = family(op, compute))
      return {loop, compute, sums_exponentials ? 3 : cost, takes_result ? 1U : 0U};
  }
  return {nullptr, compute};
}

/// A tiny op looks its loop up in here, which is faster than the search.
using KernelTable = std::array<std::array<MapKernel, all_dtypes.size()>, static_cast<size_t>(Elementwise::count)>;

[[gnu::cold, gnu::noinline]] const KernelTable* table_of_active_isa() {
  return on_active_isa([](auto isa) {
    static const KernelTable table = [] {
      KernelTable kernels;
      for (size_t op = 0; op < kernels.size(); ++op) {
        for (const DType dtype : all_dtypes) {
          kernels[op][static_cast<size_t>(dtype)] =
              find_kernel<decltype(isa)::value>(static_cast<Elementwise>(op), dtype);
        }
        // Each family's switch has a default, so the compiler cannot tell that a function is in none of them.
        if (std::ranges::none_of(kernels[op], &MapKernel::loop))
          fail<Error>("function ", op, " of the enum Elementwise has no loop; add one in core/kernels/cpu/isa/");
      }
      return kernels;
    }();
    return &table;
  });
}

void raise(const Array& out, const Array& x, double exponent, DType compute) {
  if (exponent == 1) return copy(out, x);
  const Layout scalar(Shape{});
  const Array inputs[] = {x, {reinterpret_cast<std::byte*>(&exponent), DType::float64, &scalar}};
  const std::optional<Elementwise> shortcut = shortcut_for_power(exponent);
  map(map_kernel(shortcut.value_or(Elementwise::pow), compute), out, {inputs, shortcut ? 1U : 2U});
}

}  // namespace

std::optional<Elementwise> shortcut_for_power(double exponent) {
  constexpr std::pair<double, Elementwise> shortcuts[] = {
      {2, Elementwise::square},          {3, Elementwise::cube},         {-1, Elementwise::reciprocal},
      {-2, Elementwise::inverse_square}, {0.5, Elementwise::half_power}, {-0.5, Elementwise::inverse_half_power}};
  const auto* const found = std::ranges::find(shortcuts, exponent, &std::pair<double, Elementwise>::first);
  return found != std::end(shortcuts) ? std::optional(found->second) : std::nullopt;
}

const MapKernel& map_kernel(Elementwise op, DType compute) {
  static constinit std::atomic<const KernelTable*> tables[static_cast<size_t>(Isa::neon) + 1];
  std::atomic<const KernelTable*>& known = tables[static_cast<size_t>(active_isa())];
  const KernelTable* table = known.load(std::memory_order_acquire);
  if (table == nullptr) known.store(table = table_of_active_isa(), std::memory_order_release);
  return (*table)[static_cast<size_t>(op)][static_cast<size_t>(compute)];
}

void map_power(const Map& kernel, const Array& out, std::span<const Array> inputs) {
  const Array& x = inputs[0];
  const Array& y = inputs[1];
  const std::optional<double> exponent = y.shape().empty() ? std::optional(only_element(y).as<double>()) : std::nullopt;
  if (kernel.op == Elementwise::pow) {
    if (exponent) return raise(out, x, *exponent, kernel.compute);
    map(map_kernel(kernel.op, kernel.compute), out, inputs);
    return;
  }

  if (exponent == 2) {
    map(map_kernel(Elementwise::triple_product, kernel.compute), out, std::array{x, inputs[2], y});
    return;
  }
  const Temporary power(exponent ? x.shape() : out.shape(), kernel.compute);
  if (!exponent) {
    fill(power, 1);
    map(map_kernel(Elementwise::sub, kernel.compute), power, std::array{y, power.array()});
    map(map_kernel(Elementwise::pow, kernel.compute), power, std::array{x, power.array()});
  } else {
    raise(power, x, *exponent - 1, kernel.compute);
  }
  map(map_kernel(kernel.op, kernel.compute), out, std::array{x, y, inputs[2], power.array()});
}

}  // namespace subgrad::detail::kernels::cpu
