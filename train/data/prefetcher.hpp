#pragma once

#include <subgrad/train/data/data_loader.hpp>

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

namespace subgrad::detail {

/// A thread that makes the batches `make(0)` to `make(count - 1)`, at most `depth` ahead, and stops at an exception.
class Prefetcher {
 public:
  Prefetcher(std::function<Batch(int64_t)> make, int64_t count, int64_t depth);
  /// Waits for the batch in the making.
  ~Prefetcher();

  /// The next batch, or the exception that took its place. Call it `count` times at most.
  Batch take();

 private:
  void run(const std::function<Batch(int64_t)>& make, int64_t count, int64_t depth);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> ready_;
  std::exception_ptr error_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace subgrad::detail
