#include <algorithm>
#include <cmath>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using Strings = std::vector<std::string>;

/// Each stretch of `source` that lies between `open` and `close`.
Strings between(const std::string& source, const std::string& open, const std::string& close) {
  Strings found;
  for (size_t at = source.find(open); at != std::string::npos; at = source.find(open, at)) {
    at += open.size();
    found.push_back(source.substr(at, source.find(close, at) - at));
  }
  return found;
}

Strings labels(const std::string& svg, const std::string& axis) {
  Strings found = between(svg, "class=\"" + axis + "-tick\"", "</text>");
  for (std::string& tick : found) tick.erase(0, tick.find('>') + 1);
  return found;
}

/// Where the tick with `label` is along its axis.
double place_of(const std::string& svg, const std::string& axis, const std::string& label) {
  const Strings all = labels(svg, axis);
  const Strings ticks = between(svg, "class=\"" + axis + "-tick\"", ">");
  return std::stod(between(ticks.at(std::ranges::find(all, label) - all.begin()), " " + axis + "=\"", "\"").at(0));
}

struct Mark {
  char command;
  double x;
  double y;
};

/// The points of the paths of the first series.
std::vector<Mark> marks(const std::string& svg) {
  std::vector<Mark> found;
  for (const std::string& path : between(between(svg, "class=\"series\"", "</g>").at(0), " d=\"", "\"")) {
    for (size_t at = 0; (at = path.find_first_of("ML", at)) != std::string::npos; ++at) {
      found.push_back({path[at], std::stod(path.substr(at + 1, 9)), std::stod(path.substr(path.find(' ', at), 9))});
    }
  }
  return found;
}

std::string commands(const std::string& svg) {
  std::string letters;
  for (const Mark& mark : marks(svg)) letters += mark.command;
  return letters;
}

TEST_CASE("points lie where the ticks say, on linear and log axes") {
  const std::string svg = Plot({.log_y = true}).line("a", {0, 2, 4}, tensor({100.F, 1.F, 0.01F})).svg();
  CHECK(labels(svg, "x") == Strings{"0", "1", "2", "3", "4"});
  CHECK(labels(svg, "y") == Strings{"0.01", "0.03", "0.1", "0.3", "1", "3", "10", "30", "100"});
  const std::vector<Mark> points = marks(svg);
  REQUIRE(points.size() == 3);
  CHECK(points[1].x == Approx(place_of(svg, "x", "2")).margin(0.06));
  CHECK(points[1].y == Approx(place_of(svg, "y", "1")).margin(0.06));
  CHECK(points[1].y == Approx((points[0].y + points[2].y) / 2).margin(0.11));
  CHECK(points[0].y < points[2].y);
  CHECK(points[0].x < points[2].x);
}

TEST_CASE("ticks are round, and have the digits that tell them apart") {
  const auto ticks = [](double low, double high) { return labels(Plot().line("", {low, high}).svg(), "y"); };
  CHECK(ticks(-0.2, 0.3) == Strings{"-0.2", "-0.1", "0", "0.1", "0.2", "0.3"});
  CHECK(ticks(1000.001, 1000.006) == Strings{"1000.001", "1000.002", "1000.003", "1000.004", "1000.005", "1000.006"});
  CHECK(ticks(0, 2.5e-8) == Strings{"0", "5e-9", "1.0e-8", "1.5e-8", "2.0e-8", "2.5e-8"});
  CHECK(ticks(3, 3) == Strings{"2", "3", "4"});
}

TEST_CASE("any finite range gives distinct ticks and points inside the picture") {
  constexpr double most = std::numeric_limits<double>::max();
  const std::vector<double> edges{-most, -1, 0, 5e-324, 1e-299, 0.3, 1, 1 + 1e-15, 1 + 1e-12, 1.7, 1e18, 1e308, most};
  for (const double a : edges) {
    for (const double b : edges) {
      for (const int mode : {0, 1, 2, 3}) {
        const bool log = mode % 2 == 1;
        if (a > b || (log && a <= 0)) continue;
        CAPTURE(a, b, mode);
        const std::string svg =
            Plot({.log_x = log, .log_y = log, .equal_scales = mode > 1}).line("a", {a, b}, {b, a}).svg();
        CHECK((svg.find("nan") == std::string::npos && svg.find("inf") == std::string::npos));
        const Strings ticks = labels(svg, "y");
        CHECK(ticks.size() >= 2);
        CHECK(std::ranges::adjacent_find(ticks) == ticks.end());
        for (const Mark& mark : marks(svg)) CHECK((mark.x > 0 && mark.x < 720 && mark.y > 0 && mark.y < 440));
      }
    }
  }
}

TEST_CASE("what cannot be shown leaves a gap, and a point alone is a dot") {
  CHECK(commands(Plot().line("a", {1, 2, nan, 3, 4, inf, 5}).svg()) == "MLMLM");
  CHECK(commands(Plot({.log_y = true}).line("a", {1, 2, 0, -1, 3, 4}).svg()) == "MLML");
  CHECK(commands(Plot().scatter("a", {1, 2, nan}, {1, 2, 3}).svg()) == "MM");
  CHECK(commands(Plot().line("a", {nan, nan}).svg()).empty());
  CHECK(mentions(Plot().line("", {7}).svg(), {"h0"}));
  CHECK(!labels(Plot().svg(), "x").empty());
}

TEST_CASE("a million points make a small file, which keeps a spike") {
  const Tensor noise = rand({1'000'000});
  assign(noise[654'321], 8);
  const std::string svg = Plot().line("a", noise).svg();
  CHECK(svg.size() < 100'000);
  CHECK(std::ranges::min(marks(svg), {}, &Mark::y).y == Approx(place_of(svg, "y", "8")).margin(0.06));
  CHECK(Plot().scatter("a", noise, noise).svg().size() < 100'000);
}

TEST_CASE("equal scales keep a square square") {
  const std::vector<Mark> corners = marks(Plot({.equal_scales = true}).scatter("a", {0, 3}, {5, 8}).svg());
  CHECK(corners.at(1).x - corners.at(0).x == Approx(corners.at(0).y - corners.at(1).y).margin(0.2));
}

TEST_CASE("titles and names stay text") {
  const ScratchFolder folder;
  Plot({.title = "</text>&\"", .x_label = "a\1b\xff\xed\xa0\x80", .y_label = "\u00b5\U0001f600"})
      .line("<g>", {1, 2})
      .save(folder.path("p.svg"));
  CHECK(mentions(content_of(folder.path("p.svg")), {">&lt;/text&gt;&amp;&quot;<", ">a\ufffdb\ufffd\ufffd\ufffd\ufffd<",
                                                    ">\u00b5\U0001f600<", ">&lt;g&gt;<"}));
}

TEST_CASE("a plot refuses what it cannot draw") {
  CHECK(throws<ShapeError>([] { Plot().line("a", {1, 2}, {1}); }, {"\"a\"", "2 values of x"}));
  CHECK(throws<ShapeError>([] { Plot().line("a", ones({2, 3})); }, {"[2, 3]"}));
  CHECK(commands(Plot().line("a", ones({3, 1})).svg()) == "MLL");
  CHECK(throws<ValueError>([] { Plot({.width = 0}).svg(); }, {"0 by 440"}));
  CHECK(throws<ValueError>([] { Plot({.log_x = true, .equal_scales = true}).svg(); }, {"equal_scales"}));
}

}  // namespace
}  // namespace subgrad::test
