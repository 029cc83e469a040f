#include <subgrad/core/base/version.hpp>

namespace subgrad {

const char* version() { return SUBGRAD_VERSION; }

}  // namespace subgrad
