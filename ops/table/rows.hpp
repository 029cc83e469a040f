#pragma once

// What a family's file needs to write its rows of the op table.

#include <subgrad/ops/table/batching.hpp>
#include <subgrad/ops/table/families.hpp>
#include <subgrad/ops/table/table.hpp>
#include <subgrad/ops/ties.hpp>

namespace subgrad::detail {

using Kind = AttrSpec::Kind;

/// An attribute that must be given.
AttrSpec required_attr(const char* name, Kind kind);
/// One whose absence has a meaning of its own.
AttrSpec optional_attr(const char* name, Kind kind);
/// One with a default, which also gives its kind: `attr("keepdims", false)`, `attr("eps", 1e-5)`.
AttrSpec attr(const char* name, AttrValue fallback);
/// One of the dtypes' names.
AttrSpec dtype_attr(bool required = false);

/// One of the names of an enum's values, up to `last`.
template <class Enum>
AttrSpec choice_attr(const char* name, Enum fallback, Enum last) {
  AttrSpec spec{name, Kind::choice, false, std::string(name_of(fallback))};
  for (int i = 0; i <= static_cast<int>(last); ++i) spec.choices.push_back(name_of(static_cast<Enum>(i)));
  return spec;
}
/// Its value, which `run_op` has checked.
template <class Enum>
Enum choice_of(const Attrs& attrs, std::string_view name) {
  int i = 0;
  while (attrs.word(name) != name_of(static_cast<Enum>(i))) ++i;
  return static_cast<Enum>(i);
}

inline AttrSpec ties_attr(Ties fallback = Ties::split) { return choice_attr("ties", fallback, Ties::all); }
inline Ties ties_of(const Attrs& attrs) { return choice_of<Ties>(attrs, "ties"); }

using Run = Outputs (*)(Inputs, const Attrs&);

template <auto F>
Outputs run_unary(Inputs x, const Attrs& /*attrs*/) {
  return {F(x[0])};
}
template <auto F>
Outputs run_binary(Inputs x, const Attrs& /*attrs*/) {
  return {F(x[0], x[1])};
}

/// `row`, with another rule for the dtype of its result.
OpRow giving(DTypeRule dtype, OpRow row);
/// `row`, with `more` attributes. Each of `variants` adds a copy of its first sample with those attributes set.
OpRow extended(OpRow row, std::initializer_list<AttrSpec> more, std::initializer_list<Attrs> variants);
/// An input of indices, which `draw` makes.
InputSpec index_input(const char* name, Tensor (*draw)(const PartialCall&, const Shape&));

/// The row of an element-wise op of x.
OpRow unary_row(const char* name, const char* summary, Run run, Domain domain = Domain::real,
                DTypes dtypes = DTypes::all);
/// Likewise for one that makes floats of integers.
OpRow floating_row(const char* name, const char* summary, Run run, Domain domain = Domain::real);
/// The row of an element-wise op of x and y, which broadcast.
OpRow binary_row(const char* name, const char* summary, Run run, Domain x = Domain::real, Domain y = Domain::real,
                 DTypes dtypes = DTypes::all);
/// The row of an op that makes a tensor from a shape and a dtype alone.
template <auto F>
OpRow shape_row(const char* name, const char* summary) {
  return {.name = name,
          .summary = summary,
          .inputs = {},
          .attrs = {required_attr("shape", Kind::integers), dtype_attr()},
          .run = [](Inputs, const Attrs& a) -> Outputs {
            return {F(a.integers("shape"), a.optional_dtype().value_or(DType::float32))};
          },
          .samples = {{{}, {{"shape", Ints{2, 3}}}}},
          .result = {infer::stated_shape}};
}
/// The row of a reduction: `axes`, `keepdims`, and `more` attributes. Each of `variants` adds a sample with them set.
OpRow reduction_row(const char* name, const char* summary, Run run, std::initializer_list<AttrSpec> more = {},
                    std::initializer_list<Attrs> variants = {});
/// The row of a scan: `axis`, `exclusive`, `reverse`, and the same.
OpRow scan_row(const char* name, const char* summary, Run run, std::initializer_list<AttrSpec> more = {},
               std::initializer_list<Attrs> variants = {});

}  // namespace subgrad::detail
