#include "compiler/vector/Accumulator.h"

#include "compiler/vector/Interfaces.cpp.inc"
