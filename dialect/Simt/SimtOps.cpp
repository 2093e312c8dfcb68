#include "dialect/Simt/SimtOps.h"

#include "mlir/IR/Builders.h"

#include "dialect/Enums.cpp.inc"
#include "dialect/Simt/SimtDialect.cpp.inc"

#define GET_OP_CLASSES
#include "dialect/Simt/SimtOps.cpp.inc"

using namespace mlir;

namespace samp::simt {
namespace {

LogicalResult verifyArray(Operation *op, MemRefType got, MemRefType like, unsigned space) {
  MemRefType expected = sharedArray(like.getElementType(), like.getDimSize(1), space);
  if (got != expected || !got.hasStaticShape())
    return op->emitOpError("expected a static ") << expected << ", but got " << got;
  return success();
}

} // namespace

void SimtDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialect/Simt/SimtOps.cpp.inc"
      >();
}

MemRefType sharedArray(Type element, int64_t size, unsigned space) {
  return MemRefType::get({1, size}, element, AffineMap(), space);
}

LogicalResult ReduceOp::verify() {
  if (!llvm::isPowerOf2_32(getLanes()) || getLanes() > kWarpSize)
    return emitOpError("expected a power of two up to 32 lanes, but got ") << getLanes();
  if (getType().isF32() && getCombiner() != Combiner::Add)
    return emitOpError("expected floats to be added, but got ") << stringifyEnum(getCombiner());
  return success();
}

LogicalResult SharedOp::verify() { return verifyArray(*this, getType(), getType(), kSharedSpace); }

LogicalResult RemoteOp::verify() {
  MemRefType array = getArray().getType();
  return success(succeeded(verifyArray(*this, array, array, kSharedSpace)) &&
                 succeeded(verifyArray(*this, getType(), array, kClusterSpace)));
}

} // namespace samp::simt
