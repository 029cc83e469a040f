#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/capture.hpp>
#include <subgrad/core/generator.hpp>

#include <mutex>

namespace subgrad {
namespace {

std::mutex stream_mutex;
[[maybe_unused]] const bool survives_fork = detail::lock_across_fork<stream_mutex>();
RandomState process_stream;

RandomState& stream() { return detail::private_stream != nullptr ? *detail::private_stream : process_stream; }

}  // namespace

void manual_seed(uint64_t seed) { set_random_state({.seed = seed}); }

RandomState random_state() { return detail::reserve_random_blocks(0); }

void set_random_state(RandomState state) {
  if (detail::is_capturing() && detail::private_stream == detail::Capture::active()->stream)
    detail::refuse_capture("manual_seed or set_random_state", "set the seed before the call");
  const std::lock_guard lock(stream_mutex);
  stream() = state;
}

RandomState detail::reserve_random_blocks(int64_t blocks) {
  if (random_source != nullptr) return (*random_source)(blocks);
  const std::lock_guard lock(stream_mutex);
  const RandomState start = stream();
  stream().position += static_cast<uint64_t>(blocks);
  return start;
}

}  // namespace subgrad
