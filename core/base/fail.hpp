#pragma once

#include <subgrad/core/base/error.hpp>

#include <locale>
#include <sstream>
#include <string>

namespace subgrad::detail {

/// The outermost op that this thread is inside, or null. It is the one that the user called, so errors carry its name.
inline thread_local constinit const char* running_op = nullptr;

/// Joins the parts as a stream prints them, whatever the global locale.
template <class... Parts>
[[gnu::noinline]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

/// Throws an `E` whose message is the parts, after the name of the running op if there is one.
template <class E, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw E(running_op != nullptr ? text(running_op, ": ", parts...) : text(parts...));
}

}  // namespace subgrad::detail
