#pragma once

#include <subgrad/subgrad.hpp>

#include <filesystem>
#include <sstream>

#include "support/scratch_folder.hpp"

namespace subgrad::docs {

/// Follows one page as a user would, in an empty folder. While it lives, it takes what `std::cout` and `std::cerr` get.
class Reader {
 public:
  Reader();
  Reader(const Reader&) = delete;
  ~Reader();

  /// Names the place in the page, for the next failure.
  Reader& at(const char* page, int line);

  void start_fragment();
  void run_program(const std::string& name);
  /// Compare what the last fragment or program printed; the second, spaces aside.
  void compare_output(const std::string& shown) const;
  void compare_comments(const std::string& shown) const;

  void save(const std::string& name, const std::string& content) const;
  void replay(const std::string& json) const;
  void run_script(const std::string& commands) const;
  void run_console(const std::string& transcript) const;

 private:
  struct Outcome {
    int code;
    std::string output;
  };

  Outcome run(const std::string& command) const;
  void require_success(const std::string& command, const Outcome& outcome) const;
  void compare(const std::string& shown, const std::string& printed) const;

  test::ScratchFolder folder_;
  std::filesystem::path previous_folder_ = std::filesystem::current_path();
  std::ostringstream printed_;
  std::streambuf* out_;
  std::streambuf* err_;
  std::string place_;
};

}  // namespace subgrad::docs
