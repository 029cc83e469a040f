#pragma once

namespace subgrad {

/// The version of the library, as "major.minor.patch".
const char* version();

}  // namespace subgrad
