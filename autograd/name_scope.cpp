#include <subgrad/autograd/name_scope.hpp>

namespace subgrad {

using namespace detail;

void ScopePath::destroy(ScopePath* path) noexcept { delete path; }

NameScope::NameScope(std::string_view name)
    : path_(Ref<ScopePath>::adopt(new ScopePath)), current_(current_scope, path_.get()) {
  if (const ScopePath* outer = current_.previous()) path_->text = outer->text + '/';
  path_->text += name;
}

}  // namespace subgrad
