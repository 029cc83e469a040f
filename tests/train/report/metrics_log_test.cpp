#include <subgrad/io/tensor_file.hpp>
#include <subgrad/train/report/event_file.hpp>

#include <bit>
#include <locale>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

TEST_CASE("each row of metrics is in the file at once, with exact numbers") {
  const ScratchFolder folder;
  const std::string path = folder.write("m.csv", "an older run\n");
  MetricsLog log(path, {"loss", "accuracy"});
  CHECK(content_of(path) == "step,loss,accuracy\n");
  log.add(0, {{"loss", 0.1 + 0.2}});
  log.add(1, {{"accuracy", -inf}, {"loss", -nan}});
  CHECK(throws<ValueError>([&] { log.add(2, {{"los", 1}}); }, {"nearest is \"loss\""}));
  CHECK(throws<ValueError>([&] { log.add(2, {{"loss", 1}, {"loss", 2}}); }, {"twice"}));
  CHECK(content_of(path) == "step,loss,accuracy\n0,0.30000000000000004,\n1,nan,-inf\n");
  CHECK_THROWS_AS(MetricsLog(path, {"a", "a"}), ValueError);
  CHECK_THROWS_AS(MetricsLog(folder.path("no/m.csv"), {"a"}), IoError);
}

TEST_CASE("each row is also an event for TensorBoard, after one that voids the steps from there on") {
  CHECK(detail::crc32c("123456789") == 0xe3069283U);
  const ScratchFolder folder;
  MetricsLog(folder.path("m.csv"), {"a"}, {.resume_from = 300, .tensorboard = folder.path("events")})
      .add(300, {{"a", 1}});
  const std::string file =
      content_of(std::filesystem::directory_iterator(detail::to_path(folder.path("events")))->path().string());
  std::vector<std::string> events;
  for (std::string_view rest = file; !rest.empty();) {
    const uint64_t length = detail::from_little_endian(rest.substr(0, 8));
    const std::string_view event = rest.substr(12, length);
    CHECK(std::rotl(static_cast<uint32_t>(detail::from_little_endian(rest.substr(12 + length, 4)) - 0xa282ead8U), 15) ==
          detail::crc32c(event));
    events.emplace_back(event.substr(9));  // without the time
    rest.remove_prefix(16 + length);
  }
  using namespace std::string_literals;
  CHECK(events == std::vector{"\x10\0\x1a\rbrain.Event:2"s, "\x10\xac\x02:\x02\b\x01"s,
                              "\x10\xac\x02*\n\n\b\n\001a\x15\0\0\x80?"s});
  CHECK(throws<IoError>([&] { MetricsLog(folder.path("n.csv"), {"a"}, {.tensorboard = folder.path("m.csv")}); },
                        {"tfevents"}));
}

TEST_CASE("the names of metrics stay text in a spreadsheet") {
  const ScratchFolder folder;
  const std::vector<std::string> names{"a,b", "say \"x\"", "two\nlines", "=1+1", "+a", " -a", "@a", "top-1", "a;=b"};
  const std::string header = "step,\"a,b\",\"say \"\"x\"\"\",\"two\nlines\",'=1+1,'+a,' -a,'@a,top-1,\"a;=b\"\n";
  MetricsLog(folder.path("m"), names).add(0, {{"=1+1", 2}});
  MetricsLog(folder.path("m"), names, {.resume_from = 1}).add(1, {});
  CHECK(content_of(folder.path("m")) == header + "0,,,,2,,,,,\n1,,,,,,,,,\n");
}

TEST_CASE("a log resumes from any cut as if the run had not stopped") {
  const ScratchFolder folder;
  const std::string whole = "step,loss\n0,0.5\n1,1.5\n2,2.5\n3,3.5\n";
  for (size_t size = 0; size <= whole.size(); ++size) {
    const int64_t checkpoint = size < whole.find("2,") ? 0 : 2;
    MetricsLog log(folder.write("m", whole.substr(0, size)), {"loss"}, {.resume_from = checkpoint});
    for (int64_t step = checkpoint; step < 4; ++step) log.add(step, {{"loss", step + 0.5}});
    CHECK(content_of(folder.path("m")) == whole);
  }
}

TEST_CASE("a file with other content is not resumed, and not changed") {
  const ScratchFolder folder;
  for (const char* content : {"step,accuracy\n0,1\n", "step,loss\n0,1\n1,x\n", "step,loss\n0,1,2\n"}) {
    const std::string path = folder.write("m", content);
    CHECK(throws<IoError>([&] { const MetricsLog log(path, {"loss"}, {.resume_from = 9}); }, {path}));
    CHECK(content_of(path) == content);
  }
}

#ifndef _WIN32
TEST_CASE("a row that does not fit on the disk leaves no trace") {
  const ScratchFolder folder;
  MetricsLog log(folder.path("m"), {"loss"});
  CHECK([&] {
    const FileSizeLimit limit(13);
    return throws<IoError>([&] { log.add(0, {{"loss", 0.125}}); }, {"cannot be written"});
  }());
  log.add(1, {{"loss", 2}});
  CHECK(content_of(folder.path("m")) == "step,loss\n1,2\n");
}
#endif

TEST_CASE("a log plots all its rows, those from before a resume too") {
  const ScratchFolder folder;
  std::vector<double> losses;
  for (MetricsLog log(folder.path("m"), {"loss", "test"}); losses.size() < 6000;) {
    losses.push_back(1.0 / (1 + losses.size()));
    log.add(std::ssize(losses) - 1, {{"loss", losses.back()}});
  }
  MetricsLog log(folder.path("m"), {"loss", "test"}, {.resume_from = 5000});
  log.add(5000, {{"test", 0.5}});
  losses.resize(5000);
  CHECK(log.plot({"test", "loss"}).svg() ==
        Plot({.x_label = "step"}).line("test", {5000}, {0.5}).line("loss", losses).svg());
}

TEST_CASE("a log goes on where it was moved to, and refuses calls where it was") {
  const ScratchFolder folder;
  std::vector<MetricsLog> logs;
  logs.emplace_back(folder.path("m"), std::vector<std::string>{"loss"});
  MetricsLog moved = std::move(logs[0]);
  moved.add(1, {{"loss", 2}});
  CHECK(throws<ValueError>([&] { logs[0].add(2, {}); }, {"MetricsLog", "moved from"}));
  CHECK(throws<ValueError>([&] { logs[0].plot({}); }, {"MetricsLog", "moved from"}));
  CHECK(content_of(folder.path("m")) == "step,loss\n1,2\n");
}

TEST_CASE("logs and plots are the same in a locale with a decimal comma") {
  struct German : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const ScratchFolder folder;
  const auto files = [&] {
    MetricsLog log(folder.path("m"), {"loss"});
    log.add(12345, {{"loss", 1234.5}});
    return content_of(folder.path("m")) + log.plot({"loss"}, {.width = 1500}).svg();
  };
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new German));
  const std::string abroad = files();
  std::locale::global(before);
  CHECK(abroad == files());
}

}  // namespace
}  // namespace subgrad::test
