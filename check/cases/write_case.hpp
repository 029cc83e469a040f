#pragma once

#include <subgrad/check/cases/held_case.hpp>
#include <subgrad/core/base/budget.hpp>

namespace subgrad::detail {

/// The text of a case file that holds all its tensors.
std::string cases_to_json(std::span<const HeldCase> cases);

/// The bytes of the tensors of `test` in a file. A view takes no memory of its own, but is written out in full.
int64_t written_bytes(const HeldCase& test);
/// Adds those to `written`, or throws an `Error` that names its limit.
void count_written(const HeldCase& test, Tally& written);

/// Writes a case file, and its large tensors, if it has any, to `tensor_file_for(path)`. `writer` is for errors to
/// name.
void write_cases(const char* writer, const std::string& path, std::span<const HeldCase> cases, const std::string& note);

/// The whole name is kept, so that `model.json` does not take the place of a user's `model.safetensors`. If `path`
/// is a link, the file goes beside its target.
std::string tensor_file_for(const std::string& path);

/// Throws a `ValueError` if writing a case file to `path` would replace `input`, under whatever name.
void require_spared(const std::string& input, const std::string& path);

}  // namespace subgrad::detail
