#include <subgrad/check/cases/write_case.hpp>
#include <subgrad/core/base/system/path.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/graph/step_json.hpp>
#include <subgrad/io/atomic_file.hpp>
#include <subgrad/io/paths.hpp>
#include <subgrad/io/safetensors.hpp>

#include <algorithm>
#include <filesystem>

namespace subgrad::detail {
namespace {

constexpr int64_t most_inline_elements = 1024;
/// Past this many in all, only scalars are spelled out, which keeps the text well below what replay reads.
constexpr int64_t inline_elements_per_file = 2'000'000;

std::string tolerance_to_json(const Tolerance& tolerance) {
  if (tolerance.exact) return R"("exact")";
  if (tolerance.ulp) return text(R"({"ulp": )", *tolerance.ulp, "}");
  const auto member = [](const char* key, std::optional<double> bound) {
    return bound ? text('"', key, "\": ", element_text(*bound, DType::float64)) : "";
  };
  if (!tolerance.rtol && !tolerance.atol) return "";
  return text("{", member("rtol", tolerance.rtol), tolerance.rtol && tolerance.atol ? ", " : "",
              member("atol", tolerance.atol), "}");
}

/// One item a line between `brackets`, which stand `depth` levels in.
std::string block(std::string_view brackets, const std::vector<std::string>& items, size_t depth) {
  std::string json(1, brackets.front());
  for (const std::string& item : items) {
    json.append(&item == items.data() ? "\n" : ",\n").append(2 * depth + 2, ' ').append(item);
  }
  if (!items.empty()) json.append("\n").append(2 * depth, ' ');
  return json + brackets.back();
}

class FileText {
 public:
  /// Without the name of a tensor file, every tensor is spelled out.
  explicit FileText(std::string tensor_file) : tensor_file_(std::move(tensor_file)) {}

  std::string of(std::span<const HeldCase> cases, const std::string& note) {
    std::vector<std::string> items;
    for (const HeldCase& test : cases) items.push_back(of_case(test, items.size()));
    std::vector<std::string> members{R"("version": 1)"};
    if (!note.empty()) members.push_back(R"("note": )" + json_string(note));
    members.push_back(R"("cases": )" + block("[]", items, 1));
    return block("{}", members, 0) + "\n";
  }

  /// The tensors that the text refers to.
  const NamedTensors& stored() const { return stored_; }

 private:
  std::string of_case(const HeldCase& test, size_t index) {
    std::vector<std::string> members;
    const auto add = [&](const char* key, const std::string& json) {
      if (!json.empty()) members.push_back(text('"', key, "\": ", json));
    };
    const auto add_words = [&](const char* key, const std::string& words) {
      if (!words.empty()) add(key, json_string(words));
    };
    const auto add_tensors = [&](const char* key, const TensorsByName& tensors) {
      std::vector<std::string> items;
      for (const auto& [name, x] : tensors) {
        items.push_back(text(json_string(name), ": ", of_tensor(x, text(index, '/', key, '/', name))));
      }
      if (!items.empty()) add(key, block("{}", items, 3));
    };
    std::vector<std::string> steps;
    steps.reserve(test.steps.size());
    for (const Step& step : test.steps) steps.push_back(step_to_json(step));

    add_words("name", test.name);
    add_words("note", test.note);
    add_tensors("inputs", test.inputs);
    add("steps", block("[]", steps, 3));
    add_tensors("expected", test.expected);
    add_tensors("grad_outputs", test.grad_outputs);
    add_tensors("expected_grads", test.expected_grads);
    add("tolerance", tolerance_to_json(test.tolerance));
    add_words("error", test.error);
    return block("{}", members, 2);
  }

  std::string of_tensor(const Tensor& x, const std::string& key) {
    if (tensor_file_.empty() || x.numel() <= (inline_elements_ < inline_elements_per_file ? most_inline_elements : 1)) {
      inline_elements_ += x.numel();
      return tensor_to_json(x);
    }
    const auto [entry, is_new] = keys_.try_emplace(&body_of(x), key);
    if (is_new) stored_.add(key, x);
    return text(R"({"file": )", json_string(tensor_file_), R"(, "key": )", json_string(entry->second), "}");
  }

  std::string tensor_file_;
  int64_t inline_elements_ = 0;
  NamedTensors stored_;
  std::map<const TensorBody*, std::string> keys_;  // so that a tensor of several cases is stored once
};

}  // namespace

std::string cases_to_json(std::span<const HeldCase> cases) { return FileText("").of(cases, ""); }

std::string tensor_file_for(const std::string& path) {
  const std::filesystem::path beside_target = to_path(link_target(path) + ".safetensors");
  // A reader that comes through a link looks beside the link first, so a file there would hide the new one.
  std::error_code absent;
  const bool hidden = exists(symlink_status(to_path(path).replace_filename(beside_target.filename()), absent));
  return hidden ? path + ".safetensors" : beside_target.string();
}

int64_t written_bytes(const HeldCase& test) {
  int64_t bytes = 0;
  for (const TensorsByName* tensors : {&test.inputs, &test.expected, &test.grad_outputs, &test.expected_grads}) {
    for (const auto& [name, x] : *tensors) bytes += std::min(x.numel() * item_size(x.dtype()), INT64_MAX - bytes);
  }
  return bytes;
}

void count_written(const HeldCase& test, Tally& written) {
  if (written.admits(written_bytes(test))) return;
  throw Error(text("case ", json_string(test.name), ": the tensors to write are above ", written.limit));
}

void write_cases(const char* writer, const std::string& path, std::span<const HeldCase> cases,
                 const std::string& note) {
  FileText content(to_path(tensor_file_for(path)).filename().string());
  AtomicFile file(writer, path);
  file.write(content.of(cases, note));
  if (!content.stored().empty()) write_safetensors(tensor_file_for(path), content.stored());
  file.commit();
}

void require_spared(const std::string& input, const std::string& path) {
  for (const std::string& written : {path, tensor_file_for(path)}) {
    std::error_code absent;
    if (std::filesystem::equivalent(to_path(input), to_path(written), absent)) {
      fail<ValueError>("writing ", written, " would overwrite the input ", input, "; choose another output");
    }
  }
}

}  // namespace subgrad::detail
