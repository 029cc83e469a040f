#pragma once

#include <subgrad/core/base/ref.hpp>
#include <subgrad/core/base/scoped_value.hpp>

#include <string>
#include <string_view>

namespace subgrad {
namespace detail {

/// The names of the open scopes, joined. The nodes recorded inside share it.
struct ScopePath final : Counted {
  static void destroy(ScopePath* path) noexcept;

  std::string text;
};

inline thread_local constinit ScopePath* current_scope = nullptr;

}  // namespace detail

/// Names the ops that this thread runs until the end of the scope, for `Tape` and `AnomalyMode`. Nested names are
/// joined: `encoder/layer 2`.
class NameScope {
 public:
  [[nodiscard]] explicit NameScope(std::string_view name);

 private:
  detail::Ref<detail::ScopePath> path_;
  detail::ScopedValue<detail::ScopePath*> current_;
};

}  // namespace subgrad
