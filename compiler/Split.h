// Cuts a program into the stages that one shard of its columns runs. No MLIR type appears here.
#pragma once

#include "compiler/Compiler.h"
#include "samp/sharding.h"

namespace samp::compiler {

struct Split {
  enum class Exchange {
    /// Each stage but the last gives a state, and the next takes those of all shards.
    States,
    /// There are no stages. The program needs whole rows, and can run on any share of them.
    Rows,
    /// The same, but it needs all rows at once.
    Columns,
  };

  Exchange exchange = Exchange::States;
  /// A program with a function for each stage.
  std::string text;
  std::vector<std::string> functions;
  /// The i32 words in a row of each state.
  std::vector<int64_t> stateColumns;
  /// The results of which each shard gets its own columns.
  std::vector<int> shardedResults;
  /// The arguments that have the rows of the logits.
  std::vector<int> rowArguments;
  /// The exchanges and their bytes, and what needs whole rows.
  std::string explanation;
};

SAMP_API Result<Split> split(std::string_view text, const Module::Options &options,
                             const Sharding &sharding);

} // namespace samp::compiler
