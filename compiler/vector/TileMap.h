// Which thread of a team takes which packs of a row.
#pragma once

#include "compiler/emit/Emitter.h"

namespace samp::compiler {

/// The packs that a lane takes from a tile, all in flight at once.
inline constexpr int kTileUnroll = 4;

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

  [[nodiscard]] int packs() const { return ceilDiv(columns, width); }
  [[nodiscard]] bool endsInPartialPack() const { return columns % width != 0; }
  [[nodiscard]] int lanes() const { return std::min(threads, simt::kWarpSize); }
  [[nodiscard]] int warps() const { return threads / lanes(); }
  [[nodiscard]] int tiles() const { return ceilDiv(packs(), int64_t{lanes()} * unroll); }
  [[nodiscard]] int streamLength() const { return tiles() * lanes(); }
  /// The most tiles that one warp takes.
  [[nodiscard]] int steps() const { return ceilDiv(tiles(), warps()); }

  /// The tiles of a float sum, which are the same for every team of a warp or more.
  static TileMap forSums(int columns, int width, int threads = simt::kWarpSize) {
    TileMap map{columns, width, threads};
    const int perLane = std::max(1, ceilDiv(map.packs(), map.lanes()));
    map.unroll = threads < simt::kWarpSize ? perLane : std::min(kTileUnroll, perLane);
    return map;
  }
};

} // namespace samp::compiler
