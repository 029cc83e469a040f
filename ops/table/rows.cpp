#include <subgrad/ops/table/rows.hpp>

namespace subgrad::detail {

OpRow extended(OpRow row, std::initializer_list<AttrSpec> more, std::initializer_list<Attrs> variants) {
  row.attrs.insert(row.attrs.end(), more);
  for (const Attrs& variant : variants) {
    Sample sample = row.samples.front();
    for (const Attrs::Entry& entry : variant) sample.attrs.set(entry.name, entry.value);
    row.samples.push_back(std::move(sample));
  }
  return row;
}

AttrSpec required_attr(const char* name, Kind kind) { return {name, kind, true}; }

AttrSpec optional_attr(const char* name, Kind kind) { return {name, kind}; }

AttrSpec attr(const char* name, AttrValue fallback) {
  const Kind kind = std::holds_alternative<bool>(fallback)      ? Kind::flag
                    : std::holds_alternative<int64_t>(fallback) ? Kind::integer
                    : std::holds_alternative<double>(fallback)  ? Kind::number
                                                                : Kind::integers;
  return {name, kind, false, std::move(fallback)};
}

AttrSpec dtype_attr(bool required) {
  AttrSpec spec{"dtype", Kind::choice, required};
  for (const DType dtype : all_dtypes) spec.choices.push_back(name_of(dtype));
  return spec;
}

OpRow giving(DTypeRule dtype, OpRow row) {
  row.result.dtype = dtype;
  return row;
}

InputSpec index_input(const char* name, Tensor (*draw)(const PartialCall&, const Shape&)) {
  return {name, Domain::index, InputSpec::Count::one, draw};
}

OpRow unary_row(const char* name, const char* summary, Run run, Domain domain, DTypes dtypes) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x", domain}},
          .dtypes = dtypes,
          .run = run,
          .samples = {{{{3, 7}}}, {{Shape{}}}},
          .batch = batch::elementwise};
}

OpRow floating_row(const char* name, const char* summary, Run run, Domain domain) {
  return giving(infer::floating, unary_row(name, summary, run, domain));
}

OpRow binary_row(const char* name, const char* summary, Run run, Domain x, Domain y, DTypes dtypes) {
  return {.name = name,
          .summary = summary,
          .inputs = {{"x", x}, {"y", y}},
          .dtypes = dtypes,
          .run = run,
          .samples = {{{{3, 7}, {3, 7}}}, {{{2, 1, 3}, {4, 1}}}, {{Shape{}, Shape{5}}}},
          .batch = batch::elementwise};
}

OpRow reduction_row(const char* name, const char* summary, Run run, std::initializer_list<AttrSpec> more,
                    std::initializer_list<Attrs> variants) {
  return extended({.name = name,
                   .summary = summary,
                   .inputs = {{"x"}},
                   .attrs = {optional_attr("axes", Kind::integers), attr("keepdims", false)},
                   .run = run,
                   .samples = {{{{3, 5}}, {{"axes", Ints{-1}}}},
                               {{{3, 5}}},
                               {{{2, 3, 4}}, {{"axes", Ints{0, 2}}, {"keepdims", true}}},
                               {{Shape{4}}, {{"axes", Ints{}}}}},
                   .result = {[](const PartialCall& c) { return infer::reduced_over(c, "axes"); }},
                   .batch = batch::along_axes},
                  more, variants);
}

OpRow scan_row(const char* name, const char* summary, Run run, std::initializer_list<AttrSpec> more,
               std::initializer_list<Attrs> variants) {
  return extended({.name = name,
                   .summary = summary,
                   .inputs = {{"x"}},
                   .attrs = {required_attr("axis", Kind::integer), attr("exclusive", false), attr("reverse", false)},
                   .run = run,
                   .samples = {{{{2, 5}}, {{"axis", -1}}},
                               {{{4, 3}}, {{"axis", 0}, {"exclusive", true}}},
                               {{{2, 3, 2}}, {{"axis", 1}, {"reverse", true}}},
                               {{Shape{9}}, {{"axis", 0}, {"exclusive", true}, {"reverse", true}}}},
                   .batch = batch::along_axes},
                  more, variants);
}

}  // namespace subgrad::detail
