#include "compiler/gpu/Team.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace samp::compiler {

Team::Team(Emitter &e, const Schedule &schedule)
    : e_(e), schedule_(schedule), blocks_(schedule.cluster) {
  const Val threadId = e.make<gpu::ThreadIdOp>(gpu::Dimension::x).to(e.getI32Type());
  const Val blockId = e.make<gpu::BlockIdOp>(gpu::Dimension::x).to(e.getI32Type());
  const bool alone = schedule.rowsPerBlock() == 1;
  thread_ = alone ? threadId : threadId % threads();
  seat_ = alone ? e.i32(0) : threadId / threads();
  block_ = blockId % blocks_;
  member_ = block_ * threads() + thread_;
  const Val firstRow = (blockId / blocks_).toIndex() * schedule.rowsPerBlock();
  row_ = firstRow + seat_.toIndex();
}

Val Team::allocate(Type element, int64_t size) {
  constexpr int kAlignment = 8;
  const auto bytes =
      static_cast<int>(llvm::alignTo(size * element.getIntOrFloatBitWidth() / 8, kAlignment));
  const Val offset = seat_ * bytes + sharedBytes_;
  sharedBytes_ += bytes * schedule_.rowsPerBlock();
  return e_.make<simt::SharedOp>(simt::sharedArray(element, size), offset);
}

Val Team::histogram() {
  if (!histogramOffset_)
    histogramOffset_ = std::exchange(sharedBytes_, sharedBytes_ + kHistogramBytes);
  return e_.make<simt::SharedOp>(simt::sharedArray(e_.getI32Type(), kHistogramBytes / 4),
                                 e_.i32(*histogramOffset_));
}

Val Team::inBlock(Val array, const Operand &block) {
  if (blocks_ == 1)
    return array;
  const int64_t size = cast<MemRefType>(array.type()).getDimSize(1);
  return e_.make<simt::RemoteOp>(simt::sharedArray(array.elementType(), size, simt::kClusterSpace),
                                 array, block.as(e_, e_.getI32Type()));
}

void Team::awaitBlocks() {
  if (blocks_ == 1 || std::exchange(blocksStarted_, true))
    return;
  simt::ClusterWaitOp::create(e_);
  // Arrive as early as possible, so that the wait is free, but not before a chance to exit.
  const OpBuilder::InsertionGuard guard(e_);
  Block *body = e_.getBlock();
  auto before = llvm::reverse(llvm::make_range(body->begin(), e_.getInsertionPoint()));
  auto exit = llvm::find_if(before, llvm::IsaPred<row::ExitIfOp>);
  if (exit == before.end())
    e_.setInsertionPointToStart(body);
  else
    e_.setInsertionPointAfter(&*exit);
  simt::ClusterArriveOp::create(e_, /*relaxed=*/true);
}

void Team::blockBarrier() {
  if (!schedule_.fitsInWarp())
    gpu::BarrierOp::create(e_);
  else if (threads() > 1)
    simt::WarpBarrierOp::create(e_);
}

void Team::barrier() {
  if (blocks_ == 1) {
    blockBarrier();
    return;
  }
  awaitBlocks();
  simt::ClusterArriveOp::create(e_, /*relaxed=*/false);
  simt::ClusterWaitOp::create(e_);
}

void Team::keepLeader() {
  row::ExitIfOp::create(e_, block_.differs(0));
  blocks_ = 1;
}

} // namespace samp::compiler
