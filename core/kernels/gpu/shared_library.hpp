#pragma once

// The vendors' libraries are loaded at run time, so that one binary starts on any machine.

#include <subgrad/core/base/fail.hpp>
#include <subgrad/core/base/system/process.hpp>

#include <optional>

namespace subgrad::detail::kernels::gpu {

/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  SharedLibrary(const std::string& file, const char* remedy) : file_(file) {
    std::string error;
    handle_ = load_library(file, error);
    if (handle_ == nullptr) throw DeviceError(text(error, "; ", remedy));
  }

  void* find(const char* symbol) const {
    void* const address = find_symbol(handle_, symbol);
    if (address == nullptr) throw DeviceError(text(file_, " lacks ", symbol, "; install a newer version of it"));
    return address;
  }

 private:
  std::string file_;
  void* handle_;
};

/// The functions of a library that the back end can do without; nothing if it cannot be loaded.
template <class Api>
std::optional<Api> if_installed() {
  try {
    return Api();
  } catch (const DeviceError&) {
    return std::nullopt;
  }
}

}  // namespace subgrad::detail::kernels::gpu

// Declares a member that points at a function of the member `library`. Its type is the one in the vendor's header, and
// so is its name, after that header's macros have turned cuMemAlloc into cuMemAlloc_v2.
#define SUBGRAD_SYMBOL(name) SUBGRAD_EXPANDED_SYMBOL(name)
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define SUBGRAD_EXPANDED_SYMBOL(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(#name))
