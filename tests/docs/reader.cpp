#include <sys/wait.h>

#include "paths.hpp"
#include "reader.hpp"
#include "text.hpp"

namespace subgrad::docs {

Reader::Reader() : out_(std::cout.rdbuf(printed_.rdbuf())), err_(std::cerr.rdbuf(printed_.rdbuf())) {
  std::filesystem::current_path(folder_.path(""));
  manual_seed(0);
}

Reader::~Reader() {
  std::cout.rdbuf(out_);
  std::cerr.rdbuf(err_);
  std::error_code ignored;
  std::filesystem::current_path(previous_folder_, ignored);
}

Reader& Reader::at(const char* page, int line) {
  place_ = page + (':' + std::to_string(line));
  return *this;
}

void Reader::start_fragment() { printed_.str(""); }

void Reader::run_program(const std::string& name) {
  const Outcome outcome = run(read_file(programs_folder + name + ".sh"));
  require_success(name, outcome);
  printed_.str(outcome.output);
}

void Reader::compare_output(const std::string& shown) const { compare(shown, printed_.str()); }

void Reader::compare_comments(const std::string& shown) const {
  compare(replaced(shown, " ", ""), replaced(replaced(printed_.str(), "\n", ""), " ", ""));
}

void Reader::save(const std::string& name, const std::string& content) const { folder_.write(name, content); }

void Reader::replay(const std::string& json) const {
  save("block.json", json);
  run_script("subgrad replay block.json");
}

void Reader::run_script(const std::string& commands) const { require_success(commands, run(commands)); }

void Reader::run_console(const std::string& transcript) const {
  const std::vector<std::string> lines = lines_of(transcript);
  for (size_t next = 0; next < lines.size();) {
    const std::string command = lines[next++].substr(2);
    std::string shown;
    while (next < lines.size() && !lines[next].starts_with("$ ")) shown += lines[next++] + '\n';
    const Outcome outcome = run(command);
    compare(shown, outcome.output);
    if (next + 1 < lines.size() && lines[next] == "$ echo $?") {
      compare(lines[next + 1], std::to_string(outcome.code));
      next += 2;
    } else {
      require_success(command, outcome);
    }
  }
}

Reader::Outcome Reader::run(const std::string& command) const {
  save(".script", "PATH='" + cli_folder + "':$PATH\n" + command + '\n');
  const int status = std::system("sh -e .script >.output 2>&1");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(".output")};
}

void Reader::require_success(const std::string& command, const Outcome& outcome) const {
  INFO(place_ << ": " << command << " printed\n" << outcome.output);
  CHECK(outcome.code == 0);
}

void Reader::compare(const std::string& shown, const std::string& printed) const {
  INFO(place_ << " shows\n" << shown << "\nbut the output is\n" << printed);
  CHECK(matches(trimmed(shown), trimmed(printed)));
}

}  // namespace subgrad::docs
