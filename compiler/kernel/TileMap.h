// Which thread of a team takes which packs of a row.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

/// The packs that a lane takes from a tile, all in flight at once.
inline constexpr int kTileUnroll = 4;
inline constexpr int kTilePacks = simt::kWarpSize * kTileUnroll;

/// A slot that a sweep keeps is made of runs of this many columns, whatever the width of its packs.
/// Otherwise the logits' type would decide which token a seed draws.
inline constexpr int kSlotRun = 128;

/// Pack p always holds the columns from p * width on, wherever the row starts in memory.
///
/// The packs form `unroll` equal streams. A *tile* is `lanes` neighbouring packs of each stream,
/// and tiles go to the team's warps in turn. So a warp's loads coalesce, and neighbouring packs go
/// to different threads, which threshold selection needs.
struct TileMap {
  int columns = 0;
  int width = 1;
  /// The threads of the whole team.
  int threads = 1;
  int unroll = 1;
  /// The tiles are padded to a multiple of this.
  int tileMultiple = 1;
  /// The neighbouring lanes whose packs of a tile go into one float sum, if not all.
  int lanesPerSum = 0;

  [[nodiscard]] int packs() const { return ceilDiv(columns, width); }
  [[nodiscard]] bool endsInPartialPack() const { return columns % width != 0; }
  [[nodiscard]] int lanes() const { return std::min(threads, simt::kWarpSize); }
  [[nodiscard]] int warps() const { return threads / lanes(); }
  [[nodiscard]] int tiles() const {
    return ceilDiv(packs(), int64_t{lanes()} * unroll * tileMultiple) * tileMultiple;
  }
  [[nodiscard]] int streamLength() const { return tiles() * lanes(); }
  /// The most tiles that one warp takes.
  [[nodiscard]] int steps() const { return ceilDiv(tiles(), warps()); }

  [[nodiscard]] int sumLanes() const { return lanesPerSum > 0 ? lanesPerSum : lanes(); }

  /// The tiles of a float sum, which are the same for every team of a warp or more.
  static TileMap forSums(int columns, int width, int threads = simt::kWarpSize) {
    TileMap map{columns, width, threads};
    const int perLane = std::max(1, ceilDiv(map.packs(), map.lanes()));
    map.unroll = threads < simt::kWarpSize ? perLane : std::min(kTileUnroll, perLane);
    return map;
  }

  /// The same for a sweep that keeps its slots. A run is a warp's packs of width 4 and half a
  /// warp's of width 8, and the streams have the same columns for both.
  static TileMap forSlots(int columns, int width, int threads = simt::kWarpSize) {
    const int runsPerWarp = simt::kWarpSize * width / kSlotRun;
    return {columns, width, threads, kTileUnroll, 2 / runsPerWarp, kSlotRun / width};
  }
};

} // namespace samp::compiler
