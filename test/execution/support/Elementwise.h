// The reference for `arith` and `math` ops, by their MLIR names.
#pragma once

#include "test/execution/support/Array.h"

namespace samp::test::reference {

Array apply(const std::string &op, const Array &x);
Array apply(const std::string &op, const Array &a, const Array &b);
Array compare(const std::string &predicate, const Array &a, const Array &b);
Array select(const Array &condition, const Array &a, const Array &b);

/// Whether a device may give other last bits than the reference.
bool isApproximate(const std::string &op);

} // namespace samp::test::reference
