#include <subgrad/core/base/convert.hpp>
#include <subgrad/core/kernels/cpu/isa/half.hpp>
#include <subgrad/core/kernels/cpu/memory/tile.hpp>

namespace subgrad::detail::kernels::cpu {
namespace {

/// Left to the compiler's vectoriser, which handles changes of width that xsimd has no batches for.
template <class To, class From>
void convert_run(void* to, const void* from, int64_t count) {
  // The vectoriser does not take loads of bool.
  using Loaded = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  To* __restrict out = static_cast<To*>(to);
  const Loaded* __restrict in = static_cast<const Loaded*>(from);
  int64_t i = 0;
  if constexpr (HalfType<From> && std::is_same_v<To, float>) {
    for (; i + lanes<float> <= count; i += lanes<float>) store(out + i, load_widened(in + i));
  }
  for (; i < count; ++i) {
    if constexpr (HalfType<Loaded>) {
      out[i] = convert<To>(static_cast<float>(in[i]));
    } else if constexpr (HalfType<To>) {
      out[i].bits = convert<To>(in[i]).bits;
    } else {
      out[i] = convert<To>(in[i]);
    }
  }
}

}  // namespace

template <>
ConvertLoop convert_loop<Isa::SUBGRAD_THIS_ISA>(DType to, DType from) {
  return visit_dtype(to, [&]<class To>(To) {
    return visit_dtype(from, []<class From>(From) -> ConvertLoop {
      if constexpr (std::is_same_v<To, From>) {
        return nullptr;
      } else {
        return convert_run<To, From>;
      }
    });
  });
}

}  // namespace subgrad::detail::kernels::cpu
