#include "compiler/vector/PackReader.h"

#include "compiler/Plan.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace samp::compiler {
namespace {

int bytesOf(Type element) { return static_cast<int>(element.getIntOrFloatBitWidth() / 8); }

/// Drops `distance` bytes, less than one piece, from the front of the pieces. Registers cannot be
/// indexed, so this shifts by each bit of the distance in turn.
Vals shiftWords(const Vals &pieces, Val distance, int elementBytes) {
  Emitter &e = distance.emitter();
  Vals words;
  for (const Val piece : pieces)
    words.append(piece.bitcast(e.getI32Type()).lanes());
  const size_t wordsPerPiece = words.size() / pieces.size();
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

} // namespace

unsigned wideAlignment(VectorType pack) {
  return std::min<unsigned>(kPackBytes, pack.getNumElements() * bytesOf(pack.getElementType()));
}

PackReader::PackReader(Emitter &e, row::SweepOp sweep, const TileMap &map, bool aligned)
    : e_(e), sweep_(sweep), map_(map), interior_{0, map.columns / map.width - 1} {
  const bool realigns = !aligned && map.width > 1;
  // The pieces of the first and last whole packs may stick out of the row.
  if (realigns)
    interior_ = {interior_.first + 1, interior_.last - 1};
  for (row::LoadPackOp load : sweep.getOps<row::LoadPackOp>()) {
    const int elementBytes = bytesOf(load.getType().getElementType());
    Source source{load, static_cast<int>(wideAlignment(load.getType())) / elementBytes};
    if (realigns) {
      const Val base = e.make<memref::ExtractAlignedPointerAsIndexOp>(load.getBuffer());
      const Val stride =
          e(memref::ExtractStridedMetadataOp::create(e, load.getBuffer()).getStrides().front());
      const Val offset = e(load.getRow()) * stride;
      source.misalignment = (base / elementBytes + offset).to(e.getI32Type()) % source.pieceWidth;
    }
    sources_.push_back(source);
  }
}

bool PackReader::isInterior(Range range) const {
  return range.first >= interior_.first && range.last <= interior_.last;
}

bool PackReader::mayBeEdge(Range range) const {
  return !isInterior({range.first, std::min(range.last, map_.packs() - 1)});
}

PackReader::Request PackReader::request(Val index, Range range) {
  Request request;
  Pack &pack = request.pack;
  const bool edge = mayBeEdge(range);
  if (range.last >= map_.packs()) {
    pack.valid = index < map_.packs();
    // Reading the last pack again is cheaper than a branch.
    if (!edge)
      index = min(index, map_.packs() - 1);
  }
  pack.index = index;
  pack.firstColumn = index * map_.width;
  if (map_.endsInPartialPack() && range.last >= map_.packs() - 1)
    pack.lanesInRow = e_.ascending(pack.firstColumn, map_.width) < map_.columns;

  if (!edge) {
    for (const Source &source : sources_)
      request.pieces.push_back(loadPieces(source, index));
    return request;
  }
  auto each = [&](auto read) { return llvm::map_to_vector(sources_, read); };
  const Val interior =
      (index - interior_.first) < std::max(0, interior_.last - interior_.first + 1);
  const Vals packs = e_.ifElse(
      interior,
      [&] {
        return each([&](auto &source) { return assemble(source, loadPieces(source, index)); });
      },
      [&] { return each([&](auto &source) { return loadMasked(source, pack); }); });
  for (const Val whole : packs)
    request.pieces.push_back({whole});
  return request;
}

Vals PackReader::loadPieces(const Source &source, Val index) {
  row::LoadPackOp load = source.load;
  auto read = [&](VectorType type, Val column) {
    return e_.make<vector::LoadOp>(type, load.getBuffer(), ValueRange{load.getRow(), column},
                                   /*nontemporal=*/false, llvm::Align(wideAlignment(type)));
  };
  const Val firstColumn = index.toIndex() * map_.width;
  if (!source.misalignment.exists())
    return {read(load.getType(), firstColumn)};
  auto type = VectorType::get(source.pieceWidth, load.getType().getElementType());
  const Val start = firstColumn - source.misalignment.toIndex();
  Vals pieces;
  for (int offset = 0; offset <= map_.width; offset += source.pieceWidth)
    pieces.push_back(read(type, start + offset));
  return pieces;
}

Val PackReader::assemble(const Source &source, const Vals &pieces) {
  if (pieces.size() == 1)
    return pieces.front();
  Type element = pieces.front().elementType();
  const Val distance = source.misalignment * bytesOf(element);
  return e_.vector(shiftWords(pieces, distance, bytesOf(element))).bitcast(element);
}

Val PackReader::loadMasked(const Source &source, const Pack &pack) {
  row::LoadPackOp load = source.load;
  const Val mask = e_.ascending(pack.firstColumn, map_.width) < map_.columns;
  const Val column = pack.firstColumn.toIndex();
  return e_.make<vector::MaskedLoadOp>(load.getType(), load.getBuffer(),
                                       ValueRange{load.getRow(), column}, mask,
                                       e_.constant(load.getType(), 0));
}

Pack PackReader::evaluate(Request request) {
  Pack &pack = request.pack;
  pack.values.map(sweep_.getColumn(), pack.firstColumn.get());
  for (auto [source, pieces] : llvm::zip_equal(sources_, request.pieces))
    pack.values.map(source.load.getResult(), assemble(source, pieces).get());
  for (Operation &op : *sweep_.getBody())
    if (!isa<row::LoadPackOp>(op) && !row::isAccumulator(&op))
      e_.clone(op, pack.values);
  return std::move(pack);
}

} // namespace samp::compiler
