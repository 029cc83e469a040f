#pragma once

namespace subgrad::detail {

/// Set on a background thread, whose ops then start no threads: a second team would fight the first for the cores.
inline thread_local constinit bool works_alone = false;

}  // namespace subgrad::detail
