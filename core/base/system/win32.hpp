#pragma once

// What the sources for Windows share.

#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <windows.h>

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace subgrad::detail {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// Null for either of the values by which Windows reports a failure.
inline Handle owned(HANDLE handle) { return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

inline HANDLE handle_of(int number) {
  return reinterpret_cast<HANDLE>(_get_osfhandle(number));  // NOLINT(performance-no-int-to-ptr)
}

/// Returns whether the call succeeded. If not, its cause goes into `errno`, so that errors read alike on every system.
inline bool succeeded(bool result) {
  if (result) return true;
  const std::error_condition cause = std::system_category().default_error_condition(static_cast<int>(GetLastError()));
  errno = cause.category() == std::generic_category() ? cause.value() : EIO;
  return false;
}

inline std::wstring to_utf16(std::string_view utf8) {
  std::wstring wide(utf8.size(), L'\0');
  const int size = static_cast<int>(utf8.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, wide.data(), size));
  return wide;
}

inline std::string to_utf8(std::wstring_view wide) {
  std::string utf8(3 * wide.size(), '\0');
  const int size = static_cast<int>(wide.size());
  utf8.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, utf8.data(), 3 * size, nullptr, nullptr));
  return utf8;
}

}  // namespace subgrad::detail
