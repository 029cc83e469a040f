#include <subgrad/graph/tensor_json.hpp>

#include <bit>

#include "support/support.hpp"

namespace subgrad::test {
namespace {

Tensor read(const std::string& json, DType implied = DType::float32) {
  const detail::JsonDocument document(json);
  return detail::TensorLiteral(document.root(), implied).build();
}

Verdict refused(const std::string& json, Phrases phrases) {
  return throws<IoError>([&] { read(json); }, phrases);
}

Verdict survives(const Tensor& x) { return same(read(detail::tensor_to_json(x)), x); }

TEST_CASE("a number or a nested list takes the implied dtype") {
  CHECK(same(read("2.5"), tensor(2.5F)));
  CHECK(same(read("[[1, 2, 3], [4, 5, 6]]"), tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}})));
  CHECK(same(read("[1, 2.0, 1e3]", DType::int32), tensor({1, 2, 1000})));
  CHECK(same(read("[[], []]"), tensor_of({}, {2, 0}, DType::float32)));
}

TEST_CASE("the full form is flat with a shape, nested without, or one number that fills") {
  CHECK(same(read(R"({"dtype": "int32", "shape": [2, 2], "data": [1, 2, 3, 4]})"), tensor({{1, 2}, {3, 4}})));
  CHECK(same(read(R"({"dtype": "int32", "data": [[1, 2], [3, 4]]})"), tensor({{1, 2}, {3, 4}})));
  CHECK(same(read(R"({"shape": [3], "data": 7})"), tensor({7.F, 7.F, 7.F})));
  CHECK(same(read(R"({"shape": [], "data": [7]})"), tensor(7.F)));
  CHECK(same(read(R"({"dtype": "bool", "data": [true, 0, 1]})"), tensor({true, false, true})));
}

TEST_CASE("special floats are read in any spelling") {
  CHECK(same(read(R"(["NaN", "INF", "-Infinity", "+inf", -0, -0.0, 0])", DType::float64),
             tensor({nan, inf, -inf, inf, -0.0, -0.0, 0.0})));
}

TEST_CASE("a tensor is written in the full form, with the shortest digits") {
  CHECK(detail::tensor_to_json(tensor_of({0.1, -0.0, nan, -inf}, {2, 2}, DType::float32)) ==
        R"({"dtype": "float32", "shape": [2, 2], "data": [0.1, -0.0, "nan", "-inf"]})");
}

TEST_CASE("every dtype and layout survives a write and a read") {
  Draw draw(1);
  for (const DType dtype : all_dtypes) {
    CAPTURE(dtype);
    for (const Fill fill : all_fills) CHECK(survives(draw.strided({7, 9}, dtype, fill)));
    CHECK(survives(tensor_of({lowest(dtype), highest(dtype)}, {2}, dtype)));
    CHECK(survives(tensor_of({1}, {}, dtype)));
    CHECK(survives(tensor_of({}, {0, 3}, dtype)));
  }
}

TEST_CASE("floats of any bit pattern survive a write and a read") {
  Draw draw(2);
  std::vector<Float16> halves;
  std::vector<BFloat16> brains;
  // The shortest digits of this one, read as a double and then narrowed, give its neighbour.
  std::vector<float> floats{7.038531e-26F};
  std::vector<double> doubles{0x1p63, 0x1p64, -0x1p63, 123456789012345678.0, 5e-324};
  for (uint32_t bits = 0; bits < 65536; ++bits) {
    halves.push_back(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    brains.push_back(std::bit_cast<BFloat16>(static_cast<uint16_t>(bits)));
    floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(draw.bits())));
    doubles.push_back(std::bit_cast<double>(draw.bits()));
  }
  CHECK(survives(tensor(halves)));
  CHECK(survives(tensor(brains)));
  CHECK(survives(tensor(floats)));
  CHECK(survives(tensor(doubles)));
}

TEST_CASE("a value that its dtype cannot hold is refused") {
  CHECK(refused(R"({"dtype": "int8", "data": [1, 300]})", {"data[1]", "int8 cannot hold 300"}));
  CHECK(refused(R"({"dtype": "uint8", "data": -1})", {"uint8 cannot hold -1"}));
  CHECK(refused(R"({"dtype": "int32", "data": 1.5})", {"int32 cannot hold 1.5"}));
  CHECK(refused(R"({"dtype": "int32", "data": "nan"})", {"int32 cannot hold"}));
  CHECK(refused(R"({"dtype": "bool", "data": 2})", {"bool cannot hold 2"}));
  CHECK(refused(R"({"dtype": "int64", "data": 9223372036854775808})", {"int64 cannot hold"}));
  CHECK(refused(R"({"dtype": "int64", "data": -9223372036854775809})", {"int64 cannot hold"}));
  CHECK(refused(R"({"dtype": "float16", "data": 70000})", {"float16 cannot hold 70000"}));
  CHECK(refused("[true]", {"float32 cannot hold true", "bool"}));
}

TEST_CASE("a malformed tensor is refused with the place and the cause") {
  CHECK(refused("[[1, 2], [3]]", {"[1]: the list is ragged", "list of 2", "list of 1"}));
  CHECK(refused("[[1, 2], 3]", {"[1]: the list is ragged"}));
  CHECK(refused("[1, [2]]", {"[1]: the list is ragged"}));
  CHECK(refused("[1, null]", {"[1]: expected a number", "null"}));
  CHECK(refused(R"(["1.5"])", {"expected a number", "\"1.5\""}));
  CHECK(refused(R"({"shape": [2, 2], "data": [1, 2, 3]})", {"needs 4 values, found 3"}));
  CHECK(refused(R"({"shape": [2, 1], "data": [[1, 2]]})", {"[1, 2]", "[2, 1]"}));
  CHECK(refused(R"({"shape": [-1], "data": 0})", {"shape:", "negative"}));
  CHECK(refused(R"({"shape": [4294967296, 4294967296], "data": 0})", {"overflows"}));
  CHECK(refused(R"({"dtype": "flaot32", "data": 0})", {"unknown dtype", "nearest is \"float32\""}));
  CHECK(refused(R"({"shape": [1]})", {"\"data\" is missing"}));
  CHECK(refused(std::string(33, '[') + std::string(33, ']'), {"rank 33"}));
}

}  // namespace
}  // namespace subgrad::test
