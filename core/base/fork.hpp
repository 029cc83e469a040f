#pragma once

#include <pthread.h>

#include <mutex>

namespace subgrad::detail {

/// Has `fork` wait for the mutex. Otherwise the child could inherit it locked, by a thread that the child lacks.
/// Call it once, to initialise a constant.
template <std::mutex& Mutex>
bool lock_across_fork() {
  const auto unlock = [] { Mutex.unlock(); };
  return pthread_atfork([] { Mutex.lock(); }, unlock, unlock) == 0;
}

}  // namespace subgrad::detail
