// One round of messages between the blocks of a team.
//
// A block sends values straight into the shared arrays of others, and a receiver waits for the
// bytes that it expects. That takes a third of the time of a cluster barrier that orders memory,
// which fences all of the GPU. Within one block, a message is a store and the wait is a barrier.
#pragma once

#include "compiler/gpu/Team.h"

namespace samp::compiler {

class Exchange {
public:
  /// The receivers are all blocks, or only the first.
  Exchange(Team &team, bool toAll);

  [[nodiscard]] int receivers() const { return receivers_; }

  /// Announces that each receiver gets `count` more entries of an array. Every thread must call it
  /// before any sends them.
  void expect(Val array, const Operand &count);
  /// Makes `receive` a barrier even if nothing is sent, for what the block has stored by itself.
  void expectBarrier();
  /// A barrier for what the merges stored before any of them published, unless it has had one.
  void awaitStores();
  /// Runs `publish` if the condition holds, which it must in all blocks or none. Gives its i32, or
  /// 0.
  Val onlyIf(Val condition, llvm::function_ref<Val()> publish);
  void send(Val value, Val array, const Operand &position, const Operand &block);
  /// Waits for all that was announced, if anything was, and ends with a block barrier. It is for
  /// every thread of the receivers.
  void receive();

private:
  void open();

  Team &team_;
  Emitter &e_;
  bool crossesBlocks_;
  bool hasAwaitedStores_ = false;
  int receivers_;
  Val mailbox_;
  Val bytes_;
};

} // namespace samp::compiler
