#include <subgrad/check/cases/case.hpp>
#include <subgrad/check/cases/case_limits.hpp>
#include <subgrad/core/base/system/descriptor.hpp>
#include <subgrad/graph/tensor_files.hpp>

#include <algorithm>
#include <new>

namespace subgrad {
namespace {

using detail::text;

[[noreturn]] void fail_out_of_memory(const std::string& path, size_t bytes) {
  throw IoError(text(path, ": out of memory while reading ", bytes, " bytes of JSON"));
}

}  // namespace

std::string detail::read_up_to(const std::string& path, int64_t limit) {
  const Descriptor file(path, Opening::stream);
  std::string content;
  int64_t count = file ? 1 : -1;
  try {
    while (count > 0 && std::ssize(content) <= limit) count = file.read_some(content);
  } catch (const std::bad_alloc&) {
    subgrad::fail_out_of_memory(path, content.size());
  }
  if (count < 0) throw IoError(text(path, ": cannot read the file: ", last_system_error()));
  return content;
}

struct CaseFile::Content {
  std::string path;
  CaseLimits limits;
  detail::JsonDocument document;
  std::vector<detail::Case> cases;

  static std::shared_ptr<const Content> parse(std::string_view json, const std::string& label, const CaseLimits& limits,
                                              detail::TensorFiles* files);

  const detail::Case& at(size_t index) const {
    if (index >= cases.size()) detail::fail<ValueError>(path, ": there is no case ", index, " among ", cases.size());
    return cases[index];
  }
};

CaseFile::CaseFile(std::shared_ptr<const Content> content) : content_(std::move(content)) {}

CaseFile CaseFile::read(const std::string& path, const CaseLimits& limits) {
  detail::TensorFiles files(path, std::min(limits.file_bytes, SafetensorsOptions().max_header_bytes));
  return CaseFile(Content::parse(detail::read_up_to(path, limits.file_bytes), path, limits, &files));
}

CaseFile CaseFile::parse(std::string_view json, const std::string& label, const CaseLimits& limits) {
  return CaseFile(Content::parse(json, label, limits, nullptr));
}

std::shared_ptr<const CaseFile::Content> CaseFile::Content::parse(std::string_view json, const std::string& label,
                                                                  const CaseLimits& limits,
                                                                  detail::TensorFiles* files) {
  try {
    const detail::JsonDocument document(json, detail::file_limit(limits));
    return std::make_shared<Content>(Content{label, limits, document, read_cases(document.root(), limits, files)});
  } catch (const Error& error) {
    throw IoError(text(label, ": ", error.what()));
  } catch (const std::bad_alloc&) {
    fail_out_of_memory(label, json.size());
  }
}

const detail::Case& detail::case_at(const CaseFile& file, size_t index) { return file.content_->at(index); }

const std::string& CaseFile::path() const { return content_->path; }

size_t CaseFile::size() const { return content_->cases.size(); }

const std::string& CaseFile::name(size_t index) const { return content_->at(index).name; }

CaseResult CaseFile::run(size_t index) const {
  return {content_->path, name(index), run_case(content_->at(index), content_->limits)};
}

CaseResult CaseFile::run(size_t index, Engine& engine, const JudgeOptions& judging) const {
  CaseResult result = run_case_on(engine, content_->at(index), content_->limits, judging);
  result.file = content_->path;
  result.name = name(index);
  return result;
}

std::optional<GradcheckReport> CaseFile::gradcheck(size_t index, Engine& engine,
                                                   const GradcheckOptions& options) const {
  return gradcheck_case(content_->at(index), content_->limits, options, &engine);
}

std::optional<GradcheckReport> CaseFile::gradcheck(size_t index, const GradcheckOptions& options) const {
  return gradcheck_case(content_->at(index), content_->limits, options);
}

}  // namespace subgrad
