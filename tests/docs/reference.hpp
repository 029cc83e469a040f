#pragma once

#include <string>
#include <vector>

namespace subgrad::docs {

/// docs/reference.md, from the headers that `entry_headers` reach. Paths are from the root of the checkout, which must
/// be the working folder.
std::string reference_page(const std::vector<std::string>& entry_headers);

}  // namespace subgrad::docs
