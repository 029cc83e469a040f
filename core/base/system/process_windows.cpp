#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/core/base/system/process.hpp>
#include <subgrad/core/base/system/win32.hpp>

#include <csignal>
#include <cstdlib>

namespace subgrad::detail {

int64_t process_id() { return GetCurrentProcessId(); }

std::optional<std::string> environment_variable(const char* name) {
  const wchar_t* const value = _wgetenv(to_utf16(name).c_str());
  return value != nullptr ? std::optional(to_utf8(value)) : std::nullopt;
}

// Windows has no fork.
bool on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) { return true; }
bool may_have_had_threads() { return true; }

void* PlainLocale::use(void* /*locale*/) { return nullptr; }

void on_interrupt(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGBREAK}) std::signal(signal, handler);
}

bool is_terminal(std::FILE* stream) {
  const auto console = handle_of(_fileno(stream));
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) != 0 && SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0;
}

int terminal_columns(std::FILE* terminal) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (GetConsoleScreenBufferInfo(handle_of(_fileno(terminal)), &screen) == 0) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

void prepare_standard_streams() {
  // The console outlives the program, so it gets its code page back.
  static const UINT before = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8) != 0) std::atexit([] { SetConsoleOutputCP(before); });
}

void* load_library(const std::string& file, std::string& error) {
  // Not from the current folder, which may be one of downloads.
  const HMODULE library = LoadLibraryExW(to_utf16(file).c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!succeeded(library != nullptr)) error = file + ": " + last_system_error();
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

}  // namespace subgrad::detail
