#pragma once

// This process: its identity and variables, forks, interrupts, terminals, and the libraries that it loads.

#include <cstdint>
#include <cstdio>
#include <mutex>
#include <optional>
#include <string>

namespace subgrad::detail {

/// Chooses a name, such as that of a vendor's library.
template <class T>
constexpr T for_this_system([[maybe_unused]] T on_linux, [[maybe_unused]] T on_macos, [[maybe_unused]] T on_windows) {
#if defined(_WIN32)
  return on_windows;
#elif defined(__APPLE__)
  return on_macos;
#else
  return on_linux;
#endif
}

int64_t process_id();

/// The value of a variable of the environment, in UTF-8.
std::optional<std::string> environment_variable(const char* name);
/// `XDG_CACHE_HOME`, or else `.cache` in the user's own folder, on every system. It is empty if neither is known.
inline std::string cache_folder() {
  if (std::string chosen = environment_variable("XDG_CACHE_HOME").value_or(""); !chosen.empty()) return chosen;
  const std::string home = environment_variable(for_this_system("HOME", "HOME", "USERPROFILE")).value_or("");
  return home.empty() ? home : home + "/.cache";
}

/// Has each `fork` call these, of which any may be null. Call it once, to initialise a constant.
bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
/// False only if the process is known never to have had a second thread.
bool may_have_had_threads();

/// Has `fork` wait for the mutex. Otherwise the child could inherit it locked, by a thread that the child lacks.
template <std::mutex& Mutex>
bool lock_across_fork() {
  const auto unlock = [] { Mutex.unlock(); };
  return on_fork([] { Mutex.lock(); }, unlock, unlock);
}

/// Until the end of the scope, this thread has the C locale. On Windows it does nothing.
class PlainLocale {
 public:
  PlainLocale() : previous_(use(nullptr)) {}
  PlainLocale(const PlainLocale&) = delete;
  ~PlainLocale() { use(previous_); }

 private:
  /// Null stands for the C locale. Returns the one from before.
  static void* use(void* locale);

  void* previous_;
};

/// Makes `handler` that of the signals that ask a program to stop.
void on_interrupt(void (*handler)(int signal));

/// Whether `stream` leads to a terminal that understands ANSI codes.
bool is_terminal(std::FILE* stream);
/// Its width, or 0 if that is unknown.
int terminal_columns(std::FILE* terminal);
/// For the start of a program. A standard stream that is closed becomes one that refuses writes, since otherwise the
/// first file opened would take its number, and get what is printed. A console of Windows is told to expect UTF-8.
void prepare_standard_streams();

/// Loads a shared library for the rest of the process. If that fails, it returns null and says why in `error`.
void* load_library(const std::string& file, std::string& error);
/// The address of a function of that library, or null.
void* find_symbol(void* library, const char* name);

}  // namespace subgrad::detail
