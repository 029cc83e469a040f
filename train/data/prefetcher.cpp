#include <subgrad/core/base/threads.hpp>
#include <subgrad/train/data/prefetcher.hpp>

namespace subgrad::detail {

Prefetcher::Prefetcher(std::function<Batch(int64_t)> make, int64_t count, int64_t depth)
    : thread_(&Prefetcher::run, this, std::move(make), count, depth) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Batch Prefetcher::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !ready_.empty() || error_; });
  if (ready_.empty()) std::rethrow_exception(error_);
  Batch batch = std::move(ready_.front());
  ready_.pop_front();
  changed_.notify_all();
  return batch;
}

void Prefetcher::run(const std::function<Batch(int64_t)>& make, int64_t count, int64_t depth) {
  works_alone = true;
  try {
    for (int64_t i = 0; i < count; ++i) {
      Batch batch = make(i);
      std::unique_lock lock(mutex_);
      ready_.push_back(std::move(batch));
      changed_.notify_all();
      changed_.wait(lock, [&] { return stopping_ || std::ssize(ready_) < depth; });
      if (stopping_) return;
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    error_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace subgrad::detail
