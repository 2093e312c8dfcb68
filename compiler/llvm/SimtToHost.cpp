#include "compiler/EmulatorAbi.h"
#include "compiler/Passes.h"
#include "compiler/llvm/SimtLowering.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SIMTTOHOST
#include "compiler/Passes.h.inc"

namespace {

/// Calls a hook, declaring it on first use. Without a result type it gives no value.
Val call(Emitter &e, StringRef hook, Type result, ValueRange arguments) {
  auto module = e.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto function = module.lookupSymbol<LLVM::LLVMFuncOp>(hook);
  if (!function) {
    const OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToStart(module.getBody());
    function = LLVM::LLVMFuncOp::create(
        e, hook,
        LLVM::LLVMFunctionType::get(result ? result : LLVM::LLVMVoidType::get(e.getContext()),
                                    llvm::to_vector(arguments.getTypes())));
  }
  return e(LLVM::CallOp::create(e, function, arguments).getResult());
}

template <class Number>
Value word(Emitter &e, Number number) {
  return LLVM::ConstantOp::create(e, e.getI32Type(), static_cast<int64_t>(number));
}

class HostLowering : public SimtLowering {
  Val instruction(Emitter &e, Operation *op) override {
    Type i32 = e.getI32Type();
    auto meet = [&](StringRef hook, Type result = {}, ArrayRef<Value> operands = {}) {
      SmallVector<Value> arguments{word(e, sites_++)};
      llvm::append_range(arguments, operands);
      return call(e, hook, result, arguments);
    };
    return TypeSwitch<Operation *, Val>(op)
        .Case([&](gpu::ThreadIdOp) { return call(e, abi::kThreadId, i32, {}); })
        .Case([&](gpu::BlockIdOp) { return call(e, abi::kBlockId, i32, {}); })
        .Case([&](gpu::BarrierOp) { return meet(abi::kBlockBarrier); })
        .Case([&](simt::WarpBarrierOp) { return meet(abi::kWarpBarrier); })
        .Case([&](simt::ClusterArriveOp) { return meet(abi::kClusterArrive); })
        .Case([&](simt::ClusterWaitOp) { return meet(abi::kClusterWait); })
        .Case([&](simt::AwaitPredecessorOp) { return Val(); })
        .Case([&](simt::ShuffleOp shuffle) {
          Val lane = e(shuffle.getLane());
          if (shuffle.getButterfly())
            lane = call(e, abi::kThreadId, i32, {}) % simt::kWarpSize ^ lane;
          return meet(abi::kShuffle, i32, {shuffle.getValue(), lane});
        })
        .Case([&](simt::BallotOp ballot) {
          return meet(abi::kBallot, i32, {e(ballot.getPredicate()).to(i32)});
        })
        .Case([&](simt::ReduceOp reduce) {
          constexpr std::array kKinds{abi::Redux::Add, abi::Redux::Min, abi::Redux::Max};
          const abi::Redux kind = kKinds.at(static_cast<size_t>(reduce.getCombiner()));
          return meet(abi::kRedux, i32, {reduce.getValue(), word(e, kind)});
        })
        .Case([&](simt::CanonicalOp canonical) { return canonicalize(e(canonical.getValue())); })
        .Case([&](simt::AtLeastOp compare) { return compareLanes(e, compare); })
        .Case([&](simt::ReciprocalOp inverse) { return e.f32(1) / e(inverse.getValue()); })
        .Case([&](math::Exp2Op power) {
          // The GPU's instruction flushes subnormal results.
          const Val exact = e.make<LLVM::Exp2Op>(power.getOperand());
          return select(~(exact < std::numeric_limits<float>::min()), exact, 0);
        })
        .Case([&](math::Log2Op log) { return e.make<LLVM::Log2Op>(log.getOperand()); });
  }

  static Val canonicalize(Val value) {
    Emitter &e = value.emitter();
    const unsigned size = value.elementType().getIntOrFloatBitWidth();
    Type integer = e.getIntegerType(size);
    const int64_t allButSign = llvm::maxIntN(size);
    const Val infinity =
        e.constant(value.type(), std::numeric_limits<double>::infinity()).bitcast(integer);
    const Val bits = value.bitcast(integer);
    const Val magnitude = bits & allButSign;
    const Val number = select(magnitude.differs(0), bits, 0);
    return select(magnitude <= infinity, number, allButSign).bitcast(value.elementType());
  }

  Val sharedBase(Emitter &e) override {
    return call(e, abi::kShared, pointerType(e, simt::kSharedSpace), {});
  }

  void openMailbox(Emitter &e, Val mailbox) override { call(e, abi::kOpenMailbox, {}, {mailbox}); }

  void send(Emitter &e, Val value, Val place, Val block, Val mailbox) override {
    call(e, abi::kSend, {},
         {value.to(e.getI64Type()), word(e, value.type().getIntOrFloatBitWidth() / 8), place, block,
          mailbox});
  }

  void receive(Emitter &e, Val mailbox, Val bytes) override {
    call(e, abi::kReceive, {}, {word(e, sites_++), mailbox, bytes});
  }

  void finishKernel(LLVM::LLVMFuncOp kernel, const LaunchShape &) override {
    kernel.walk([](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case([](LLVM::LoadOp load) {
            check(load, load.getAddr(), load.getType(), load.getAlignment(), abi::Access::Read);
          })
          .Case([](LLVM::StoreOp store) {
            check(store, store.getAddr(), store.getValue().getType(), store.getAlignment(),
                  abi::Access::Write);
          })
          .Case<LLVM::AtomicRMWOp, LLVM::AtomicCmpXchgOp>([](auto atomic) {
            atomic.removeSyncscopeAttr();
            check(atomic, atomic.getPtr(), atomic.getVal().getType(), std::nullopt,
                  abi::Access::Atomic);
          });
    });
    takeParametersFromArray(kernel);
  }

  static void check(Operation *op, Value address, Type type, std::optional<uint64_t> alignment,
                    abi::Access access) {
    Emitter e(op);
    const unsigned space = cast<LLVM::LLVMPointerType>(address.getType()).getAddressSpace();
    const uint64_t bytes = LLVM::getPrimitiveTypeSizeInBits(type) / 8;
    call(e, abi::kAccess, {},
         {e.make<LLVM::AddrSpaceCastOp>(pointerType(e, 0), address), word(e, bytes),
          word(e, alignment.value_or(bytes)), word(e, space), word(e, access)});
  }

  static void takeParametersFromArray(LLVM::LLVMFuncOp kernel) {
    Block &entry = kernel.front();
    Emitter e(&entry.front());
    const unsigned count = entry.getNumArguments();
    Type pointer = pointerType(e, 0);
    Value array = entry.addArgument(pointer, e.getLoc());
    for (unsigned index = 0; index < count; ++index) {
      const Val place = e.make<LLVM::GEPOp>(pointer, e.getI64Type(), array,
                                            ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(index)));
      Value parameter = entry.getArgument(index);
      parameter.replaceAllUsesWith(e.make<LLVM::LoadOp>(parameter.getType(), place));
    }
    entry.eraseArguments(0, count);
    kernel.removeArgAttrsAttr();
    kernel.setFunctionType(
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(e.getContext()), pointer));
  }

  int sites_ = 0;
};

/// A GPU's minimum and maximum skip a signalling NaN too, where the host's would give NaN.
void skipEveryNaN(Operation *op) {
  if (!isa<arith::MinNumFOp, arith::MaxNumFOp>(op))
    return;
  Emitter e(op);
  const Vals sides = e(op->getOperands());
  for (const unsigned own : {0, 1})
    op->setOperand(own, select(sides[own].equals(sides[own]), sides[own], sides[1 - own]));
}

struct SimtToHost : impl::SimtToHostBase<SimtToHost> {
  void runOnOperation() override {
    getOperation().walk(skipEveryNaN);
    if (failed(HostLowering().run(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace samp::compiler
