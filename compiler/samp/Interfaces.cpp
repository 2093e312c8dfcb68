#include "compiler/samp/Interfaces.h"

#include "compiler/samp/Interfaces.cpp.inc"
