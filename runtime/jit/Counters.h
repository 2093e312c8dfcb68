// The recording side of samp/serving.h.
#pragma once

#include "samp/serving.h"

#include <chrono>
#include <string_view>

namespace samp::jit {

using Clock = std::chrono::steady_clock;

void countMemoryHit();
void countDiskHit(Clock::time_point start);
void countMiss(Clock::time_point start);
void countParse(Clock::time_point start);

/// Counts a refusal by strict mode, and gives its error.
Status refuse(std::string_view program, std::string_view call);

} // namespace samp::jit
