#pragma once

#include <subgrad/core/base/system/process.hpp>
#include <subgrad/train/data/data_loader.hpp>

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

namespace subgrad::detail {

/// Threads that make the batches `make(0)` to `make(count - 1)`, at most `depth` ahead, and stop at an exception.
class Prefetcher {
 public:
  Prefetcher(std::function<Batch(int64_t)> make, int64_t count, int64_t depth, int64_t threads);
  /// Waits for the batches in the making.
  ~Prefetcher();

  /// The next batch, or the exception that took its place. Call it `count` times at most.
  Batch take();

  /// Whether this process is a child of the one that has the thread. If so, nothing else of it may be used.
  bool is_inherited() const { return process_id() != process_; }

 private:
  void run();
  void stop();

  std::function<Batch(int64_t)> make_;
  int64_t count_;
  int64_t depth_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// The batches that have been begun and not yet taken, in order.
  std::deque<std::future<Batch>> ahead_;
  int64_t begun_ = 0;
  bool stopping_ = false;
  int64_t process_ = process_id();
  std::vector<std::thread> threads_;
};

/// An inherited one is left as it is, since its destructor would wait for a thread that does not exist.
struct PrefetcherDeleter {
  void operator()(Prefetcher* prefetcher) const {
    if (!prefetcher->is_inherited()) delete prefetcher;
  }
};

}  // namespace subgrad::detail
