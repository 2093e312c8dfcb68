// Tries each law on each pass over a row that waits for another, and keeps what saves a read.

#include "compiler/Passes.h"
#include "compiler/samp/rewrite/Rewriter.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPREWRITE
#include "compiler/Passes.h.inc"

namespace {

/// Each adds the code of its fallback.
constexpr size_t kMostRewrites = 16;

struct Law {
  bool (*apply)(Operation *, Rewriter &);
  /// For `--explain`.
  StringLiteral name;
};

constexpr std::array kLaws{
    Law{selectBeforeMonotone, "a monotone function keeps the order"},
    Law{dropRowConstant, "a row's constant makes no difference"},
    Law{factorSum, "a row's constants factor out of a sum"},
    Law{recenterSquares, "a sum of squares can move its center"},
    Law{narrowToBest, "a mask usually leaves only the best few entries"},
};

struct Rewrite {
  /// The op's place in the program as it was.
  size_t place;
  Operation *op;
  const Law *law;
};

/// The law that took, if any.
const Law *rewrite(Operation *op) {
  const int phase = Phases().before(op->getResult(0));
  for (int wanted = 1; wanted < phase; ++wanted)
    for (const Law &law : kLaws) {
      Operation *next = op->getNextNode();
      if (Rewriter r(op, wanted); law.apply(op, r))
        return &law;
      while (next->getPrevNode() != op)
        next->getPrevNode()->erase();
    }
  return nullptr;
}

SmallVector<Rewrite> rewriteAt(func::FuncOp program, ArrayRef<size_t> places) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(program.front()));
  SmallVector<Rewrite> rewrites;
  for (const size_t place : places)
    if (const Law *law = rewrites.size() < kMostRewrites ? rewrite(ops[place]) : nullptr)
      rewrites.push_back({place, ops[place], law});
  return rewrites;
}

/// The reads of a copy that is rewritten at these places. It drops those where no law took.
int64_t readsAfter(func::FuncOp program, SmallVector<size_t> &places) {
  const OwningOpRef<func::FuncOp> copy(program.clone());
  places = llvm::map_to_vector(rewriteAt(*copy, places), std::mem_fn(&Rewrite::place));
  return Phases::readsOf(*copy);
}

/// Places that together save as many reads as all do, and of which none can be spared.
SmallVector<size_t> placesWorthRewriting(func::FuncOp program) {
  SmallVector<size_t> places;
  Phases phases;
  for (auto [place, op] : llvm::enumerate(program.front()))
    if (looksAtWideRow(&op) && phases.before(op.getResult(0)) > 1)
      places.push_back(place);
  if (places.empty())
    return {};
  int64_t reads = readsAfter(program, places);
  if (reads >= Phases::readsOf(program))
    return {};
  for (const size_t place : llvm::to_vector(llvm::reverse(places))) {
    SmallVector<size_t> others = places;
    llvm::erase(others, place);
    if (const int64_t without = readsAfter(program, others); without <= reads) {
      reads = without;
      places = others;
    }
  }
  return places;
}

struct SampRewrite : impl::SampRewriteBase<SampRewrite> {
  void runOnOperation() override {
    for (func::FuncOp program :
         llvm::make_filter_range(getOperation().getOps<func::FuncOp>(), mayRewrite)) {
      for (const Rewrite &each : rewriteAt(program, placesWorthRewriting(program)))
        noteRewrite(each.op, each.law->name);
      eraseDeadOps(program);
    }
  }
};

} // namespace
} // namespace samp::compiler
