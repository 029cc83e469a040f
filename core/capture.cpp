#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/split_mix.hpp>
#include <subgrad/core/capture.hpp>

namespace subgrad::detail {

void run_host_step(HostStep step, const HostStep::Tensors& written, const HostStep::Tensors& read) {
  if (Capture* const capture = Capture::active()) return capture->add_host_step(std::move(step), written, read);
  HostStep::Tensors all = written;
  all.insert(all.end(), read.begin(), read.end());
  step.run(all);
}

void refuse_capture(const char* name, const char* remedy) {
  if (is_capturing())
    fail<CompileError>("compile: the function calls ", name, ", which a replay would not do; ", remedy);
}

void stamp_setting(const void* object, bool on) {
  const uint64_t mark = scrambled(reinterpret_cast<uintptr_t>(object));
  settings_stamp += on ? mark : -mark;
}

}  // namespace subgrad::detail
