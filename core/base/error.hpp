#pragma once

#include <stdexcept>

namespace subgrad {

/// The base of everything that subgrad throws. The message names the op, the rule and the values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Shapes that do not fit together, or a shape that cannot exist.
class ShapeError : public Error {
 public:
  using Error::Error;
};

/// An axis that is out of range or repeated.
class AxisError : public Error {
 public:
  using Error::Error;
};

/// A dtype that the op does not take.
class DTypeError : public Error {
 public:
  using Error::Error;
};

/// An argument or an element with a value that the op does not take.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A gradient that cannot be computed.
class AutogradError : public Error {
 public:
  using Error::Error;
};

/// A function that a plan cannot repeat, or under `CompileOptions::check` one that it has repeated wrongly.
class CompileError : public ValueError {
 public:
  using ValueError::ValueError;
};

/// A device that is absent, full or failing, or a tensor that is not on the device where it is needed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A file that cannot be read or written, or whose content is invalid.
class IoError : public Error {
 public:
  using Error::Error;
};

}  // namespace subgrad
