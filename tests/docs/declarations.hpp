#pragma once

// The public part of a header. It relies on clang-format's layout, and is no parser of C++ at large.

#include <string>
#include <vector>

namespace subgrad::docs {

struct Declarations {
  /// The declarations and their comments, without bodies, private members, copies and moves, or `detail`.
  std::string text;
  /// What they declare outside classes, as a user spells it after `sg::`.
  std::vector<std::string> names;
};

Declarations public_declarations(const std::string& header);

}  // namespace subgrad::docs
