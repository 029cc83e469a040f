#include <subgrad/check/cases/generate.hpp>

#include "check/written_cases.hpp"

namespace subgrad::test {
namespace {

using detail::text;

class Generating {
 public:
  ScratchFolder folder;
  std::string output = folder.path("cases.json");

  detail::GenerateReport generate(const std::string& grids, int seed = 0) const {
    const std::string content = text(R"({"version": 1, "seed": )", seed, R"(, "grids": [)", grids, "]}");
    return detail::generate_file(folder.write("grid.json", content), output);
  }
};

/// Each element is the sum of those of its line that come before it.
std::vector<double> naive_cumsum(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  const std::vector<double> values = x.to_vector<double>();
  const int64_t length = x.size(axis);
  int64_t stride = 1;
  for (int64_t later = axis + 1; later < x.rank(); ++later) stride *= x.size(later);
  std::vector<double> sums(values.size());
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t here = i / stride % length;
    for (int64_t k = 0; k < length; ++k) {
      if (k == here ? !exclusive : (k > here) == reverse) sums[i] += values[i + (k - here) * stride];
    }
  }
  return sums;
}

TEST_CASE_METHOD(Generating, "the 72 cases of the cumsum grid agree with a naive loop") {
  CHECK(detail::generate_file(SUBGRAD_TESTS_DIR "/cli/cumsum_grid.json", output).errors == 0);
  CHECK(mentions(content_of(output), {"computed the expected values"}));
  CHECK(replays(output));
  const CaseFile file = CaseFile::read(output);
  std::set<std::string> points;
  for (size_t i = 0; i < file.size(); ++i) {
    const detail::HeldCase held = read_back(file, i);
    INFO(held.name);
    const Attrs& attrs = held.steps[0].attrs;
    const Tensor& x = held.inputs.at("x");
    const auto naive = [&](const Tensor& terms, bool reverse) {
      return cast(tensor(naive_cumsum(terms, attrs.integer("axis"), attrs.flag("exclusive"), reverse), x.shape()),
                  x.dtype());
    };
    points.insert(text(x.dtype(), x.shape(), attrs.integer("axis"), attrs.flag("exclusive"), attrs.flag("reverse")));
    CHECK(any(x != 0).item<bool>());
    CHECK(compare(held.expected.at("result"), naive(x, attrs.flag("reverse"))).matches());
    REQUIRE(held.expected_grads.size() == (x.dtype() == DType::float32 ? 1 : 0));
    if (held.expected_grads.empty()) continue;
    CHECK(
        compare(held.expected_grads.at("x"), naive(held.grad_outputs.at("result"), !attrs.flag("reverse"))).matches());
  }
  CHECK(file.size() == 72);
  CHECK(points.size() == 72);
}

TEST_CASE_METHOD(Generating, "a combination that the op refuses is an error case") {
  const detail::GenerateReport report = generate(
      R"({"op": ["reduce_max", "sum"], "shapes": [[], [2000]], "attrs": {"axes": [null, 0]}, "tolerance": {"rtol": 0.5}})");
  CHECK(report.cases == 8);
  CHECK(report.errors == 2);
  CHECK(mentions(report.first_error, {"reduce_max float32 [] axes=0", "axis 0"}));
  CHECK(read_back(CaseFile::read(output), 1).error == "axis");
  CHECK(read_back(output).tolerance.rtol == 0.5);
  CHECK(replays(output));
}

TEST_CASE_METHOD(Generating, "inputs follow the seed and the name of their case, and can be rich in ties") {
  const auto last_input = [&](const std::string& shapes, int seed) {
    generate(R"({"op": "reduce_min", "values": ["ties"], "shapes": [)" + shapes + "]}", seed);
    const CaseFile file = CaseFile::read(output);
    return read_back(file, file.size() - 1).inputs.at("x");
  };
  const Tensor x = last_input("[60]", 1);
  CHECK(sum(x == reduce_min(x)).item<int>() > 3);
  CHECK(same(last_input("[2], [60]", 1), x));
  CHECK_FALSE(same(last_input("[60]", 2), x));
}

TEST_CASE_METHOD(Generating, "the samples of every op in the table give valid cases") {
  std::string grids;
  for (const detail::OpFamily& family : detail::op_families()) {
    for (const detail::OpRow& row : family.rows) {
      const detail::Sample& sample = row.samples.at(0);
      std::string shapes;
      for (const Shape& shape : sample.shapes) shapes += text(shapes.empty() ? "" : ", ", shape);
      std::string attrs;
      for (const Attrs::Entry& attr : sample.attrs) {
        const char* quote = std::holds_alternative<std::string>(attr.value) ? "\"" : "";
        attrs += text(attrs.empty() ? "\"" : ", \"", attr.name, "\": [", quote, to_string(attr.value), quote, "]");
      }
      grids += text(grids.empty() ? "" : ", ", R"({"op": ")", row.name, R"(", "attrs": {)", attrs, "}",
                    contains(row.dtypes, DType::float32) ? "" : R"(, "dtypes": ["int32"])",
                    row.inputs.empty() ? "" : R"(, "values": ["uniform", "ties"], "shapes": [[)" + shapes + "]]", "}");
    }
  }
  CHECK(generate(grids).first_error.empty());
  CHECK(replays(output));
}

TEST_CASE_METHOD(Generating, "a bad grid is refused with its place, and nothing is written") {
  const auto refuses = [&](const std::string& grids, Phrases phrases) {
    return throws<IoError>([&] { generate(grids); }, phrases);
  };
  CHECK(refuses(R"({"op": "cumsun", "shapes": [[2]]})", {"grid.json", "grids[0].op", "cumsum"}));
  CHECK(refuses(R"({"op": "cumsum", "shapes": [[2]]})", {"needs values", "axis"}));
  CHECK(refuses(R"({"op": "cumsum", "shapes": [[2]], "attrs": {"axis": []}})", {"attrs.axis", "empty"}));
  CHECK(refuses(R"({"op": "exp", "shapes": [2, 3]})", {"shapes[0]", "expected a list"}));
  CHECK(refuses(R"({"op": "add", "shapes": [[[2]]]})", {"takes 2 inputs"}));
  CHECK(refuses(R"({"op": "exp", "shapes": [[100000, 100000]]})", {"above the limit"}));
  CHECK(refuses(R"({"op": ["add", "sub", "mul"], "shapes": [[16384, 16384]], "dtypes": ["float64"]})",
                {"inputs of all the cases"}));
  const std::string ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
  CHECK(refuses(text(R"({"op": "slice", "shapes": [[2], [3]], "attrs": {"axis": )", ten, R"(, "start": )", ten,
                     R"(, "stop": )", ten, R"(, "step": )", ten, "}}"),
                {"20000 combinations", "limit of 10000"}));
  const std::string newer = folder.write("grid.json", R"({"version": 2})");
  CHECK(throws<IoError>([&] { detail::generate_file(newer, output); }, {"version 2"}));
  CHECK(folder.names() == std::set<std::string>{"grid.json"});

  output = folder.path("grid.json");
  CHECK(throws<ValueError>([&] { generate(R"({"op": "exp", "shapes": [[2]]})"); }, {"would overwrite"}));
}

TEST_CASE_METHOD(Generating, "a grid draws each hard value of a kind") {
  generate(R"({"op": "clone", "shapes": [[40]], "gradients": false,
               "values": ["nan", "infinities", "signed_zeros", "subnormals", "limits", "offset"]})");
  CHECK(replays(output));
  const CaseFile file = CaseFile::read(output);
  const auto holds = [&](size_t index, std::initializer_list<float> wanted) {
    const std::vector<float> values = read_back(file, index).inputs.at("x").to_vector<float>();
    return std::ranges::all_of(wanted, [&](float one) {
      return std::ranges::any_of(values,
                                 [&](float value) { return value == one && std::signbit(value) == std::signbit(one); });
    });
  };
  using Limits = std::numeric_limits<float>;
  CHECK(file.name(0) == "clone float32 [40] nan");
  CHECK(any(isnan(read_back(file, 0).inputs.at("x"))).item<bool>());
  CHECK(holds(1, {INFINITY, -INFINITY}));
  CHECK(holds(2, {0.F, -0.F}));
  CHECK(holds(3, {Limits::denorm_min(), -std::nextafter(Limits::min(), 0.F)}));
  CHECK(holds(4, {Limits::max(), Limits::lowest(), std::nextafter(Limits::max(), 0.F), Limits::min()}));
  CHECK(reduce_min(abs(read_back(file, 5).inputs.at("x"))).item<float>() >= 6);
}

TEST_CASE_METHOD(Generating, "a grid takes a range, and a dtype for each input") {
  generate(
      R"({"op": "take", "shapes": [[[200], [3]]], "dtypes": [["int8", "int32"], "float64"], "values": [{"min": 125, "max": 127}, "limits"]})");
  const CaseFile file = CaseFile::read(output);
  CHECK(file.name(0) == "take int8 int32 [200] [3] from 125 to 127");
  const auto input = [&](size_t index, const char* name) { return read_back(file, index).inputs.at(name); };
  const auto ends_of = [](const Tensor& x) {
    return std::pair(reduce_min(x).item<double>(), reduce_max(x).item<double>());
  };
  CHECK(input(0, "indices").dtype() == DType::int32);
  CHECK(ends_of(input(0, "x")) == std::pair(125.0, 127.0));
  CHECK(ends_of(input(1, "x")) == std::pair(-128.0, 127.0));
  CHECK(ends_of(input(2, "x")).first > 125);
  CHECK(ends_of(input(2, "x")).second < 127);

  const auto refuses = [&](const char* rest, Phrases phrases) {
    return throws<IoError>([&] { generate(text(R"({"op": "add", "shapes": [[2]], )", rest, '}')); }, phrases);
  };
  CHECK(refuses(R"("dtypes": [["int8"]])", {"1 dtypes", "2 inputs"}));
  CHECK(refuses(R"("values": [{"min": 2, "max": 1}])", {"is empty"}));
  CHECK(refuses(R"("dtypes": ["int8"], "values": [{"min": 0, "max": 300}])", {"int8 cannot hold"}));
}

}  // namespace
}  // namespace subgrad::test
