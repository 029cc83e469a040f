#pragma once

#include <subgrad/core/base/error.hpp>
#include <subgrad/core/base/scoped_value.hpp>

#include <initializer_list>
#include <ostream>
#include <string>

namespace subgrad::detail {

/// The outermost op that this thread is inside, or null. It is the one that the user called, so errors carry its name.
inline thread_local constinit const char* running_op = nullptr;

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
  throw E(joined_text(parts, running_op));
}

/// Throws an `E` whose message is the parts, after the name of the running op if there is one.
template <class E, class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  fail_with<E>({TextPart(parts)...});
}

/// Until the end of the scope, errors start with `name`, unless an op is running. For public calls that are no ops.
class ErrorName : ScopedValue<const char*> {
 public:
  explicit ErrorName(const char* name) : ScopedValue(running_op, running_op != nullptr ? running_op : name) {}
};

}  // namespace subgrad::detail
