#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>

#include "report.hpp"

namespace bench {
namespace {

template <class... Values>
std::string printed(const char* format, Values... values) {
  std::string line(std::snprintf(nullptr, 0, format, values...), ' ');
  std::snprintf(line.data(), line.size() + 1, format, values...);
  return line;
}

struct Column {
  enum class Kind : uint8_t { amount, ratio, share };

  std::string heading;
  Kind kind;
  std::function<std::optional<double>(const Row&)> value;

  std::string cell(std::optional<double> number) const {
    if (!number) return "";
    if (kind == Kind::ratio) return printed(*number < 1 ? "**%.2f**" : "%.2f", *number);
    return kind == Kind::share ? printed("%.0f%%", 100 * *number) : printed(*number < 100 ? "%.1f" : "%.0f", *number);
  }
};

std::vector<Column> columns_of(const Table& table) {
  std::vector<Column> columns;
  for (const Pass pass : {Pass::forward, Pass::both}) {
    for (const Runner runner :
         {Runner::subgrad, Runner::fused, Runner::subgrad_by_rows, Runner::libtorch, Runner::libtorch_by_rows,
          Runner::jax, Runner::pytorch, Runner::compiled, Runner::onnxruntime}) {
      const std::string prefix = runner != Runner::subgrad ? ""
                                 : pass == Pass::forward   ? "Forward: "
                                                           : "With backward: ";
      columns.push_back(
          {prefix + name_of(runner), Column::Kind::amount, [=](const Row& row) { return row.time(pass, runner); }});
    }
    for (const Runner runner : {Runner::subgrad, Runner::libtorch}) {
      columns.push_back(
          {runner == Runner::subgrad ? "over eager" : "over libtorch", Column::Kind::ratio, [=](const Row& row) {
             const std::optional<double> theirs = row.time(pass, runner);
             const std::optional<double> ours = row.time(pass, Runner::fused);
             return theirs && ours ? std::optional(*theirs / *ours) : std::nullopt;
           }});
    }
    columns.push_back({"ratio", Column::Kind::ratio, [=](const Row& row) { return row.ratio(pass); }});
    columns.push_back({"of limit", Column::Kind::share, [=](const Row& row) {
                         const std::optional<double> plain = row.time(pass, Runner::plain);
                         return plain ? std::optional(*plain / *row.time(pass, Runner::subgrad)) : std::nullopt;
                       }});
  }
  for (const Runner runner : {Runner::subgrad, Runner::libtorch, Runner::pytorch, Runner::compiled}) {
    columns.push_back({std::string("Peak MB: ") + name_of(runner), Column::Kind::amount, [=](const Row& row) {
                         return row.peak_megabytes.contains(runner) ? std::optional(row.peak_megabytes.at(runner))
                                                                    : std::nullopt;
                       }});
  }
  std::erase_if(columns, [&](const Column& column) {
    return std::ranges::none_of(table.rows, [&](const Row& row) { return column.value(row).has_value(); });
  });
  return columns;
}

double geometric_mean(const Table& table, const Column& column) {
  double logs = 0;
  int count = 0;
  for (const Row& row : table.rows) {
    if (const std::optional<double> value = column.value(row)) logs += std::log(*value), ++count;
  }
  return std::exp(logs / count);
}

}  // namespace

std::string to_markdown(const Table& table) {
  const std::vector<Column> columns = columns_of(table);
  std::string text = "## " + table.title + "\n\n";
  int name_width = 36;
  for (const Row& row : table.rows) name_width = std::max<int>(name_width, row.name.size() + 2);
  const auto add_line = [&](const std::string& first, const std::function<std::string(const Column&)>& cell) {
    text += printed("| %-*s |", name_width, first.c_str());
    for (const Column& column : columns)
      text += printed(" %*s |", std::max<int>(column.heading.size(), 8), cell(column).c_str());
    text += '\n';
  };
  add_line("Workload", [](const Column& column) { return column.heading; });
  add_line("---", [](const Column& /*column*/) { return "--:"; });
  for (const Row& row : table.rows) {
    add_line('`' + row.name + (row.failure.empty() ? "`" : "` FAILED"),
             [&](const Column& column) { return column.cell(column.value(row)); });
  }
  if (std::ranges::count(columns, Column::Kind::ratio, &Column::kind) > 0) {
    add_line("Geometric mean", [&](const Column& column) {
      return column.kind == Column::Kind::amount ? "" : column.cell(geometric_mean(table, column));
    });
  }
  for (const Row& row : table.rows) {
    if (!row.failure.empty()) text += "\n`" + row.name + "` failed: " + row.failure + '\n';
  }
  return text + '\n';
}

// A workload's name has been parsed, so it holds nothing that XML would mind.
std::string to_svg(const Table& table) {
  constexpr int top = 56;
  constexpr int pitch = 24;
  constexpr const char* colours[] = {"#0072b2", "#e69f00"};
  const auto x_of = [](double ratio) { return 280 + 70 * std::log2(std::clamp(ratio, 0.45, 72.0)); };
  const int bottom = top + pitch * static_cast<int>(table.rows.size());
  std::string svg = printed(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="12">)"
      "\n"
      R"(<rect width="100%%" height="100%%" fill="white"/>)"
      "\n",
      bottom + 30);
  const auto add_text = [&](double x, int y, const char* anchor, const std::string& words, const char* style = "") {
    svg += printed("<text x=\"%.1f\" y=\"%d\" text-anchor=\"%s\" %s>%s</text>\n", x, y, anchor, style, words.c_str());
  };
  const auto add_bar = [&](double from, double to, int y, int height, const char* colour) {
    svg += printed("<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", std::min(from, to), y,
                   std::abs(to - from), height, colour);
  };
  add_text(380, 20, "middle", table.title + ": the faster peer's time over subgrad's", "font-size=\"15\"");
  for (int power = -1; power <= 6; ++power) {
    const double ratio = std::exp2(power);
    add_bar(x_of(ratio) - 0.5, x_of(ratio) + 0.5, top - 4, bottom - top + 6, power == 0 ? "black" : "#ddd");
    add_text(x_of(ratio), bottom + 18, "middle", printed("%gx", ratio));
  }
  for (const Pass pass : {Pass::forward, Pass::both}) {
    const int index = static_cast<int>(pass);
    add_bar(280 + 100 * index, 290 + 100 * index, 32, 10, colours[index]);
    add_text(295 + 100 * index, 41, "start", pass == Pass::forward ? "forward" : "with backward");
    int y = top + 10 * index;
    for (const Row& row : table.rows) {
      if (index == 0) add_text(190, y + 14, "end", row.name);
      if (const std::optional<double> ratio = row.ratio(pass)) {
        add_bar(x_of(1), x_of(*ratio), y, 9, colours[index]);
        add_text(x_of(std::max(*ratio, 1.0)) + 4, y + 8, "start", printed("%.2f", *ratio), "font-size=\"9\"");
      }
      y += pitch;
    }
  }
  return svg + "</svg>\n";
}

}  // namespace bench
