#include "compiler/gpu/Merge.h"

#include "compiler/gpu/Interfaces.cpp.inc"
