#pragma once

#include <subgrad/core/base/error.hpp>
#include <subgrad/core/base/scoped_value.hpp>

#include <initializer_list>
#include <ostream>
#include <string>

namespace subgrad::detail {

/// What this thread's errors start with, or null: the name of the outermost op, which is the one that the user called.
inline thread_local constinit const char* error_prefix = nullptr;

/// A reference to anything that a stream prints. With it, a message costs its caller a list, and no stream code.
class TextPart {
 public:
  template <class T>
  TextPart(const T& value)
      : value_(&value), print_([](std::ostream& out, const void* held) { out << *static_cast<const T*>(held); }) {}
  TextPart(const char* words)
      : value_(words), print_([](std::ostream& out, const void* held) { out << static_cast<const char*>(held); }) {}

  void print(std::ostream& out) const { print_(out, value_); }

 private:
  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

std::string joined_text(std::initializer_list<TextPart> parts, const char* op = nullptr);

/// Joins the parts as a stream prints them, whatever the global locale. A bool is `true` or `false`.
template <class... Parts>
std::string text(const Parts&... parts) {
  return joined_text({TextPart(parts)...});
}

template <class E>
[[noreturn, gnu::cold, gnu::noinline]] void fail_with(std::initializer_list<TextPart> parts) {
  throw E(joined_text(parts, error_prefix));
}

/// Throws an `E` whose message is the parts, after the error prefix if there is one.
template <class E, class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  fail_with<E>({TextPart(parts)...});
}

/// Until the end of the scope, errors start with `name`, unless they have a prefix already.
class ErrorName : ScopedValue<const char*> {
 public:
  explicit ErrorName(const char* name) : ScopedValue(error_prefix, error_prefix != nullptr ? error_prefix : name) {}
};

}  // namespace subgrad::detail
