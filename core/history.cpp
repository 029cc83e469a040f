#include <subgrad/core/history.hpp>

namespace subgrad::detail {

void History::destroy(History* history) noexcept {
  // A destructor that drops another history comes back here, and only adds it to the list that the first call drains.
  thread_local constinit History* waiting = nullptr;
  thread_local constinit bool draining = false;
  history->next_to_destroy_ = std::exchange(waiting, history);
  if (draining) return;
  draining = true;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_destroy_);
  draining = false;
}

}  // namespace subgrad::detail
