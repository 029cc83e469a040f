#include <subgrad/check/gradcheck_report.hpp>

#include <ostream>

namespace subgrad {

const char* name_of(GradVerdict verdict) {
  constexpr const char* names[] = {"smooth",
                                   "subgradient",
                                   "right_op_by_op",
                                   "right_as_recorded",
                                   "wrong_gradient",
                                   "upstream_mishandled",
                                   "not_a_subgradient",
                                   "tape_differs",
                                   "not_finite",
                                   "jump",
                                   "not_repeatable",
                                   "too_noisy",
                                   "unconfirmed",
                                   "nothing_to_check",
                                   "budget_spent",
                                   "right_to_precision"};
  return names[static_cast<size_t>(verdict)];
}

const char* name_of(GradCause cause) {
  constexpr const char* names[] = {"unknown",   "sign_flipped",   "constant_factor",
                                   "graph_cut", "order_reversed", "strides_ignored"};
  return names[static_cast<size_t>(cause)];
}

std::ostream& operator<<(std::ostream& out, GradVerdict verdict) { return out << name_of(verdict); }

std::ostream& operator<<(std::ostream& out, GradCause cause) { return out << name_of(cause); }

std::ostream& operator<<(std::ostream& out, const GradcheckReport& report) {
  out << (report.passed() ? "passed" : report.failed() ? "failed" : "undecided") << " (" << report.verdict << "): ";
  for (const char c : report.message) out << c << (c == '\n' ? "  " : "");
  return out;
}

}  // namespace subgrad
