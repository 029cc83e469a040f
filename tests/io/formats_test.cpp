// safetensors and .npy. The files in samples/ come from Python; see make_samples.py.

#include <cstring>
#include <numeric>

#include "support/scratch_folder.hpp"
#include "support/support.hpp"

namespace subgrad::test {
namespace {

using namespace std::string_literals;

std::string sample(const std::string& name) { return SUBGRAD_TESTS_DIR "/io/samples/" + name; }

Tensor sample_values(DType dtype) {
  return tensor_of(dtype == DType::boolean ? Reals{0, 1, 1, 1, 1, 1} : Reals{0, 1, 2, 3, 100, 127}, {2, 3}, dtype);
}

std::string length_bytes(uint64_t length, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(length >> (8 * i));
  return bytes;
}

std::string safetensors_bytes(const std::string& header, const std::string& data = "") {
  return length_bytes(header.size(), 8) + header + data;
}

std::string member(const std::string& name, const std::string& shape, const std::string& offsets,
                   const std::string& dtype = "U8") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

std::string npy_bytes(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY\1\0"s + length_bytes(header.size(), 2) + header + data;
}

std::string npy_dict(const std::string& descr, const std::string& shape) {
  return "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
}

Verdict refused_as_npy(const std::string& bytes, std::string_view cause) {
  const ScratchFolder folder;
  const std::string path = folder.write("x", bytes);
  return throws<IoError>([&] { read_npy(path); }, {path, cause});
}

Verdict refused_as_safetensors(const std::string& bytes, std::string_view cause) {
  const ScratchFolder folder;
  const std::string path = folder.write("x", bytes);
  return throws<IoError>([&] { const SafetensorsFile file(path); }, {path, cause});
}

Verdict refused_members(const std::string& members, size_t data_bytes, std::string_view cause) {
  return refused_as_safetensors(safetensors_bytes("{" + members + "}", std::string(data_bytes, 'x')), cause);
}

TEST_CASE("NumPy's files are read in every dtype, and written with the same bytes") {
  const ScratchFolder folder;
  for (const DType dtype : all_dtypes) {
    if (dtype == DType::bfloat16) continue;
    const std::string path = sample(name_of(dtype) + ".npy"s);
    CHECK(same(read_npy(path), sample_values(dtype)));
    write_npy(folder.path("x.npy"), sample_values(dtype));
    CHECK(content_of(folder.path("x.npy")) == content_of(path));
  }
  for (const char* name : {"scalar.npy", "empty.npy"}) {
    write_npy(folder.path(name), read_npy(sample(name)));
    CHECK(content_of(folder.path(name)) == content_of(sample(name)));
  }
  write_npy(folder.path("x.npy"), ones({5}));
  CHECK(mentions(content_of(folder.path("x.npy")), {"'shape': (5,)"}));
}

TEST_CASE("read_npy takes each version, byte order and axis order") {
  CHECK(same(read_npy(sample("version2_big_int16.npy")), sample_values(DType::int16)));
  CHECK(same(read_npy(sample("version3_big_float32.npy")), sample_values(DType::float32)));
  CHECK(same(read_npy(sample("scalar.npy")), tensor(-2.5)));
  CHECK(same(read_npy(sample("empty.npy")), zeros({0, 3}, DType::int32)));
  Reals counting(24);
  std::iota(counting.begin(), counting.end(), 0);
  const Tensor fortran = read_npy(sample("fortran_big_float64.npy"));
  CHECK(same(fortran, tensor_of(counting, {2, 3, 4}, DType::float64)));
  CHECK(fortran.is_contiguous());
}

TEST_CASE("read_npy takes headers as other writers spell them") {
  const ScratchFolder folder;
  for (const char* header : {R"({"shape":(1,2),"fortran_order":True,"descr":"<i2"})",
                             "{ 'descr' : '=h' ,\r\n 'fortran_order': False, 'shape': (1L, 2L, ) }  \n",
                             "{'descr': 'int16', 'fortran_order': False, 'shape': (1, 2)}"}) {
    CHECK(same(read_npy(folder.write("x", npy_bytes(header, "\1\0\0\1"s))), tensor_of({1, 256}, {1, 2}, DType::int16)));
  }
}

TEST_CASE("a dtype that either side lacks is refused by name") {
  CHECK(refused_as_npy(content_of(sample("complex64.npy")), "complex64"));
  CHECK(refused_as_npy(content_of(sample("structured.npy")), "structured"));
  CHECK(refused_as_npy(content_of(sample("object.npy")), "pickle"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<u2", "()"), "xx"), "uint16"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<M8[s]", "(0,)")), "datetime64"));
  const ScratchFolder folder;
  CHECK(throws<IoError>([&] { write_npy(folder.path("x"), ones({1}, DType::bfloat16)); }, {"bfloat16"}));
  CHECK(folder.names().empty());

  const SafetensorsFile file(sample("foreign.safetensors"));
  CHECK(throws<IoError>([&] { file.read_all(); }, {"foreign.safetensors", "\"fp8\"", "F8_E4M3"}));
  CHECK(file.shape("fp8") == Shape{3});
  CHECK(same(file.read("w"), ones({2})));
}

TEST_CASE("a file of another kind is called what it is") {
  for (const auto refused : {refused_as_npy, refused_as_safetensors}) {
    CHECK(refused("", "empty"));
    CHECK(refused("\x80\x04\x95\x05\0\0\0\0\0\0\0]\x94K\1a."s, "pickle"));
    CHECK(refused("PK\3\4\0\0\x08\x08\0\0\0\0"s, "torch.save"));
    CHECK(refused("version https://git-lfs.github.com/spec/v1\n", "Git LFS"));
  }
  CHECK(refused_as_npy(content_of(sample("all.safetensors")), "it is a safetensors file"));
  CHECK(refused_as_safetensors(content_of(sample("int8.npy")), "it is a .npy file"));
  const ScratchFolder folder;
  CHECK(throws<IoError>([&] { read_npy(folder.path("none")); }, {"none", "No such file"}));
  CHECK(throws<IoError>([&] { read_npy(folder.path(".")); }, {"not a regular file"}));
  // The length of this header, 0x280, has the bytes that a pickle starts with.
  CHECK(read_safetensors(folder.write("x", safetensors_bytes("{}" + std::string(638, ' ')))).empty());
}

TEST_CASE("read_npy refuses a bad header, and sizes that the file does not bear out") {
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(1000000, 1000000)"), "1234"), "is cut off"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "()"), "12345"), "goes on after"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(4294967296, 4294967296)")), "overflows"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(99999999999999999999,)")), "expected a size"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(-1,)")), "negative"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(1 2)")), "expected ',' or ')'"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(0,), 'shape': (0,)")), "repeated"));
  CHECK(refused_as_npy(npy_bytes(npy_dict("<f4", "(0,), 'size': 0")), "\"size\" is unknown"));
  CHECK(refused_as_npy(npy_bytes("{'descr': '<f4', 'shape': (0,)}"), "'fortran_order' is missing"));
  CHECK(refused_as_npy("\x93NUMPY\4\0\0\0\0\0"s, "version 4.0"));
  CHECK(refused_as_npy("\x93NUMPY\2\0\xff\xff\xff\xff"s, "over the limit of 65535"));
  CHECK(throws<IoError>([] { read_npy(sample("int64.npy"), {.max_bytes = 47}); }, {"48 bytes", "max_bytes"}));
}

TEST_CASE("Python's safetensors are read in every dtype, with their names and metadata") {
  const SafetensorsFile file(sample("all.safetensors"));
  CHECK(file.names().size() == 13);
  CHECK(file.metadata() == Metadata{{"note", "a \"b\"\n\u00e9"}});
  for (const DType dtype : all_dtypes) {
    CHECK(file.dtype(name_of(dtype)) == dtype);
    CHECK(same(file.read(name_of(dtype)), sample_values(dtype)));
  }
  CHECK(same(file.read("scalar"), tensor(-2.5F)));
  CHECK(same(file.read("empty"), zeros({0, 3})));
  CHECK(same(file.read("\u5c42.\u00e9\U0001f600"), ones({1})));
  CHECK(!file.contains("__metadata__"));
  CHECK(throws<IoError>([&] { file.read("scaler"); }, {"nearest is \"scalar\""}));
}

TEST_CASE("write_safetensors keeps the order of the names, and aligns the data") {
  const ScratchFolder folder;
  const std::string path = folder.path("x");
  write_safetensors(path, {{"z\"\n", tensor_of({7}, {1}, DType::uint8)}, {"a", tensor_of({258}, {}, DType::int16)}},
                    {{"k", "\u00e9"}});
  std::string header = "{\"__metadata__\":{\"k\":\"\u00e9\"}," + member(R"(z\"\n)", "[1]", "[2, 3]") + "," +
                       member("a", "[]", "[0, 2]", "I16") + "}";
  while (header.size() % 8 != 0) header += ' ';
  CHECK(content_of(path) == safetensors_bytes(header, "\2\1\7"));
  CHECK(read_safetensors(path).names() == std::vector<std::string>{"z\"\n", "a"});

  CHECK(throws<IoError>([&] { write_safetensors(path, {{"__metadata__", ones({})}}); }, {path, "__metadata__"}));
  CHECK(throws<IoError>([&] { write_safetensors(path, {{"\xff", ones({})}}); }, {path, "UTF-8"}));
  CHECK(throws<IoError>([&] { write_safetensors(path, {}, {{"k", "\xc3"}}); }, {path, "UTF-8"}));
  write_safetensors(path, {});
  CHECK(content_of(path) == safetensors_bytes("{}      "));
}

TEST_CASE("every dtype and layout survives a write and a read") {
  const ScratchFolder folder;
  Draw draw(1);
  NamedTensors written;
  for (const DType dtype : all_dtypes) {
    for (const Placement placement : all_placements) {
      written.add(std::to_string(written.size()), placed(draw.tensor({3, 1, 5}, dtype, Fill::limits), placement));
    }
  }
  write_safetensors(folder.path("x"), written);
  const NamedTensors read = read_safetensors(folder.path("x"));
  CHECK(read.names() == written.names());
  for (const auto& [name, x] : written) {
    CHECK(same(read[name], x));
    if (x.dtype() != DType::float32) continue;
    write_npy(folder.path("x.npy"), x);
    CHECK(same(read_npy(folder.path("x.npy")), x));
  }
}

TEST_CASE("a view that is too large to copy at once is written in order") {
  const ScratchFolder folder;
  const Tensor view = flip(transpose(rand({1, 1501, 1499}, DType::float64)), {1});
  write_npy(folder.path("x"), view);
  const Tensor read = read_npy(folder.path("x"));
  REQUIRE(read.shape() == view.shape());
  CHECK(std::memcmp(read.data<double>(), clone(view).data<double>(), view.numel() * sizeof(double)) == 0);
}

TEST_CASE("any byte but zero is a true bool") {
  const ScratchFolder folder;
  const std::string data = "\0\1\2\xff"s;
  const std::string safetensors = safetensors_bytes("{" + member("b", "[4]", "[0,4]", "BOOL") + "}", data);
  for (const Tensor& x : {read_npy(folder.write("x", npy_bytes(npy_dict("|b1", "(4,)"), data))),
                          read_safetensors(folder.write("y", safetensors))["b"]}) {
    CHECK(std::memcmp(x.data<bool>(), "\0\1\1\1", 4) == 0);
  }
}

TEST_CASE("a safetensors header may have what the format's own library lets pass") {
  const ScratchFolder folder;
  const std::string header = R"( {"__metadata__": null, "b": {"more": [{"shape": -1.5}], "shape": [], "dtype": "U8",
      "data_offsets": [1, 2]}, )" +
                             member("a", "[1]", "[0,1]") + "," + member("", "[0]", "[1,1]") + "}\n ";
  const NamedTensors tensors = read_safetensors(folder.write("x", safetensors_bytes(header, "\5\6")));
  CHECK(tensors.names() == std::vector<std::string>{"b", "a", ""});
  CHECK(same(tensors["b"], tensor_of({6}, {}, DType::uint8)));
}

TEST_CASE("safetensors must cover their file exactly") {
  const std::string first = member("a", "[2]", "[0,2]") + ",";
  CHECK(refused_members(first + member("b", "[2]", "[1,3]"), 3, R"(overlap: "a" and "b")"));
  CHECK(refused_members(first + member("b", "[2]", "[0,2]"), 2, "overlap"));
  CHECK(refused_members(first + member("b", "[2]", "[3,5]"), 5, "gap of 1 bytes"));
  CHECK(refused_members(first + member("b", "[2]", "[2,4]"), 5, "goes on for 1 bytes"));
  CHECK(refused_members(member("a", "[1000000000000]", "[0,1000000000000]"), 4, "is cut off"));
  CHECK(refused_members(member("a", "[1000000000000]", "[0,4]"), 4, "takes 1000000000000 bytes"));
  CHECK(refused_members(member("a", "[4294967296,4294967296]", "[0,0]"), 0, "overflows"));
  CHECK(refused_members(member("a", "[0]", "[1,0]"), 1, "not a begin and an end"));
  CHECK(refused_members(member("a", "[0]", "[0]"), 0, "not a begin and an end"));
}

TEST_CASE("a malformed safetensors header is refused with the place and the cause") {
  const std::string empty = member("a", "[0]", "[0,0]");
  CHECK(refused_members(empty + "," + empty, 0, R"("a": it is repeated)"));
  CHECK(refused_members(member("a", "[-1]", "[0,0]"), 0, R"("a"."shape": expected a whole number)"));
  CHECK(refused_members(member("a", "[1.5]", "[0,0]"), 0, "found 1.5"));
  CHECK(refused_members(member("a", "[[0]]", "[0,0]"), 0, "found a list"));
  CHECK(refused_members(member("a", "[0]", "[0,18446744073709551615]"), 0, "found 18446744073709551615"));
  CHECK(refused_members(R"("a":{"dtype":"U8","shape":[]})", 0, R"(lacks "data_offsets")"));
  CHECK(refused_members(R"("a":3)", 0, "expected an object"));
  CHECK(refused_members(R"("__metadata__":{"epoch":3})", 0, R"("epoch": expected a string)"));
  CHECK(refused_members(empty + ",", 0, "not JSON"));
  CHECK(refused_members(member("\xff", "[0]", "[0,0]"), 0, "UTF-8"));
  CHECK(refused_as_safetensors(safetensors_bytes("{}\0x"s), "zero byte"));
  CHECK(refused_as_safetensors(length_bytes(~uint64_t{0}, 8) + "{}", "over the limit of 100000000"));
  const std::string path = sample("all.safetensors");
  CHECK(throws<IoError>([&] { read_safetensors(path, {.max_header_bytes = 100}); }, {"max_header_bytes"}));
  CHECK(throws<IoError>([&] { read_safetensors(path, {.max_bytes = 100}); }, {"max_bytes"}));
}

TEST_CASE("a file cut at any byte is refused, and one with any byte changed is refused or read") {
  const ScratchFolder folder;
  Draw draw(2);
  for (const std::string name : {"foreign.safetensors", "version3_big_float32.npy"}) {
    const std::string whole = content_of(sample(name));
    const auto read = [&](const std::string& bytes) {
      const std::string path = folder.write("x", bytes);
      return name.ends_with("npy") ? read_npy(path) : SafetensorsFile(path).read("w");
    };
    for (size_t size = 0; size < whole.size(); ++size) {
      CHECK(throws<IoError>([&] { read(whole.substr(0, size)); }, {size < 6 ? "" : "cut off"}));
      std::string changed = whole;
      changed[size] = static_cast<char>(draw.bits());
      try {
        const Tensor x = read(changed);
        CHECK(x.numel() <= read(whole).numel());
      } catch (const IoError& error) {
        CHECK(mentions(error.what(), {folder.path("x")}));
      }
    }
  }
}

}  // namespace
}  // namespace subgrad::test
