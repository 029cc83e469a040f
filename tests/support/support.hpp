#pragma once

// All that a test of tensors needs.

#include <subgrad/subgrad.hpp>

#include "support/catch.hpp"
#include "support/compare.hpp"
#include "support/gradients.hpp"
#include "support/inputs.hpp"
#include "support/reference.hpp"
#include "support/values.hpp"
