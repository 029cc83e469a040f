#include <subgrad/core/base/threads.hpp>
#include <subgrad/train/data/prefetcher.hpp>

namespace subgrad::detail {

Prefetcher::Prefetcher(std::function<Batch(int64_t)> make, int64_t count, int64_t depth, int64_t threads)
    : make_(std::move(make)), count_(count), depth_(depth) {
  try {
    for (int64_t i = 0; i < threads; ++i) threads_.emplace_back(&Prefetcher::run, this);
  } catch (...) {
    stop();
    throw;
  }
}

Prefetcher::~Prefetcher() { stop(); }

void Prefetcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Batch Prefetcher::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return !ahead_.empty() && ahead_.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  std::future<Batch> next = std::move(ahead_.front());
  ahead_.pop_front();
  changed_.notify_all();
  return next.get();
}

void Prefetcher::run() {
  works_alone = true;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || std::ssize(ahead_) < depth_; });
    if (stopping_ || begun_ == count_) return;
    const int64_t step = begun_++;
    std::promise<Batch> promise;
    ahead_.push_back(promise.get_future());
    lock.unlock();
    try {
      Batch batch = make_(step);
      lock.lock();
      promise.set_value(std::move(batch));
    } catch (...) {
      if (!lock) lock.lock();
      stopping_ = true;
      promise.set_exception(std::current_exception());
    }
    changed_.notify_all();
  }
}

}  // namespace subgrad::detail
