#pragma once

#include "measure.hpp"

namespace bench {

struct Table {
  std::string title;
  std::vector<Row> rows;
};

/// A Markdown table, with a column for everything that was measured.
std::string to_markdown(const Table& table);

/// A bar for each ratio, on a logarithmic axis.
std::string to_svg(const Table& table);

}  // namespace bench
