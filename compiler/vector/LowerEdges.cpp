// A GPU has no masked or unaligned wide loads, and a branch for each lane would be slow. But any
// column of the row may be read, and lanes under a mask may hold anything. So only the packs at a
// row's edges need single loads. In a row that starts anywhere, those are the first and the last
// two, which `row-to-loops` masks even if all their lanes are wanted.

#include "compiler/Passes.h"
#include "compiler/kernel/PlanAttrs.h"
#include "compiler/vector/PackReader.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_ROWLOWEREDGES
#include "compiler/Passes.h.inc"

namespace {

Vals wordsOf(const Vals &pieces) {
  Vals words;
  for (const Val piece : pieces)
    words.append(piece.bitcast(piece.emitter().getI32Type()).lanes());
  return words;
}

/// Drops `distance` bytes, less than one piece, from the front of the words. Registers cannot be
/// indexed, so this shifts by each bit of the distance in turn.
Vals shiftWords(Vals words, size_t wordsPerPiece, Val distance, int elementBytes) {
  Emitter &e = distance.emitter();
  const size_t wanted = words.size() - wordsPerPiece;
  for (size_t step = wordsPerPiece / 2; step > 0; step /= 2) {
    const Val taken = (distance & (4 * step)).differs(0);
    for (size_t word = 0; word < wanted + step; ++word)
      words[word] = select(taken, words[word + step], words[word]);
  }
  if (elementBytes < 4) {
    const Val bits = ((distance & 3) * 8).to(e.getI64Type());
    for (size_t word = 0; word < wanted; ++word) {
      const Val high = words[word + 1].to(e.getI64Type()) << 32;
      words[word] = ((high | words[word].to(e.getI64Type())) >> bits).to(e.getI32Type());
    }
  }
  words.truncate(wanted);
  return words;
}

Val columnsOf(Emitter &e, Value buffer) {
  const auto type = cast<MemRefType>(buffer.getType());
  if (!type.isDynamicDim(1))
    return e.i32(type.getDimSize(1));
  auto kernel = cast<func::FuncOp>(buffer.getParentBlock()->getParentOp());
  const auto extent =
      kernel.getArgAttrOfType<IntegerAttr>(cast<BlockArgument>(buffer).getArgNumber(), kWidthAttr);
  const auto extents = llvm::filter_to_vector(kernel.getArguments(),
                                              [](Value each) { return each.getType().isIndex(); });
  return e(extents[extent.getInt()]).to(e.getI32Type());
}

/// The last op before which a value can be defined.
Operation *firstUseOf(Value value) {
  Block *block = value.user_begin()->getBlock();
  auto within = [&](Operation *user) { return block->findAncestorOpInBlock(*user); };
  while (!llvm::all_of(value.getUsers(), within))
    block = block->getParentOp()->getBlock();
  const auto users = llvm::map_to_vector(value.getUsers(), within);
  return *llvm::min_element(users, std::mem_fn(&Operation::isBeforeInBlock));
}

/// A pack is read in *pieces*: the aligned loads that cover it. They are issued in the place of the
/// op, and put together at its first use, so that nothing waits for them in between.
class PackLoad {
public:
  template <class Op>
  explicit PackLoad(Op op)
      : e_(op), op_(op), type_(op.getVectorType()), buffer_(op.getBase()), row_(op.getIndices()[0]),
        column_(e_(op.getIndices()[1])), width_(static_cast<int>(type_.getNumElements())),
        bytes_(static_cast<int>(type_.getElementTypeBitWidth() / 8)),
        pieceWidth_(static_cast<int>(wideAlignment(type_)) / bytes_),
        columns_(columnsOf(e_, buffer_)) {
    if (op.getAlignment().value_or(0) < wideAlignment(type_))
      findMisalignment();
  }

  void lowerPlain() {
    if (misalignment_.exists())
      finish(loadPieces(column_), {});
  }

  void lowerMasked() {
    const Val index = column_.to(e_.getI32Type()) / width_;
    if (!misalignment_.exists() && getConstantIntValue((columns_ % width_).get()) == 0) {
      // Reading the last pack again is cheaper than a branch.
      finish(loadPieces(min(index, columns_ / width_ - 1).toIndex() * width_), {});
      return;
    }
    // The pieces of the first and last whole packs may stick out of the row.
    const int margin = misalignment_.exists() ? 1 : 0;
    const Val interiors = max(columns_ / width_, 2 * margin) - 2 * margin;
    const Val isEdge = index - margin >= interiors;
    auto padded = [&](Vals words) {
      words.resize(std::max(wordsOfPieces(), wordsOfElements()), e_.i32(0));
      return words;
    };
    // Neither branch uses what it loads, so a warp that takes both waits for memory once. They fill
    // the same registers.
    finish(e_.ifElse(
               getConstantIntValue(interiors.get()) == 0 ? Val() : isEdge,
               [&] { return padded(loadElements()); },
               [&] { return padded(wordsOf(loadPieces(column_))); }),
           isEdge);
  }

private:
  /// The elements from the last aligned place to the row's start, once for all of the row's loads.
  void findMisalignment() {
    const OpBuilder::InsertionGuard guard(e_);
    e_.setInsertionPointAfterValue(row_);
    const Val base = e_.make<memref::ExtractAlignedPointerAsIndexOp>(buffer_);
    const Val stride =
        e_(memref::ExtractStridedMetadataOp::create(e_, buffer_).getStrides().front());
    const Val offset = e_(row_) * stride;
    misalignment_ = (base / bytes_ + offset).to(e_.getI32Type()) % pieceWidth_;
  }

  Vals loadPieces(Val firstColumn) {
    auto read = [&](VectorType type, Val column) {
      return e_.make<vector::LoadOp>(type, buffer_, ValueRange{row_, column},
                                     /*nontemporal=*/false, llvm::Align(wideAlignment(type)));
    };
    if (!misalignment_.exists())
      return {read(type_, firstColumn)};
    const Val start = firstColumn - misalignment_.toIndex();
    Vals pieces;
    for (int offset = 0; offset <= width_; offset += pieceWidth_)
      pieces.push_back(read(VectorType::get(pieceWidth_, type_.getElementType()), start + offset));
    return pieces;
  }

  /// Columns past the row's end repeat its last one.
  Vals loadElements() {
    // LLVM would join neighbouring halves into words here, and so wait for them.
    const Val base = e_.make<memref::ExtractAlignedPointerAsIndexOp>(buffer_).to(e_.getI32Type());
    const Val zero = bytes_ == 2 ? e_.make<simt::HiddenZeroOp>(base, /*bit=*/0) : e_.i32(0);
    const Val first = column_.to(e_.getI32Type());
    Vals words;
    for (int lane = 0; lane < width_; ++lane) {
      const Val column = min((first + lane) ^ zero, columns_ - 1).toIndex();
      const Val element = e_.make<memref::LoadOp>(buffer_, ValueRange{row_, column});
      if (bytes_ < 4)
        words.push_back(element.bitcast(e_.getIntegerType(8 * bytes_)).to(e_.getI32Type()));
      else
        words.append(wordsOf({element.splat(1)}));
    }
    return words;
  }

  [[nodiscard]] int wordsOfPieces() const {
    return (width_ + (misalignment_.exists() ? pieceWidth_ : 0)) * bytes_ / 4;
  }
  [[nodiscard]] int wordsOfElements() const { return width_ * ceilDiv(bytes_, 4); }

  Val fromPieces(Vals words) {
    words.truncate(wordsOfPieces());
    if (misalignment_.exists())
      words = shiftWords(words, pieceWidth_ * bytes_ / 4, misalignment_ * bytes_, bytes_);
    return e_.vector(words).bitcast(type_.getElementType());
  }

  Val fromElements(Vals words) {
    words.truncate(wordsOfElements());
    if (bytes_ < 4)
      for (Val &word : words)
        word = word.to(e_.getIntegerType(8 * bytes_));
    return e_.vector(words).bitcast(type_.getElementType());
  }

  /// What was `loaded` is pieces, or words if the pack may be an edge.
  void finish(const Vals &loaded, Val isEdge) {
    Value result = op_->getResult(0);
    if (!result.use_empty()) {
      e_.setInsertionPoint(firstUseOf(result));
      if (isEdge.exists()) {
        const Val edge = fromElements(loaded);
        result.replaceAllUsesWith(select(isEdge, edge, fromPieces(loaded)));
      } else {
        result.replaceAllUsesWith(loaded.size() == 1 ? loaded.front()
                                                     : fromPieces(wordsOf(loaded)));
      }
    }
    op_->erase();
  }

  Emitter e_;
  Operation *op_;
  VectorType type_;
  Value buffer_;
  Value row_;
  Val column_;
  int width_;
  int bytes_;
  int pieceWidth_;
  Val columns_;
  /// Does not exist if it is always 0.
  Val misalignment_;
};

/// Nearly all packs under a mask are whole, and those take one wide store.
void lowerMaskedStore(vector::MaskedStoreOp op) {
  Emitter e(op);
  Val isWhole;
  for (const Val lane : e(op.getMask()).lanes())
    isWhole = both(isWhole, lane);
  e.ifThen(isWhole, [&] {
    vector::StoreOp::create(e, op.getValueToStore(), op.getBase(), op.getIndices(),
                            /*nontemporal=*/false, llvm::MaybeAlign(op.getAlignment().value_or(0)));
  });
  op.removeAlignmentAttr();
  e.ifThen(~isWhole, [&] { e.clone(*op); });
  op.erase();
}

void lowerMask(vector::CreateMaskOp op) {
  Emitter e(op);
  const auto width = static_cast<int>(op.getType().getNumElements());
  const Val count = e(op.getOperand(0)).signedTo(e.getI32Type()).splat(width);
  op.replaceAllUsesWith(
      e.make<arith::CmpIOp>(arith::CmpIPredicate::slt, e.ascending(e.i32(0), width), count).get());
  op.erase();
}

/// An input of one column may be a number: a null pointer, with the bits in place of the stride.
/// With a single branch, which becomes a predicate, a row's settings are in flight together.
void lowerLoad(row::LoadOp op) {
  Emitter e(op);
  const Value buffer = op.getBuffer();
  Val loads = e(op.getGuard());
  Val otherwise = e.constant(op.getType(), 0);
  if (op.getBuffer().getType().getDimSize(1) == 1 && !simt::isShared(buffer)) {
    const Val stride = e(memref::ExtractStridedMetadataOp::create(e, buffer).getStrides().front());
    const Val bits = stride.to(e.getIntegerType(op.getType().getIntOrFloatBitWidth()));
    otherwise = select(loads, bits.bitcast(op.getType()), otherwise);
    loads = both(loads, e.make<memref::ExtractAlignedPointerAsIndexOp>(buffer).differs(0));
  }
  auto load = [&] {
    return Vals{
        e.make<memref::LoadOp>(buffer, ValueRange{op.getRow(), e(op.getColumn()).toIndex()})};
  };
  op.replaceAllUsesWith(e.ifElse(loads, load, [&] { return Vals{otherwise}; }).front().get());
  op.erase();
}

struct RowLowerEdges : impl::RowLowerEdgesBase<RowLowerEdges> {
  void runOnOperation() override {
    forEach<vector::LoadOp>([](auto op) { PackLoad(op).lowerPlain(); });
    forEach<vector::MaskedLoadOp>([](vector::MaskedLoadOp op) {
      if (op.getPassThru().getDefiningOp<ub::PoisonOp>())
        PackLoad(op).lowerMasked();
    });
    forEach<vector::MaskedStoreOp>(lowerMaskedStore);
    forEach<vector::CreateMaskOp>(lowerMask);
    forEach<row::LoadOp>(lowerLoad);
  }

  template <class Op>
  void forEach(function_ref<void(Op)> lower) {
    SmallVector<Op> ops;
    getOperation().walk([&](Op op) { ops.push_back(op); });
    llvm::for_each(ops, lower);
  }
};

} // namespace
} // namespace samp::compiler
