#include "compiler/llvm/Conditions.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace llvm;

namespace samp::compiler {
namespace {

/// A condition that outlasts fewer barriers belongs to one step of an algorithm.
constexpr int kBarriersOfStep = 8;

/// A phi uses its operand at the end of the block that it comes from.
Instruction *placeOf(const Use &use) {
  if (auto *phi = dyn_cast<PHINode>(use.getUser()))
    return phi->getIncomingBlock(use)->getTerminator();
  return cast<Instruction>(use.getUser());
}

/// For each condition, the uses that come at least `distance` barriers after it.
MapVector<Instruction *, SmallVector<Use *>> findLateUses(Function &kernel, int distance) {
  DenseMap<Instruction *, int> barriersBefore;
  int barriers = 0;
  SmallVector<Instruction *> conditions;
  for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&kernel))
    for (Instruction &each : *block) {
      barriersBefore[&each] = barriers;
      if (each.getType()->isIntegerTy(1))
        conditions.push_back(&each);
      if (auto *call = dyn_cast<IntrinsicInst>(&each))
        barriers += call->getIntrinsicID() == Intrinsic::nvvm_barrier_cta_sync_aligned_all;
    }
  MapVector<Instruction *, SmallVector<Use *>> late;
  for (Instruction *condition : conditions)
    for (Use &use : condition->uses())
      if (barriersBefore.lookup(placeOf(use)) >= barriersBefore.lookup(condition) + distance)
        late[condition].push_back(&use);
  return late;
}

/// Comparisons of indices do not count: kernels that have no others were slower for storing them.
bool keepsManySettings(Function &kernel) {
  constexpr int kMostKept = 2;
  return count_if(findLateUses(kernel, kBarriersOfStep),
                  [](const auto &each) { return !isa<ICmpInst>(each.first); }) > kMostKept;
}

} // namespace

void storeLongConditions(Function &kernel) {
  if (!keepsManySettings(kernel))
    return;
  IRBuilder<> b(kernel.getContext());
  Type *bit = b.getInt1Ty(), *word = b.getInt32Ty();
  // With a side effect, LLVM does not move it down to its use.
  InlineAsm *spread = InlineAsm::get(FunctionType::get(word, {bit}, false),
                                     "selp.b32 $0, -1, 0, $1;", "=r,b", /*hasSideEffects=*/true);
  // Each test has a number of its own, or ptxas would merge them again.
  InlineAsm *isAbove =
      InlineAsm::get(FunctionType::get(bit, {word, word}, false), "setp.gt.u32 $0, $1, $2;",
                     "=b,r,n", /*hasSideEffects=*/false);
  unsigned tests = 0;
  for (const auto &[condition, uses] : findLateUses(kernel, 1)) {
    b.SetInsertPoint(*condition->getInsertionPointAfterDef());
    Value *allBits = b.CreateCall(spread, {condition});
    // A phi that names a block twice must get one value from it.
    DenseMap<Instruction *, Value *> testAt;
    for (Use *use : uses) {
      Value *&test = testAt[placeOf(*use)];
      b.SetInsertPoint(placeOf(*use));
      if (!test)
        test = b.CreateCall(isAbove, {allBits, b.getInt32(++tests)});
      use->set(test);
    }
  }
}

} // namespace samp::compiler
