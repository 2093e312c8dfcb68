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

constexpr StringLiteral kNarrowing = "a mask usually leaves only the best few entries";
constexpr std::array kLaws{
    Law{selectBeforeMonotone, "a monotone function keeps the order"},
    Law{dropRowConstant, "a row's constant makes no difference"},
    Law{factorSum, "a row's constants factor out of a sum"},
    Law{recenterSquares, "a sum of squares can move its center"},
    Law{narrowToMany, kNarrowing},
    Law{narrowToBest, kNarrowing},
};

struct Rewrite {
  /// The op's place in the program as it was.
  size_t place;
  Operation *op;
  const Law *law;
};

/// The law that took, if any.
const Law *rewrite(Operation *op, ArrayRef<Law> laws) {
  const int phase = Phases().before(op->getResult(0));
  for (int wanted = 1; wanted < phase; ++wanted)
    for (const Law &law : laws) {
      Operation *next = op->getNextNode();
      if (Rewriter r(op, wanted); law.apply(op, r))
        return &law;
      while (next->getPrevNode() != op)
        next->getPrevNode()->erase();
    }
  return nullptr;
}

SmallVector<Rewrite> rewriteAt(func::FuncOp program, ArrayRef<size_t> places, ArrayRef<Law> laws) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(program.front()));
  SmallVector<Rewrite> rewrites;
  for (const size_t place : places)
    if (const Law *law = rewrites.size() < kMostRewrites ? rewrite(ops[place], laws) : nullptr)
      rewrites.push_back({place, ops[place], law});
  return rewrites;
}

/// The cost of a copy that is rewritten at these places. It drops those where no law took.
Phases::Cost costAfter(func::FuncOp program, SmallVector<size_t> &places, ArrayRef<Law> laws) {
  const OwningOpRef<func::FuncOp> copy(program.clone());
  places = llvm::map_to_vector(rewriteAt(*copy, places, laws), std::mem_fn(&Rewrite::place));
  return Phases::costOf(*copy);
}

/// Places that together save as much as all do, and of which none can be spared.
SmallVector<size_t> placesWorthRewriting(func::FuncOp program, ArrayRef<Law> laws) {
  SmallVector<size_t> places;
  Phases phases;
  for (auto [place, op] : llvm::enumerate(program.front()))
    if (looksAtWideRow(&op) && phases.before(op.getResult(0)) > 1)
      places.push_back(place);
  if (places.empty())
    return {};
  Phases::Cost cost = costAfter(program, places, laws);
  if (cost >= Phases::costOf(program))
    return {};
  for (const size_t place : llvm::to_vector(llvm::reverse(places))) {
    SmallVector<size_t> others = places;
    llvm::erase(others, place);
    if (const Phases::Cost without = costAfter(program, others, laws); without <= cost) {
      cost = without;
      places = others;
    }
  }
  return places;
}

struct SampRewrite : impl::SampRewriteBase<SampRewrite> {
  using Base::Base;

  void runOnOperation() override {
    const auto laws = llvm::filter_to_vector(
        kLaws, [&](const Law &law) { return longLists || law.apply != narrowToMany; });
    for (func::FuncOp program :
         llvm::make_filter_range(getOperation().getOps<func::FuncOp>(), mayRewrite)) {
      for (const Rewrite &each : rewriteAt(program, placesWorthRewriting(program, laws), laws))
        noteRewrite(each.op, each.law->name);
      sumLateMeans(program);
      eraseDeadOps(program);
    }
  }
};

} // namespace
} // namespace samp::compiler
