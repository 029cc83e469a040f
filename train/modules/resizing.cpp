#include <subgrad/core/base/fail.hpp>
#include <subgrad/train/modules/resizing.hpp>
#include <subgrad/train/modules/setup.hpp>

namespace subgrad {

using namespace detail;

std::string Upsample::settings() const {
  return (options_.scale_factor ? text("by ", *options_.scale_factor) : "to " + sizes_text(options_.size.list())) +
         ", " + name_of(options_.mode) + (options_.align_corners ? ", aligned corners" : "") +
         (options_.antialias ? ", antialiased" : "");
}

std::string SizedLayer::settings() const { return sizes_text(size_.list()); }

}  // namespace subgrad
