// Published weights: shards, folders, the Hugging Face cache, and memory.

#include <cstdlib>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

namespace fs = std::filesystem;

/// Two shards and their index, laid out as `hf download` leaves them.
struct Cache : ScratchFolder {
  Cache() {
    for (const char* name : {"blobs", "refs", "snapshots/new", "snapshots/old"})
      fs::create_directories(detail::to_path(model + '/' + name));
    std::string blobs = model + "/blobs/";
    for (const std::string name : {"model.safetensors.index.json", "1.safetensors", "2.safetensors"}) {
      if (!make_link("../../blobs/" + name, model + "/snapshots/new/" + name)) blobs = model + "/snapshots/new/";
    }
    write_safetensors(blobs + "1.safetensors", {{"b", tensor({1.F, 2.F})}, {"unlisted", ones({1})}},
                      {{"format", "pt"}});
    write_safetensors(blobs + "2.safetensors", {{"a", tensor(3)}});
    write_index(R"({"metadata": {}, "weight_map": {"a": "2.safetensors", "b": "1.safetensors"}})");
    std::ofstream(detail::to_path(model) / "refs/main") << "new\n";
  }
  void write_index(const std::string& json) const { std::ofstream{detail::to_path(index)} << json; }

  std::string model = path("models--owner--name");
  std::string index = model + "/snapshots/new/model.safetensors.index.json";
};

TEST_CASE_METHOD(Cache, "shards read as one file, by their index, their folder or their place in the cache") {
  for (const std::string& place : {index, model + "/snapshots/new/", model}) {
    const SafetensorsFile file(place);
    CHECK(file.names() == std::vector<std::string>{"b", "a"});
    CHECK(file.metadata().at("format") == "pt");
    const NamedTensors targets{{"a", zeros({})}, {"b", zeros({2}, DType::bfloat16)}};
    load_safetensors(targets, place);
    CHECK(same(targets["a"] + targets["b"], tensor({4.F, 5.F})));
    CHECK(throws<IoError>([&] { file.read("c"); }, {"no tensor \"c\""}));
  }
  set_variable("HF_HUB_CACHE", path(""));
  CHECK(fs::equivalent(detail::to_path(model_folder("owner/name")), detail::to_path(model + "/snapshots/new")));
  CHECK(throws<IoError>([] { model_folder("owner/other"); }, {"owner/other", "cache"}));
  set_variable("HF_HUB_CACHE", "");
  fs::remove(detail::to_path(model + "/refs/main"));
  CHECK(throws<IoError>([&] { model_folder(model); }, {"2 revisions"}));
}

TEST_CASE_METHOD(Cache, "an index that cannot be followed says why") {
  write_safetensors(path("outside"), {{"a", ones({1})}});
  for (const auto& [json, cause] : {std::pair{R"({"weight_map": {"a": "3.safetensors"}})", "3.safetensors"},
                                    {R"({"weight_map": {"a": "1.safetensors"}})", "lacks it"},
                                    {R"({"weight_map": {"a": "../../../outside"}})", "outside the folder"},
                                    {R"({"weight_map": {"a": 1}})", "weight_map"},
                                    {R"({"weight_map": {"a": ["2.safetensors"]}})", "weight_map"},
                                    {R"([{"weight_map": {}}])", "weight_map"},
                                    {"{", "weight_map"}}) {
    write_index(json);
    CHECK(throws<IoError>([&] { read_safetensors(model); }, {"index.json", cause}));
  }
}

TEST_CASE_METHOD(Cache, "what an index holds beside its map is passed over, up to a depth of 64") {
  const auto write_nested = [&](size_t lists) {
    write_index(
        R"({"metadata": {"weight_map": {"c": "1.safetensors"}}, "weight_map": {"a": "2.safetensors"}, "more": )" +
        std::string(lists, '[') + std::string(lists, ']') + '}');
  };
  write_nested(63);
  CHECK(SafetensorsFile(index).names() == std::vector<std::string>{"a"});
  write_nested(64);
  CHECK(throws<IoError>([&] { read_safetensors(index); }, {"index.json", "64 levels"}));
}

TEST_CASE("a folder of pickles gets the command that converts them, with its name quoted") {
  const ScratchFolder folder;
  CHECK(throws<IoError>([&] { read_safetensors(folder.path("")); }, {"without a safetensors file"}));
  folder.write("it's $(x).pt", "PK\x03\x04 and the rest of an archive");
  CHECK(throws<IoError>([&] { read_safetensors(folder.path("")); },
                        {"torch.load", "it'\\''s $(x).pt' '", "(x).safetensors'"}));
  write_safetensors(folder.path("a.safetensors"), {{"x", ones({1})}});
  CHECK(read_safetensors(folder.path("")).size() == 1);
  write_safetensors(folder.path("b.safetensors"), {});
  CHECK(throws<IoError>([&] { read_safetensors(folder.path("")); }, {"a.safetensors", "b.safetensors"}));
}

TEST_CASE("weights load from memory") {
  const ScratchFolder folder;
  write_safetensors(folder.path("w"), {{"weight", tensor({{1.F, 2.F}})}, {"bias", tensor({3.F})}});
  const std::string bytes = content_of(folder.path("w"));
  const Linear layer(2, 1);
  SafetensorsFile::in_memory(std::as_bytes(std::span(bytes))).load_into(layer.state());
  CHECK(same(layer(ones({2})), tensor({6.F})));
  CHECK(throws<IoError>([&] { SafetensorsFile::in_memory(std::as_bytes(std::span(bytes)).first(bytes.size() - 1)); },
                        {"in memory", "cut off"}));
}

}  // namespace
}  // namespace subgrad::test
