// The whole C++ API.
#pragma once

#include "samp/ops.h"
#include "samp/program.h"
#include "samp/serving.h"
#include "samp/tensor.h"
