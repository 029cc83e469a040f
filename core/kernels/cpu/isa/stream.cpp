#include <subgrad/core/kernels/cpu/isa/simd.hpp>
#include <subgrad/core/kernels/cpu/memory/stream.hpp>

namespace subgrad::detail::kernels::cpu {

template <>
void stream_lines<this_isa>(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += sizeof(Batch<float>)) {
    auto* const out = reinterpret_cast<float*>(to + at);
    const Batch<float> bits = load(reinterpret_cast<const float*>(from + at));
#if defined(__AVX512F__)
    _mm512_stream_ps(out, bits);
#elif defined(__AVX2__)
    _mm256_stream_ps(out, bits);
#elif defined(__x86_64__)
    _mm_stream_ps(out, bits);
#else
    store(out, bits);  // Arm processors notice a stream of stores by themselves
#endif
  }
}

}  // namespace subgrad::detail::kernels::cpu
