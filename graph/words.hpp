#pragma once

#include <subgrad/core/base/words.hpp>
