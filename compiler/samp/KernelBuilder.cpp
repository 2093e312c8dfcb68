#include "compiler/samp/KernelBuilder.h"

#include "compiler/kernel/PlanAttrs.h"
#include "dialect/Samp/SampOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The function's name is the user's text; a symbol must be an identifier in PTX and in C.
std::string symbolFor(StringRef name, size_t kernel) {
  constexpr size_t kMaxLength = 64;
  std::string symbol = "samp_";
  for (const char letter : name.take_front(kMaxLength))
    symbol += llvm::isAlnum(letter) ? letter : '_';
  return kernel == 0 ? symbol : symbol + "_" + std::to_string(kernel);
}

Type storageType(Builder &b, DType type) {
  switch (type) {
  case DType::F32:
    return b.getF32Type();
  case DType::F16:
    return b.getF16Type();
  case DType::BF16:
    return b.getBF16Type();
  default:
    return b.getIntegerType(8 * sizeOf(type));
  }
}

} // namespace

int ProgramState::addBuffer(Value tensor, Role role, std::string name) {
  plan.buffers.push_back(
      {.name = std::move(name),
       .role = role,
       .dtype = dtypeOf(ir::elementType(tensor)),
       .rank = static_cast<int>(ir::tensorType(tensor).getRank()),
       .extent = extents.of(tensor),
       .cols = ir::columnsOrDynamic(tensor),
       .widthExtent = ir::hasDynamicWidth(tensor) ? extents.ofWidth(tensor) : 0,
       .maxCols = ir::hasDynamicWidth(tensor) ? ir::mostColumnsOf(tensor) : kMaxDynamicWidth});
  return static_cast<int>(plan.buffers.size() - 1);
}

int ProgramState::addScratch(Value tensor, Type element, int64_t columns) {
  plan.buffers.push_back({.name = "scratch" + std::to_string(plan.buffers.size()),
                          .role = Role::Scratch,
                          .dtype = dtypeOf(element),
                          .rank = 2,
                          .extent = extents.of(tensor),
                          .cols = columns});
  return static_cast<int>(plan.buffers.size() - 1);
}

KernelBuilder::KernelBuilder(ProgramState &program, Location location, int extent,
                             int64_t rowsPerUnit, StringRef reason)
    : program_(program), e_(program.function) {
  e_.setLoc(location);
  const SmallVector<Type> extents(program.plan.extents.size(), e_.getIndexType());
  kernel_ = func::FuncOp::create(e_, symbolFor(program.plan.name, program.plan.kernels.size()),
                                 e_.getFunctionType(extents, {}));
  program.plan.kernels.emplace_back();
  kernel_->setAttr(kExtentAttr, e_.getI64IntegerAttr(extent));
  if (rowsPerUnit != 1)
    kernel_->setAttr(kRowsPerUnitAttr, e_.getI64IntegerAttr(rowsPerUnit));
  if (!reason.empty())
    kernel_->setAttr(kReasonAttr, e_.getStringAttr(reason));
  e_.setInsertionPointToStart(kernel_.addEntryBlock());
  e_.setInsertionPoint(func::ReturnOp::create(e_));
  index_ = e_.make<row::IndexOp>();
  if (program.paths) {
    argument(*program.paths, /*asColumns=*/false, /*written=*/true);
    kernel_.setArgAttr(0, kMarksPathsAttr, e_.getUnitAttr());
  }
}

Val KernelBuilder::rowsOf(Value tensor) {
  return e_(kernel_.getArgument(arguments_.size() + program_.extents.of(tensor)));
}

Val KernelBuilder::widthOf(Value matrix) {
  if (!ir::hasDynamicWidth(matrix))
    return e_.i32(ir::columnsOf(matrix));
  return e_(kernel_.getArgument(arguments_.size() + program_.extents.ofWidth(matrix)))
      .to(e_.getI32Type());
}

Val KernelBuilder::argument(int buffer, bool asColumns, bool written) {
  const std::pair<int, int> key{buffer, asColumns};
  if (!arguments_.contains(key)) {
    Buffer &described = program_.plan.buffers[buffer];
    described.contiguous |= asColumns;
    Type element = storageType(e_, described.dtype);
    Attribute space = e_.getI64IntegerAttr(simt::kGlobalSpace);
    auto strided = StridedLayoutAttr::get(e_.getContext(), 0, {ShapedType::kDynamic, 1});
    const int64_t width = described.hasDynamicWidth() ? ShapedType::kDynamic : described.cols;
    const int64_t columns =
        asColumns ? program_.plan.extents[described.extent].value_or(ShapedType::kDynamic) : width;
    auto type = MemRefType::get({ShapedType::kDynamic, columns}, element, strided, space);
    const unsigned position = arguments_.size();
    DictionaryAttr attributes =
        e_.getDictionaryAttr({e_.getNamedAttr(kBufferAttr, e_.getI64IntegerAttr(buffer)),
                              e_.getNamedAttr(kReadOnlyAttr, e_.getUnitAttr())});
    (void)kernel_.insertArgument(position, type, attributes, e_.getLoc());
    if (type.isDynamicDim(1))
      kernel_.setArgAttr(
          position, kWidthAttr,
          e_.getI64IntegerAttr(asColumns ? described.extent : described.widthExtent));
    arguments_[key] = kernel_.getArgument(position);
  }
  BlockArgument result = arguments_.at(key);
  if (written)
    kernel_.removeArgAttr(result.getArgNumber(), kReadOnlyAttr);
  return e_(result);
}

Val KernelBuilder::decode(int buffer, Val stored) {
  return program_.plan.buffers[buffer].dtype == DType::Bool ? stored.differs(0) : stored;
}

Val KernelBuilder::load(int buffer, Val row, Val column, Val guard) {
  const Val source = argument(buffer, /*asColumns=*/false, /*written=*/false);
  return decode(buffer, e_.make<row::LoadOp>(source, row, column, guard));
}

Val KernelBuilder::read(Value tensor, Val row, Val guard) {
  return tensor ? load(program_.stored.at(tensor), row, e_.i32(0), guard) : Val();
}

Val KernelBuilder::loadColumn(int buffer, Val column) {
  const Val source = argument(buffer, /*asColumns=*/true, /*written=*/false);
  const Val first = outsideSweeps([&] { return Vals{e_.index(0)}; }).front();
  return decode(buffer, e_.make<row::LoadOp>(source, first, column, Value()));
}

void KernelBuilder::store(Val value, int buffer, Val row, Val column) {
  const Val target = argument(buffer, /*asColumns=*/false, /*written=*/true);
  row::StoreOp::create(e_, value.to(target.elementType()), target, row, column);
}

void KernelBuilder::put(Val value, int buffer, Val row, Val column, bool raises) {
  const Val target = argument(buffer, /*asColumns=*/false, /*written=*/true);
  row::PutOp::create(e_, value.to(target.elementType()), column, target, row, raises);
}

void KernelBuilder::fill(Val value, int buffer, Val begin, Val end) {
  row::FillOp::create(e_, value, argument(buffer, /*asColumns=*/false, /*written=*/true), begin,
                      end);
}

Vals KernelBuilder::loop(Val count, const Vals &state, Emitter::Step body) {
  // Unlike Emitter's, this loop is in its block while its body is built.
  const Val zero = e_.i32(0);
  auto loop = scf::ForOp::create(e_, zero, count, e_.i32(1), Emitter::raw(state));
  const OpBuilder::InsertionGuard guard(e_);
  e_.setInsertionPointToStart(loop.getBody());
  openLoops_.push_back(loop);
  const Vals next = body(e_(loop.getInductionVar()), e_(loop.getRegionIterArgs()));
  openLoops_.pop_back();
  scf::YieldOp::create(e_, Emitter::raw(next));
  return e_(loop.getResults());
}

Val KernelBuilder::countWhile(int64_t most, const LazyRow &passes) {
  Type i32 = e_.getI32Type();
  auto loop = scf::WhileOp::create(e_, TypeRange(i32), ValueRange(e_.i32(0).get()));
  const OpBuilder::InsertionGuard guard(e_);
  auto enter = [&](Region &region) {
    return e_(e_.createBlock(&region, {}, i32, e_.getLoc())->getArgument(0));
  };
  const Val count = enter(loop.getBefore());
  openLoops_.push_back(loop);
  const Val passed = passes(min(count, most - 1));
  openLoops_.pop_back();
  scf::ConditionOp::create(e_, passed & (count < most), count.get());
  scf::YieldOp::create(e_, (enter(loop.getAfter()) + 1).get());
  return e_(loop.getResult(0));
}

Vals KernelBuilder::outsideSweeps(function_ref<Vals()> code) {
  const OpBuilder::InsertionGuard guard(e_);
  for (Operation *open = e_.getBlock()->getParentOp();
       isa_and_present<row::SweepOp, row::DefineOp, row::ListOp>(open) ||
       llvm::is_contained(openLoops_, open);
       open = open->getParentOp())
    e_.setInsertionPoint(open);
  return code();
}

void prefill(ProgramState &program, Value result, int buffer) {
  const int value = result.getDefiningOp<ir::DescribedOp>().getFill(0).value_or(0);
  if (program.plan.buffers[buffer].role == Role::Output) {
    program.plan.buffers[buffer].fill = value;
    return;
  }
  KernelBuilder kernel(program, result.getLoc(), program.extents.of(result), 1,
                       "fills the entries that the next launch leaves untouched");
  emitSweep(kernel.emitter(), ir::columnsOf(result), [&](Val column) {
    kernel.store(kernel.emitter().constant(ir::elementType(result), value), buffer, kernel.index(),
                 column);
  });
}

} // namespace samp::compiler
