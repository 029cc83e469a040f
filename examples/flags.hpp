#pragma once

#include <CLI/CLI.hpp>

#include <cstdlib>

namespace examples {

/// The examples end as the subgrad program does: with 0 if all went well, 1 if a check came out wrong, and this if an
/// argument or a file is unusable.
inline constexpr int bad_input = 2;

/// Ends the program if it was asked for help, or if a flag is wrong.
inline void parse_flags(CLI::App& app, int argc, char** argv) {
  app.allow_windows_style_options(false);  // there too, /data is a path
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : bad_input);
  }
}

}  // namespace examples
