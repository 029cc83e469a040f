#pragma once

// Sines and their kin for angles of 2^17 or more, by the reduction of Payne and Hanek. Not every C library has it:
// MinGW's knows pi to only 66 bits.

namespace subgrad::detail::kernels::cpu {

double huge_sine(double angle);
double huge_cosine(double angle);
double huge_tangent(double angle);

}  // namespace subgrad::detail::kernels::cpu
