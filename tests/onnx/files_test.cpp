// The tests that need protobuf itself.

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include "onnx/models.hpp"

namespace subgrad::test {
namespace {

namespace proto = ::ONNX_NAMESPACE;
namespace fs = std::filesystem;

struct StoredModel : OnnxFolder {
  /// y = x + w, in the folder `inner`.
  StoredModel() {
    imported(model_of(17, {{"x", {2}, DType::float32}}, {{"Add", {"x", "w"}, {"y"}}}, {{"w", tensor({1.F, 2.F})}}));
    REQUIRE(stored.ParseFromString(content_of(file)));
    fs::create_directories(path("inner/test_data_set_0"));
  }

  proto::TensorProto& weight() { return *stored.mutable_graph()->mutable_initializer(0); }
  Graph read(const OnnxLimits& limits = {}) const {
    return read_onnx(write("inner/model.onnx", stored.SerializeAsString()), limits);
  }
  Verdict refused(Phrases phrases, const OnnxLimits& limits = {}) const {
    return throws<IoError>([&] { read(limits); }, phrases);
  }

  void make_external(const std::string& location, const std::string& offset = "0") {
    weight().set_data_location(proto::TensorProto::EXTERNAL);
    weight().clear_external_data();
    for (const auto& [key, value] : {std::pair{"location", location}, std::pair{"offset", offset}}) {
      auto& entry = *weight().add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  void write_data(const std::string& name, std::initializer_list<float> values) const {
    proto::TensorProto data;
    data.set_data_type(proto::TensorProto::FLOAT);
    data.add_dims(std::ssize(values));
    for (const float value : values) data.add_float_data(value);
    write("inner/test_data_set_0/" + name, data.SerializeAsString());
  }

  proto::ModelProto stored;
};

ReplayReport replayed(const std::string& folder) { return replay({folder}, {.onnx = run_onnx_test}); }

}  // namespace

std::string objections_to(const std::string& path) {
  proto::ModelProto model;
  if (!model.ParseFromString(content_of(path))) return "it does not parse";
  try {
    proto::checker::check_model(model);
    proto::shape_inference::InferShapes(model, proto::OpSchemaRegistry::Instance(), {true, 1, false});
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

TEST_CASE_METHOD(StoredModel, "external data is read from in or below the model's folder, and from nowhere else") {
  const std::string bytes = "pad:" + weight().raw_data();
  weight().clear_raw_data();
  write("inner/test_data_set_0/w.bin", bytes);
  make_external("test_data_set_0/w.bin", "4");
  CHECK(same(detach(read().parameters()["w"]), tensor({1.F, 2.F})));
  make_external("test_data_set_0/w.bin", "5");
  CHECK(refused({"too few"}));
  make_external("test_data_set_0/w.bin", "-4");
  CHECK(refused({"not a count of bytes"}));

  fs::create_symlink(write("outer.bin", bytes), path("inner/link.bin"));
  for (const char* location : {"../outer.bin", "link.bin"}) {
    make_external(location);
    CHECK(refused({"tensor \"w\"", "outside"}));
  }
  make_external(path("outer.bin"));
  CHECK(refused({"relative"}));
}

TEST_CASE_METHOD(StoredModel, "a model and its data may both be links into one folder, as in the Hugging Face cache") {
  fs::create_directories(path("blobs"));
  fs::create_directories(path("blobs2"));
  const std::string bytes = weight().raw_data();
  weight().clear_raw_data();
  make_external("w.bin");
  write("blobs/1a", stored.SerializeAsString());
  fs::create_symlink("../blobs/1a", path("inner/model.onnx"));
  const auto read_with = [&](const std::string& data) {
    write(data, bytes);
    fs::remove(path("inner/w.bin"));
    fs::create_symlink("../" + data, path("inner/w.bin"));
    return read_onnx(path("inner/model.onnx"));
  };
  CHECK(same(detach(read_with("blobs/2b").parameters()["w"]), tensor({1.F, 2.F})));
  for (const char* elsewhere : {"2b", "blobs2/2b"}) CHECK(throws<IoError>([&] { read_with(elsewhere); }, {"outside"}));
}

TEST_CASE_METHOD(StoredModel, "an initializer that is listed as an input is one from version 4 of the format on") {
  *stored.mutable_graph()->add_input() = stored.graph().input(0);
  stored.mutable_graph()->mutable_input(1)->set_name("w");
  CHECK(read().optional_inputs().size() == 1);
  write_data("input_0.pb", {10, 20});
  write_data("output_0.pb", {11, 22});
  CHECK(replayed(path("inner")).passed());
  write_data("input_1.pb", {5, 5});
  write_data("output_0.pb", {15, 25});
  CHECK(replayed(path("inner")).passed());

  stored.set_ir_version(3);
  CHECK(read().optional_inputs().empty());
  CHECK(same(read().run({{"x", ones({2})}})["y"], tensor({2.F, 3.F})));
}

TEST_CASE_METHOD(StoredModel, "a tensor must match its shape and the limits before it is allocated") {
  CHECK(refused({"limit of 7 bytes"}, {.tensor_bytes = 7}));
  CHECK(refused({"limit of 10"}, {.file_bytes = 10}));
  weight().set_dims(0, 1 << 30);
  CHECK(refused({"it has 8 bytes"}));
  weight().clear_raw_data();
  CHECK(refused({"0 values do not fill"}));
  weight().set_dims(0, int64_t{1} << 50);
  CHECK(refused({"above the limit"}));
  weight().set_dims(0, -1);
  CHECK(refused({"negative"}));
}

TEST_CASE_METHOD(StoredModel, "a newer model is read, and a newer dtype refused by name") {
  stored.set_ir_version(13);
  stored.mutable_opset_import(0)->set_version(27);
  CHECK(read().steps().size() == 1);
  weight().set_data_type(22);
  CHECK(throws<OnnxUnsupportedError>([&] { read(); }, {"dtype int4"}));
}

TEST_CASE_METHOD(StoredModel, "every cut and every changed byte of a file gives a graph or an IoError") {
  Graph graph;
  graph.add_input("x", {1, 1, 4, 4});
  graph.add_parameter("w", ones({1, 1, 2, 2}));
  graph.add_output(
      graph.add_step("var", {graph.add_step("max_pool2d", {graph.add_step("conv2d", {"x", "w"})}, {{"kernel", 2}})}));
  write_onnx(file, graph);
  const std::string whole = content_of(file);
  size_t refusals = 0;
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] = static_cast<char>(changed[i] ^ (1 << i % 8));
    for (const std::string& bytes : {whole.substr(0, i), changed}) {
      try {
        read_onnx(write("broken.onnx", bytes));
      } catch (const IoError&) {
        ++refusals;
      }
    }
  }
  CHECK(refusals > whole.size());
  CHECK(throws<IoError>([&] { read_onnx(write("text.onnx", "{\"format\": 1}")); }, {"text.onnx", "not an ONNX model"}));
}

TEST_CASE_METHOD(StoredModel, "replay passes a right value, fails a wrong one, and skips only what it lacks") {
  fs::remove(file);
  read();
  write_data("input_0.pb", {10, 20});
  write_data("output_0.pb", {11, 22.02F});
  CHECK(replayed(path("")).summary() == "1 passed, 0 failed");
  CHECK(mentions(replay({path("")}).cases.at(0).skip_reason, {"built without ONNX"}));

  write_data("output_0.pb", {11, 22.03F});
  const CaseResult wrong = replayed(path("")).cases.at(0);
  CHECK(wrong.name == "inner");
  CHECK(mentions(wrong.failures.at(0), {"test_data_set_0", "\"y\"", "1 of 2"}));
  write("inner/data.json", R"({"rtol": 0.01})");
  CHECK(replayed(path("inner")).passed());
  fs::remove(path("inner/test_data_set_0/output_0.pb"));
  CHECK(mentions(replayed(path("")).cases.at(0).failures.at(0), {"output_0.pb"}));

  stored.mutable_graph()->mutable_node(0)->set_op_type("RoiAlign");
  CHECK(refused({"RoiAlign"}));
  CHECK(mentions(replayed(path("")).cases.at(0).skip_reason, {"op \"RoiAlign\""}));
}

}  // namespace subgrad::test
