#include "compiler/llvm/SimtLowering.h"

#include "compiler/gpu/LaunchAttrs.h"
#include "compiler/kernel/PlanAttrs.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace samp::compiler {

/// Rewrites what upstream's patterns do not know: kernels' signatures, and simt ops.
class SimtLowering::Rewriter {
public:
  Rewriter(SimtLowering &target, const LLVMTypeConverter &types) : target_(target), types_(types) {}

  void flatten(gpu::GPUFuncOp kernel) {
    Emitter e(kernel->getParentOp());
    e.setLoc(kernel.getLoc());
    Block &body = kernel.front();
    const unsigned originals = body.getNumArguments();
    auto function = func::FuncOp::create(e, kernel.getName(), e.getFunctionType({}, {}));
    SmallVector<DictionaryAttr> attributes;
    e.setInsertionPointToStart(&body);
    auto parameter = [&](Type type, ArrayRef<NamedAttribute> properties = {}) {
      attributes.push_back(e.getDictionaryAttr(properties));
      return e(body.addArgument(type, e.getLoc()));
    };
    for (unsigned index = 0; index < originals; ++index) {
      Value original = body.getArgument(index);
      auto type = dyn_cast<MemRefType>(original.getType());
      if (!type) {
        original.replaceAllUsesWith(parameter(original.getType()));
        continue;
      }
      // Together these two let loads take the read-only cache. Such loads may move above the wait
      // for a predecessor, which is then still writing.
      SmallVector<NamedAttribute> properties;
      if (kernel.getArgAttr(index, kReadOnlyAttr) &&
          kernel.getOps<simt::AwaitPredecessorOp>().empty())
        properties = {e.getNamedAttr(LLVM::LLVMDialect::getNoAliasAttrName(), e.getUnitAttr()),
                      e.getNamedAttr(LLVM::LLVMDialect::getReadonlyAttrName(), e.getUnitAttr())};
      const Val pointer = parameter(pointerType(e, simt::kGlobalSpace), properties);
      original.replaceAllUsesWith(view(type, pointer, parameter(e.getI64Type())));
    }
    body.eraseArguments(0, originals);
    function.getBody().takeBody(kernel.getBody());
    function.setType(e.getFunctionType(body.getArgumentTypes(), {}));
    function.setAllArgAttrs(attributes);
    rewriteBody(function);
  }

  void rewriteBody(func::FuncOp function) {
    function.walk([&](Operation *op) { rewrite(op); });
  }

private:
  void rewrite(Operation *op) {
    if (!isa<simt::SimtDialect, gpu::GPUDialect>(op->getDialect()) &&
        !isa<math::Exp2Op, math::Log2Op>(op))
      return;
    Emitter e(op);
    const Val result =
        TypeSwitch<Operation *, Val>(op)
            .Case([&](gpu::ReturnOp) {
              func::ReturnOp::create(e);
              return Val();
            })
            .Case([&](simt::SharedOp shared) {
              const Val base = target_.sharedBase(e);
              return view(shared.getType(), advance(base, e.getI8Type(), shared.getOffset()), {});
            })
            .Case([&](simt::OpenMailboxOp open) {
              target_.openMailbox(e, pointerOf(e(open.getMailbox())));
              return Val();
            })
            .Case([&](simt::SendOp send) {
              const Val value = e(send.getValue());
              const Val place =
                  advance(pointerOf(e(send.getArray())), value.type(), send.getPosition());
              const Val mailbox = pointerOf(e(send.getMailbox()));
              target_.send(e, value.isFloat() ? value.bitcast(e.getI32Type()) : value, place,
                           e(send.getBlock()), mailbox);
              return Val();
            })
            .Case([&](simt::ReceiveOp receive) {
              target_.receive(e, pointerOf(e(receive.getMailbox())), e(receive.getBytes()));
              return Val();
            })
            .Case([&](simt::AtomicOp atomic) { return lowerAtomic(e, atomic); })
            .Case([&](simt::RaiseOp raise) { return lowerRaise(e, raise); })
            .Default([&](Operation *) { return target_.instruction(e, op); });
    if (op->getNumResults() == 1)
      op->getResult(0).replaceAllUsesWith(op->getResult(0).getType().isIndex() ? result.toIndex()
                                                                               : result);
    op->erase();
  }

  Val lowerAtomic(Emitter &e, simt::AtomicOp op) {
    constexpr auto kOrdering = LLVM::AtomicOrdering::monotonic;
    const Val place = advance(pointerOf(e(op.getArray())), e.getI32Type(), op.getPosition());
    if (op.getUpdate() == simt::Update::Claim) {
      const Val both = e.make<LLVM::AtomicCmpXchgOp>(place, e.i32(0), op.getValue(), kOrdering,
                                                     kOrdering, "block");
      return e.make<LLVM::ExtractValueOp>(both, ArrayRef<int64_t>{0});
    }
    constexpr std::array kKinds{LLVM::AtomicBinOp::add, LLVM::AtomicBinOp::_or,
                                LLVM::AtomicBinOp::_xor, LLVM::AtomicBinOp::umax};
    return e.make<LLVM::AtomicRMWOp>(kKinds.at(static_cast<size_t>(op.getUpdate())), place,
                                     op.getValue(), kOrdering, "block");
  }

  Val lowerRaise(Emitter &e, simt::RaiseOp op) {
    const Val buffer = e(op.getBuffer());
    MemRefDescriptor descriptor(reinterpret(buffer, types_.convertType(buffer.type())));
    const Val stride = e(descriptor.stride(e, e.getLoc(), 0));
    const Val first = e(op.getRow()).to(stride.type()) * stride;
    const Val offset = first + e(op.getColumn()).to(stride.type());
    return e.make<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::umax,
                                     advance(pointerOf(buffer), e.getI32Type(), offset),
                                     op.getValue(), LLVM::AtomicOrdering::monotonic, "device");
  }

  static Val advance(Val pointer, Type element, Value count) {
    return pointer.emitter().make<LLVM::GEPOp>(pointer.type(), element, pointer, ValueRange(count),
                                               LLVM::GEPNoWrapFlags::inbounds);
  }

  static Val reinterpret(Val value, Type type) {
    Emitter &e = value.emitter();
    return e(UnrealizedConversionCastOp::create(e, type, value.get()).getResult(0));
  }

  /// A memref over a pointer. Its row count is left out, since no access needs it.
  Val view(MemRefType type, Val pointer, Val rowStride) {
    Emitter &e = pointer.emitter();
    const Location location = e.getLoc();
    auto descriptor = MemRefDescriptor::poison(e, location, types_.convertType(type));
    descriptor.setAllocatedPtr(e, location, pointer);
    descriptor.setAlignedPtr(e, location, pointer);
    descriptor.setConstantOffset(e, location, 0);
    if (rowStride.exists())
      descriptor.setStride(e, location, 0, rowStride);
    return reinterpret(e(Value(descriptor)), type);
  }

  Val pointerOf(Val array) {
    Emitter &e = array.emitter();
    MemRefDescriptor descriptor(reinterpret(array, types_.convertType(array.type())));
    return e(descriptor.alignedPtr(e, e.getLoc()));
  }

  SimtLowering &target_;
  const LLVMTypeConverter &types_;
};

namespace {

/// Every buffer is aligned to its elements. By default an i64 would count as aligned to 4 bytes,
/// and be stored in halves, which two threads can mix.
constexpr StringLiteral kDataLayout = "e-i64:64";

LogicalResult checkExpanded(gpu::GPUFuncOp kernel) {
  if (!kernel.getKnownBlockSize())
    return kernel.emitOpError("needs a known_block_size");
  const WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    // PTX lets st.async reach any block of a cluster, the sender too, if there are several.
    if (isa<simt::SendOp>(op) && intAttrOr(kernel, kClusterAttr, 1) == 1)
      return op->emitOpError("needs a cluster of two or more blocks");
    auto reduce = dyn_cast<simt::ReduceOp>(op);
    if ((isa<simt::ShuffleOp, simt::ReduceOp>(op) && !op->getResult(0).getType().isInteger(32)) ||
        (reduce && reduce.getLanes() != simt::kWarpSize))
      return op->emitOpError("must first go through simt-expand-collectives");
    if (isa<math::Exp2Op, math::Log2Op>(op) && !op->getResult(0).getType().isF32())
      return op->emitOpError("must first go through simt-expand-math");
    if (isa<gpu::GPUDialect>(op->getDialect()) &&
        !isa<gpu::GPUFuncOp, gpu::ReturnOp, gpu::ThreadIdOp, gpu::BlockIdOp, gpu::BarrierOp>(op))
      return op->emitOpError("is not supported");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult convertUpstreamDialects(ModuleOp module, const LLVMTypeConverter &types) {
  MLIRContext *context = module.getContext();
  // Neither target has masked accesses. As plain ones, the emulator can check them.
  RewritePatternSet unmasking(context);
  vector::populateVectorMaskedLoadStoreEmulationPatterns(unmasking);
  walkAndApplyPatterns(module, std::move(unmasking));

  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  target.addLegalDialect("nvvm");
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

} // namespace

Val SimtLowering::compareLanes(Emitter &e, simt::AtLeastOp op) {
  return (e(op.getLeft()) >= e(op.getRight()))
      .signedTo(e.getI16Type())
      .bitcast(e.getI32Type())
      .lane(0);
}

LogicalResult SimtLowering::run(ModuleOp module) {
  LowerToLLVMOptions options(module.getContext());
  options.dataLayout = llvm::DataLayout(kDataLayout);
  const LLVMTypeConverter types(module.getContext(), options);
  SmallVector<std::pair<StringAttr, LaunchShape>> shapes;
  for (auto kernels : llvm::make_early_inc_range(module.getOps<gpu::GPUModuleOp>())) {
    for (auto part : llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
      part->moveBefore(kernels);
      part->setAttr("llvm.linkage",
                    LLVM::LinkageAttr::get(module.getContext(), LLVM::Linkage::Internal));
      Rewriter(*this, types).rewriteBody(part);
    }
    for (gpu::GPUFuncOp kernel : kernels.getOps<gpu::GPUFuncOp>()) {
      if (failed(checkExpanded(kernel)))
        return failure();
      shapes.push_back(
          {kernel.getNameAttr(),
           {kernel.getKnownBlockSizeAttr()[0], static_cast<int>(intAttrOr(kernel, kClusterAttr, 1)),
            static_cast<int>(intAttrOr(kernel, kRegistersAttr, 0))}});
      Rewriter(*this, types).flatten(kernel);
    }
    kernels.erase();
  }
  module->setDiscardableAttrs({NamedAttribute(LLVM::LLVMDialect::getDataLayoutAttrName(),
                                              StringAttr::get(module.getContext(), kDataLayout))});
  if (failed(convertUpstreamDialects(module, types)))
    return failure();
  for (auto &[name, shape] : shapes)
    finishKernel(module.lookupSymbol<LLVM::LLVMFuncOp>(name), shape);
  return success();
}

} // namespace samp::compiler
