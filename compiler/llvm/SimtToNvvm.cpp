#include "compiler/Passes.h"
#include "compiler/Plan.h"
#include "compiler/llvm/SimtLowering.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SIMTTONVVM
#include "compiler/Passes.h.inc"

namespace {

constexpr StringLiteral kSharedSymbol = "samp$shared";

constexpr int kFirstBf16CompareArch = 90;

class NvvmLowering : public SimtLowering {
public:
  explicit NvvmLowering(int arch) : arch_(arch) {}

private:
  Val instruction(Emitter &e, Operation *op) override {
    Type i32 = e.getI32Type();
    auto allLanes = [&] { return e.i32(-1); };
    auto noResult = [](auto) { return Val(); };
    auto intrinsic = [&](StringRef name) {
      return e(
          LLVM::CallIntrinsicOp::create(e, e.getF32Type(), e.getStringAttr(name), op->getOperands())
              .getResult(0));
    };
    return TypeSwitch<Operation *, Val>(op)
        .Case([&](gpu::ThreadIdOp) { return e.make<NVVM::ThreadIdXOp>(i32); })
        .Case([&](gpu::BlockIdOp) { return e.make<NVVM::BlockIdXOp>(i32); })
        .Case([&](gpu::BarrierOp) { return noResult(NVVM::Barrier0Op::create(e)); })
        .Case(
            [&](simt::WarpBarrierOp) { return noResult(NVVM::SyncWarpOp::create(e, allLanes())); })
        .Case([&](simt::ClusterArriveOp) {
          return noResult(NVVM::ClusterArriveRelaxedOp::create(e, UnitAttr()));
        })
        .Case([&](simt::ClusterWaitOp) {
          return noResult(NVVM::ClusterWaitOp::create(e, UnitAttr()));
        })
        .Case([&](simt::AwaitPredecessorOp await) {
          NVVM::GriddepcontrolOp::create(e, NVVM::GridDepActionKind::wait);
          if (await.getRelease())
            NVVM::GriddepcontrolOp::create(e, NVVM::GridDepActionKind::launch_dependents);
          return Val();
        })
        .Case([&](simt::ShuffleOp shuffle) {
          const Val mask = allLanes();
          return e.make<NVVM::ShflOp>(
              i32, mask, shuffle.getValue(), shuffle.getLane(), e.i32(simt::kWarpSize - 1),
              shuffle.getButterfly() ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx, UnitAttr());
        })
        .Case([&](simt::BallotOp ballot) {
          return e.make<NVVM::VoteSyncOp>(i32, allLanes(), ballot.getPredicate(),
                                          NVVM::VoteSyncKind::ballot);
        })
        .Case([&](simt::ReduceOp reduce) {
          constexpr std::array kKinds{NVVM::ReduxKind::ADD, NVVM::ReduxKind::UMIN,
                                      NVVM::ReduxKind::UMAX};
          return e.make<NVVM::ReduxOp>(i32, reduce.getValue(),
                                       kKinds.at(static_cast<size_t>(reduce.getCombiner())),
                                       allLanes());
        })
        .Case([&](simt::CanonicalOp canonical) { return canonicalize(e(canonical.getValue())); })
        .Case([&](simt::AtLeastOp compare) {
          const Val left = e(compare.getLeft());
          if (left.elementType().isBF16() && arch_ < kFirstBf16CompareArch)
            return compareLanes(e, compare);
          return onFloats("set.ge.u32", left, e(compare.getRight()));
        })
        .Case([&](simt::ReciprocalOp) { return intrinsic("llvm.nvvm.rcp.approx.ftz.f"); })
        .Case([&](math::Exp2Op) { return intrinsic("llvm.nvvm.ex2.approx.ftz"); })
        .Case([&](math::Log2Op log) {
          return intrinsic(log.getFastmath() == arith::FastMathFlags::afn
                               ? "llvm.nvvm.lg2.approx.ftz.f"
                               : "llvm.nvvm.lg2.approx.f");
        });
  }

  /// The word that an instruction gives for two f32 values, or two pairs of 16-bit floats.
  static Val onFloats(StringRef instruction, Val left, Val right) {
    Emitter &e = left.emitter();
    const bool isPair = isa<VectorType>(left.type());
    auto word = [&](Val floats) {
      const Val bits = floats.bitcast(e.getI32Type());
      return isPair ? bits.lane(0) : bits;
    };
    const StringRef type = !isPair ? "f32" : left.elementType().isF16() ? "f16x2" : "bf16x2";
    const SmallVector<Value> operands{word(left), word(right)};
    return e(LLVM::InlineAsmOp::create(e, e.getI32Type(), operands,
                                       (instruction + "." + type + " $0, $1, $2;").str(), "=r,r,r",
                                       /*has_side_effects=*/false, /*is_align_stack=*/false,
                                       LLVM::TailCallKind::None, LLVM::AsmDialectAttr(),
                                       ArrayAttr())
                 .getResult(0));
  }

  /// Adding +0 makes -0 positive. `max.NaN` is specified to give the canonical NaN, and is inline
  /// PTX because LLVM would fold it away.
  static Val canonicalize(Val value) {
    const Val lowest =
        value.emitter().constant(value.type(), -std::numeric_limits<double>::infinity());
    const Val word = onFloats("max.NaN", value + 0.0, lowest);
    return (isa<VectorType>(value.type()) ? word.splat(1) : word).bitcast(value.elementType());
  }

  Val sharedBase(Emitter &e) override {
    auto module = e.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
    if (!module.lookupSymbol(kSharedSymbol)) {
      const OpBuilder::InsertionGuard guard(e);
      e.setInsertionPointToStart(module.getBody());
      LLVM::GlobalOp::create(e, LLVM::LLVMArrayType::get(e.getI8Type(), 0), /*isConstant=*/false,
                             LLVM::Linkage::External, kSharedSymbol, Attribute(), kPackBytes,
                             simt::kSharedSpace);
    }
    return e(LLVM::AddressOfOp::create(e, pointerType(e, simt::kSharedSpace), kSharedSymbol)
                 .getResult());
  }

  static Val addressOf(Val pointer) {
    return pointer.emitter().make<LLVM::PtrToIntOp>(pointer.emitter().getI32Type(), pointer);
  }

  /// Instructions that LLVM has no intrinsics for, and that it must keep in order with accesses.
  static void inlinePtx(Emitter &e, const Twine &text, const Vals &operands) {
    std::string constraints;
    for (const Val operand : operands)
      constraints += operand.type().isInteger(64) ? "l," : "r,";
    LLVM::InlineAsmOp::create(e, TypeRange(), Emitter::raw(operands), text.str(),
                              constraints + "~{memory}", /*has_side_effects=*/true,
                              /*is_align_stack=*/false, LLVM::TailCallKind::None,
                              LLVM::AsmDialectAttr(), ArrayAttr());
  }

  /// A mailbox is an mbarrier whose only arrival is that of the receiving thread.
  void openMailbox(Emitter &e, Val mailbox) override {
    inlinePtx(e, "mbarrier.init.shared::cta.b64 [$0], 1; fence.mbarrier_init.release.cluster;",
              {addressOf(mailbox)});
  }

  void send(Emitter &e, Val value, Val place, Val block, Val mailbox) override {
    inlinePtx(e,
              "{ .reg .b32 place, mailbox; mapa.shared::cluster.u32 place, $1, $3; "
              "mapa.shared::cluster.u32 mailbox, $2, $3; "
              "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b" +
                  Twine(value.type().getIntOrFloatBitWidth()) + " [place], $0, [mailbox]; }",
              {value, addressOf(place), addressOf(mailbox), block});
  }

  void receive(Emitter &e, Val mailbox, Val bytes) override {
    inlinePtx(e,
              "{ .reg .b64 phase; .reg .pred done; "
              "mbarrier.arrive.expect_tx.shared::cta.b64 phase, [$0], $1; "
              "retry: mbarrier.try_wait.acquire.cluster.shared::cta.b64 done, [$0], phase; "
              "@!done bra retry; }",
              {addressOf(mailbox), bytes});
  }

  void finishKernel(LLVM::LLVMFuncOp kernel, const LaunchShape &shape) override {
    using NVVM::NVVMDialect;
    Builder b(kernel.getContext());
    kernel->setAttr(NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
    kernel->setAttr(NVVMDialect::getReqntidAttrName(),
                    b.getDenseI32ArrayAttr({shape.threads, 1, 1}));
    if (shape.registers > 0)
      kernel->setAttr(NVVMDialect::getMaxnregAttrName(), b.getI32IntegerAttr(shape.registers));
    if (shape.cluster > 1)
      kernel->setAttr(NVVMDialect::getClusterDimAttrName(),
                      b.getDenseI32ArrayAttr({shape.cluster, 1, 1}));
    kernel.walk([&](NVVM::ThreadIdXOp id) {
      id.setRangeAttr(LLVM::ConstantRangeAttr::get(b.getContext(), 32, 0, shape.threads));
    });
  }

  int arch_;
};

/// LLVM's PTX backend ignores that a store is non-temporal.
void streamOut(LLVM::StoreOp store) {
  auto type = dyn_cast<VectorType>(store.getValue().getType());
  if (!store.getNontemporal() || !type || store.getAlignment().value_or(0) < kPackBytes ||
      type.getNumElements() * type.getElementTypeBitWidth() != int64_t{8} * kPackBytes)
    return;
  Emitter e(store);
  Value words = LLVM::BitcastOp::create(e, VectorType::get(4, e.getI32Type()), store.getValue());
  SmallVector<Value> operands{store.getAddr()};
  for (int word = 0; word < 4; ++word)
    operands.push_back(LLVM::ExtractElementOp::create(
        e, words, LLVM::ConstantOp::create(e, e.getI32Type(), word)));
  LLVM::InlineAsmOp::create(e, TypeRange(), operands, "st.global.cs.v4.b32 [$0], {$1, $2, $3, $4};",
                            "l,r,r,r,r", /*has_side_effects=*/true, /*is_align_stack=*/false,
                            LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  store.erase();
}

struct SimtToNvvm : impl::SimtToNvvmBase<SimtToNvvm> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(NvvmLowering(arch).run(getOperation())))
      return signalPassFailure();
    getOperation().walk(streamOut);
  }
};

} // namespace
} // namespace samp::compiler
