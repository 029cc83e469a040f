// Files as editors save them, in the folders and locales that people have.

#include <subgrad/check/cases/generate.hpp>
#include <subgrad/check/cases/report_formats.hpp>

#include <clocale>
#include <locale>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

const std::string grid = R"({"version": 1,
  "grids": [{"op": "leaky_relu", "shapes": [[1001], [1500]], "attrs": {"slope": [0.25]}, "tolerance": {"atol": 0.5}}]})";
const std::string graph = R"({"version": 1, "constants": [{"name": "c", "value": [1234.5, -0.25]}],
  "inputs": [{"name": "x", "shape": [12345]}], "outputs": ["y"],
  "steps": [{"op": "clamp", "inputs": ["c"], "attrs": {"min": 0.125}, "outputs": ["y"]}]})";

/// Reads the two files in the folder `name` after `save` has changed them, and returns all that can be made of them.
std::string all_written(const std::string& name, std::string (*save)(std::string)) {
  const ScratchFolder folder;
  std::filesystem::create_directory(detail::to_path(folder.path(name)));
  const std::string cases = folder.path(name + "/caf\u00e9 1.json");
  detail::generate_file(folder.write(name + "/grid", save(grid)), cases);
  const std::string generated = content_of(cases);
  std::ofstream(detail::to_path(cases), std::ios::binary) << save(generated);
  ReplayReport report = replay({folder.path(name)});
  CHECK(report.summary() == "2 passed, 0 failed");
  report.cases = {{"f", "c", {}, {}, 1234.5}};

  const Graph read = read_graph(folder.write(name + "/graph", save(graph)));
  CHECK(read.run()["y"].to_vector<float>() == std::vector{1234.5F, 0.125F});
  write_graph(folder.path("graph"), read);
  std::ostringstream listing;
  listing << read << report;
  return generated + content_of(cases + ".safetensors") + content_of(folder.path("graph")) + to_dot(read) +
         listing.str() + detail::report_to_junit(report) + detail::report_to_json(report);
}

std::string as_it_is(std::string json) { return json; }

std::string from_notepad(std::string json) {
  for (size_t at = 0; (at = json.find('\n', at)) != std::string::npos; at += 7) json.insert(at, " // \"\r");
  return "\xEF\xBB\xBF/* \u00e9 */" + json;
}

TEST_CASE("a byte-order mark, CRLF, comments, and spaces and accents in a path change nothing") {
  CHECK(all_written("Mes donn\u00e9es (2)", from_notepad) == all_written("plain", as_it_is));
}

TEST_CASE("no locale changes what is read or written") {
  struct German : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::string at_home = all_written("a", as_it_is);
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new German));
  CHECK(all_written("a", as_it_is) == at_home);
  std::locale::global(before);
  // C's locales cannot be made up, so these run where they are installed. The second has a decimal point of two bytes.
  for (const char* name : {"de_DE.UTF-8", "ps_AF.UTF-8"}) {
    if (std::setlocale(LC_ALL, name) != nullptr) CHECK(all_written("a", as_it_is) == at_home);
  }
  std::setlocale(LC_ALL, "C");
}

TEST_CASE("a graph or a grid in UTF-16, or with a repeated key, is refused with the cause") {
  const ScratchFolder folder;
  const auto check = [&](const std::string& content, Phrases phrases) {
    const std::string path = folder.write("file", content);
    CHECK(throws<IoError>([&] { read_graph(path); }, phrases));
    CHECK(throws<IoError>([&] { detail::generate_file(path, folder.path("out")); }, phrases));
  };
  check(std::string("\xFF\xFE{\0}\0", 6), {"UTF-16"});
  check(std::string("\0{\0}", 4), {"UTF-16"});
  check(R"({"version": 1, "version": 1})", {"\"version\" is repeated"});
}

}  // namespace
}  // namespace subgrad::test
