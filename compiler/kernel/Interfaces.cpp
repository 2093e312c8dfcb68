#include "compiler/kernel/Interfaces.h"

#include "compiler/kernel/Interfaces.cpp.inc"
