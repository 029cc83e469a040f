#pragma once

// Turns the blocks of a page into C++: a test that takes them in order, and a program for each that has a `main`.

#include <string>
#include <vector>

#include "markdown.hpp"

namespace subgrad::docs {

struct Extract {
  std::string includes;
  /// The blocks that go outside any function, and then a Catch2 test with the rest.
  std::string test;
  std::vector<std::string> programs;
};

/// Program i is run as `program_name(path, i)`. A block that nothing would run makes the test fail.
Extract extract(const std::string& path, const Page& page);

/// `docs_tutorials_training_1` for the first program of `docs/tutorials/training.md`. CMakeLists.txt has the same rule.
std::string program_name(const std::string& path, size_t index);

}  // namespace subgrad::docs
