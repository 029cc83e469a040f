#pragma once

// Finds the op behind a function's wrong gradient, by checking each recorded op alone.

#include <subgrad/check/gradcheck/examine.hpp>
#include <subgrad/check/gradcheck/recording.hpp>
#include <subgrad/core/base/function_ref.hpp>

namespace subgrad::detail::checker {

/// One op as a function of the inputs that it had, under the options of the `whole`. It refers to `call`.
Problem problem_of(const RecordedCall& call, const Problem& whole);

/// As `the op reduce_max([3, 2]; ties = all) fails on its own`, and which call of that op it is among `calls`.
std::string blame_line(const RecordedCall& call, const RecordedCalls& calls, const char* outcome = "fails");

/// The report of the first of `calls` that fails `check`, or else of one that is undecided. It opens with the op's
/// line.
std::optional<GradcheckReport> find_faulty_op(const RecordedCalls& calls,
                                              FunctionRef<GradcheckReport(const RecordedCall&)> check);

/// The function's mismatch, which is in the user's terms, with the name and the cause of the op behind it.
GradcheckReport blamed(GradcheckReport report, const GradcheckReport& fault);

/// `report`, with the op at fault if it is a failure of `problem` and one op fails `check` too.
GradcheckReport with_faulty_op(GradcheckReport report, const Problem& problem,
                               FunctionRef<GradcheckReport(const Problem&, Stages)> check);

}  // namespace subgrad::detail::checker
