#include <subgrad/core/base/error.hpp>
#include <subgrad/train/report/progress.hpp>
#include <subgrad/train/report/progress_line.hpp>

#ifndef _WIN32
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>
#endif

#include <cstdlib>

#include "support/catch.hpp"

namespace sg = subgrad;
using sg::detail::ProgressState;

namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::vector<std::string> lines_in(const File& file) {
  std::rewind(file.get());
  std::vector<std::string> lines;
  for (char line[256]; std::fgets(line, sizeof line, file.get()) != nullptr;) lines.emplace_back(line);
  return lines;
}

ProgressState quarter_done() { return {"epoch 1", 200, 50, 2.0, {{"loss", 25, 50}}}; }

}  // namespace

TEST_CASE("a progress line has the count, the metrics, the rate and the time left") {
  CHECK(plain_line(quarter_done()) == "epoch 1   50/200  loss 0.5000  25.0 steps/s  0:06 left");
  CHECK(plain_line(ProgressState{"", 1000, 2, 9.0}) == "   2/1000  4.5 s/step  1:14:51 left");
  CHECK(plain_line(ProgressState{"", 15000, 15000, 75.0}) == "15000/15000  200 steps/s  took 1:15");
  CHECK(plain_line(ProgressState{"", 10, 0, 0.0}) == " 0/10");
}

TEST_CASE("the bar fills by the share done, and gives way in a narrow terminal") {
  CHECK(bar_line(quarter_done(), 200) ==
        "epoch 1  [======                  ]  50/200  loss 0.5000  25.0 steps/s  0:06 left");
  CHECK(bar_line(quarter_done(), 65) == "epoch 1  [==      ]  50/200  loss 0.5000  25.0 steps/s  0:06 left");
  CHECK(bar_line(quarter_done(), 16) == "epoch 1   50/200");
  CHECK(bar_line(ProgressState{"aé", 1, 0, 0.0}, 2) == "a");
  for (int columns = 0; columns < 100; ++columns) CHECK(std::ssize(bar_line(quarter_done(), columns)) <= columns);
}

TEST_CASE("Progress writes plain lines with mean metrics to a file") {
  const File file(std::tmpfile(), std::fclose);
  {
    sg::Progress progress(3, {.label = "fit", .out = file.get(), .seconds_between_lines = 0});
    progress.advance({{"loss", 4}});
    progress.advance({{"loss", 2}, {"error", 0.25}});
    progress.advance();
    CHECK_THROWS_AS(progress.advance(), sg::ValueError);
  }
  const std::vector<std::string> lines = lines_in(file);
  REQUIRE(lines.size() == 3);
  CHECK(lines[0].starts_with("fit  1/3  loss 4.000"));
  CHECK(lines[2].starts_with("fit  3/3  loss 3.000  error 0.2500"));
  for (const std::string& line : lines) CHECK(line.find_first_of("\r\033[") == std::string::npos);
}

TEST_CASE("a loop that is left early still gets its one closing line") {
  const File file(std::tmpfile(), std::fclose);
  {
    sg::Progress progress(9, {.out = file.get(), .seconds_between_lines = 1e9});
    progress.advance();
    progress.advance();
  }
  const std::vector<std::string> lines = lines_in(file);
  REQUIRE(lines.size() == 1);
  CHECK(lines[0].starts_with("2/9"));
}

#ifndef _WIN32
TEST_CASE("Progress redraws one line on a terminal, within its width") {
  const File screen(fdopen(posix_openpt(O_RDWR | O_NOCTTY), "r"), std::fclose);
  REQUIRE(screen != nullptr);
  const int screen_fd = fileno(screen.get());
  REQUIRE((grantpt(screen_fd) == 0 && unlockpt(screen_fd) == 0));
  const File terminal(fdopen(open(ptsname(screen_fd), O_WRONLY | O_NOCTTY), "w"), std::fclose);
  REQUIRE(terminal != nullptr);
  const winsize size{24, 21, 0, 0};
  REQUIRE(ioctl(fileno(terminal.get()), TIOCSWINSZ, &size) == 0);

  { const sg::Progress abandoned(2, {.label = "fit", .out = terminal.get()}); }
  char shown[256] = {};
  REQUIRE(std::fgets(shown, sizeof shown, screen.get()) != nullptr);
  CHECK(std::string(shown) == "\rfit  [         ] 0/2\033[K\rfit  [         ] 0/2\033[K\r\n");
}
#endif

TEST_CASE("Progress refuses a negative count and a null stream") {
  CHECK_THROWS_AS(sg::Progress(-1), sg::ValueError);
  CHECK_THROWS_AS(sg::Progress(1, {.out = nullptr}), sg::ValueError);
}
