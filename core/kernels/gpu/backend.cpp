#include <subgrad/core/base/budget.hpp>
#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/kernels/gpu/kernel_cache.hpp>
#include <subgrad/core/kernels/gpu/plans.hpp>

#include <algorithm>
#include <bit>
#include <cstring>

namespace subgrad::detail::kernels::gpu {
namespace {

// The mailbox holds the fault, and room for a small value, so that reading a loss and the fault is one transfer.
constexpr int64_t fault_bytes = 2 * sizeof(int64_t);
constexpr int64_t mailbox_room = 4096 - fault_bytes;
/// A program that never waits is made to, once it has this many distinct checks outstanding.
constexpr size_t most_pending_checks = 1024;

template <class K>
concept HasPlan = requires(GpuBackend& gpu, const K& kernel, const Call& call) {
  plan(gpu, kernel, call);
};

void clear_fault(GpuBackend& gpu, const Array& flag) { plan(gpu, Fill{0}, {Fill{0}, {&flag, 1}, {}}); }

}  // namespace

Device new_device(std::string name, std::unique_ptr<Driver> driver) {
  auto* const backend = new GpuBackend(std::move(name), std::move(driver));
  on_release_cached_memory([](void* cache) { static_cast<GpuBackend*>(cache)->release_cached_memory(); }, backend);
  return backend->device();
}

GpuBackend::GpuBackend(std::string name, std::unique_ptr<Driver> driver)
    : name_(std::move(name)), driver_(std::move(driver)), pool_(*this, *driver_) {
  driver_->make_room = [this] { pool_.clear(); };
}

std::string GpuBackend::description() const {
  const Driver::Properties& properties = driver_->properties;
  return text(properties.model, ", ", properties.memory_bytes >> 20, " MiB",
              properties.has_float64 ? "" : ", no float64");
}

void GpuBackend::require(DType dtype) const {
  if (dtype == DType::float64 && !driver_->properties.has_float64) {
    fail<DeviceError>("the device ", name_, " has no float64; use float32, or do this on the CPU");
  }
}

bool GpuBackend::supports(const Call& call) const {
  const std::lock_guard lock(mutex_);
  return std::visit(
      [&]<class K>(const K& kernel) {
        if constexpr (requires { takes(*this, kernel, call); }) return takes(*this, kernel, call);
        if constexpr (requires { takes(*this, kernel); }) return takes(*this, kernel);
        return HasPlan<K>;
      },
      call.kernel);
}

void GpuBackend::run(const Call& call) {
  const bool has_work = (call.outputs.empty() ? call.inputs : call.outputs)[0].numel() > 0;
  if (!has_work && !std::holds_alternative<UserKernel>(call.kernel)) return;
  for (const std::span<const Array> arrays : {call.outputs, call.inputs}) {
    for (const Array& array : arrays) spend_work(array.present() ? array.numel() : 0);
  }
  const std::lock_guard lock(mutex_);
  std::visit(
      [&]<class K>(const K& kernel) {
        if constexpr (HasPlan<K>) {
          plan(*this, kernel, call);
        } else {
          fail<DeviceError>("an optional kernel was launched on ", name_, ", which lacks it");
        }
      },
      call.kernel);
}

Buffer* GpuBackend::allocate(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Buffer* const buffer = pool_.take(bytes);
  if (buffer == nullptr) {
    fail<DeviceError>("out of memory on ", name_, ": could not allocate ", bytes, " bytes, with ", pool_.stats().in_use,
                      " of its ", driver_->properties.memory_bytes,
                      " in use; free some tensors, or use a smaller batch or sg::checkpoint");
  }
  return buffer;
}

void GpuBackend::release(Buffer* buffer) noexcept {
  const std::lock_guard lock(mutex_);
  pool_.give_back(buffer);
}

void GpuBackend::release_cached_memory() {
  const std::lock_guard lock(mutex_);
  pool_.clear();
}

MemoryStats GpuBackend::memory_stats() const {
  const std::lock_guard lock(mutex_);
  return pool_.stats();
}

void GpuBackend::reset_peak_memory() {
  const std::lock_guard lock(mutex_);
  pool_.reset_peak();
}

Activity GpuBackend::activity() const {
  const std::lock_guard lock(mutex_);
  return activity_;
}

void GpuBackend::upload(const Array& to, const std::byte* from) {
  const std::lock_guard lock(mutex_);
  const int64_t bytes = to.numel() * item_size(to.dtype);
  driver_->upload(to.buffer->handle, to.offset(), from, bytes);
  ++activity_.uploads;
  activity_.uploaded_bytes += bytes;
}

void GpuBackend::read(std::byte* to, const Buffer& buffer, int64_t offset, int64_t bytes) {
  driver_->download(to, buffer.handle, offset, bytes);
  ++activity_.downloads;
  activity_.downloaded_bytes += bytes;
}

void GpuBackend::download(std::byte* to, const Array& from) {
  const std::lock_guard lock(mutex_);
  const int64_t bytes = from.numel() * item_size(from.dtype);
  const bool reads_checks = !checks_.empty() && !leaves_checks_pending;
  if (reads_checks && bytes <= mailbox_room) {
    const Array room{Buffer::origin() + fault_bytes, from.dtype, from.layout, mailbox_};
    run({Copy{}, {&room, 1}, {&from, 1}});
    return read_mailbox(to, bytes);
  }
  if (reads_checks) read_mailbox(nullptr, 0);
  read(to, *from.buffer, from.offset(), bytes);
}

void GpuBackend::synchronize() {
  const std::lock_guard lock(mutex_);
  checks_.empty() ? driver_->finish() : read_mailbox(nullptr, 0);
}

void GpuBackend::drain() noexcept try {
  const std::lock_guard lock(mutex_);
  driver_->finish();
} catch (const DeviceError&) {
  return;  // a driver that has failed fails again at the next call
}

std::pair<void*, void*> GpuBackend::native_queue() {
  const std::lock_guard lock(mutex_);
  return driver_->native_queue();
}

void GpuBackend::read_mailbox(std::byte* to, int64_t bytes) {
  int64_t words[(fault_bytes + mailbox_room) / sizeof(int64_t)] = {};
  read(reinterpret_cast<std::byte*>(words), *mailbox_, 0, fault_bytes + bytes);
  const std::vector<PendingCheck> checks = std::exchange(checks_, {});
  if (words[0] != 0) {
    clear_fault(*this, fault());
    const PendingCheck& check = checks.at(words[0] - 1);
    const ScopedValue<const char*> named(error_prefix, check.op.empty() ? nullptr : check.op.c_str());
    check.fail(is_floating(check.dtype) ? Scalar(std::bit_cast<double>(words[1])) : Scalar(words[1]), check.details);
  }
  if (bytes > 0) std::memcpy(to, words + 2, bytes);
}

Array GpuBackend::fault() {
  static const Layout* const pair = new Layout({2});
  const bool is_new = mailbox_ == nullptr;
  if (is_new) mailbox_ = allocate(fault_bytes + mailbox_room);
  const Array flag{Buffer::origin(), DType::int64, pair, mailbox_};
  if (is_new) clear_fault(*this, flag);
  return flag;
}

int64_t GpuBackend::expect(const CheckRange& check, DType dtype) {
  if (checks_.size() >= most_pending_checks) synchronize();
  PendingCheck pending{
      check.fail, {check.details.begin(), check.details.end()}, dtype, error_prefix != nullptr ? error_prefix : ""};
  const auto found = std::ranges::find(checks_, pending);
  if (found != checks_.end()) return found - checks_.begin() + 1;
  checks_.push_back(std::move(pending));
  return std::ssize(checks_);
}

void* GpuBackend::build(const std::string& source, const std::string& name) {
  const std::string prelude = driver_->prelude();
  CachedKernel entry{text(driver_->properties.model, '\n', driver_->properties.compiler, '\n', prelude), source};
  const std::filesystem::path folder = kernel_cache_folder();
  if (const std::optional<std::string> binary = find_cached_binary(folder, entry)) {
    if (void* const kernel = driver_->load(*binary, name)) return kernel;
  }
  entry.binary = driver_->compile(prelude + source);
  ++activity_.compilations;
  void* const kernel = driver_->load(entry.binary, name);
  if (kernel == nullptr)
    fail<DeviceError>("the driver of ", name_, " refuses a kernel compiled for it; update the driver");
  cache_kernel(folder, entry);
  return kernel;
}

void* GpuBackend::kernel_for(const std::string& macros, std::initializer_list<const char*> files,
                             std::string_view more_source) {
  void*& kernel = kernels_[cat(macros, files.end()[-1], more_source)];
  if (kernel == nullptr) {
    // A profiler shows this name.
    const std::string name = cat("subgrad_", files.end()[-1]);
    std::string source = cat("#define KERNEL_NAME ", name, "\n", macros, source_file("common"));
    for (const char* const file : files) source += source_file(file);
    kernel = build(source.append(more_source), name);
    ++activity_.new_kernels;
  }
  return kernel;
}

void GpuBackend::launch(Launch& launch) {
  if (launch.groups > INT32_MAX)
    fail<DeviceError>("the work is too large for one launch on ", name_, "; cut it into parts");
  if (launch.groups == 0) return;
  driver_->launch(launch);
  ++activity_.launches;
  activity_.groups += launch.groups;
}

bool GpuBackend::gemm(const Gemm& gemm) {
  const bool ran = driver_->gemm(gemm);
  activity_.library_products += ran ? 1 : 0;
  return ran;
}

}  // namespace subgrad::detail::kernels::gpu
