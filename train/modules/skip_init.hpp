#pragma once

#include <subgrad/core/base/scoped_value.hpp>
#include <subgrad/core/placeholder.hpp>
#include <subgrad/train/modules/module.hpp>

#include <optional>

namespace subgrad {

struct SkipInitOptions {
  /// Of every floating tensor, as after `cast`.
  std::optional<DType> dtype = std::nullopt;
  std::optional<Device> device = std::nullopt;
};

/// The module that `make()` returns, for weights to be loaded into. Its layers draw no random numbers, and get their
/// memory only once, in their final dtype and place. What they would have drawn is NaN until it is loaded.
template <class Make>
[[nodiscard]] auto skip_init(Make make, const SkipInitOptions& options = {}) {
  const auto outline = [&] {
    const detail::ScopedValue<bool> skipping(detail::skips_init, true);
    return make();
  }();
  auto module = outline;
  detail::unshare(module, outline, options.dtype, options.device);
  return module;
}

}  // namespace subgrad
