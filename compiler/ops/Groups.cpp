// `group_sum` and `group_topk`. The shape alone decides who takes a group, so that a sum has the
// same bits under every schedule.

#include "compiler/emit/Order.h"
#include "compiler/kernel/Fallback.h"
#include "compiler/kernel/Heuristics.h"
#include "compiler/kernel/Schedule.h"
#include "compiler/ops/Model.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// The results of one op that shared memory holds beside the largest selection.
constexpr int64_t kMaxKept = 4096;
/// Above these, a thread takes longer for a group than the team does for a sweep.
constexpr int64_t kMaxStepsOfThread = 256;
/// With this many groups, each thread of a block has one.
constexpr int64_t kManyGroups = 256;

enum class Method : uint8_t {
  /// A thread loops over a group wherever one of its results is needed.
  OnDemand,
  /// The same, once for each result, which is then kept.
  Thread,
  /// Neighbouring lanes hold a group, in a sweep over the whole row.
  Lanes,
  /// The team sweeps one group after the other.
  Team,
};

struct Groups {
  RowEvaluator &row;
  Value x;
  int64_t count;
  /// The results of each.
  int64_t k;
  /// Whether only the rows in which a rewrite is in doubt need them.
  bool areRare = false;

  [[nodiscard]] int64_t size() const { return ir::columnsOf(x) / count; }

  [[nodiscard]] Method method() const {
    // Two entries cost no more than the barrier that would publish their result.
    if (size() <= 2 || k == 0 || count * k > kMaxKept || areRare)
      return Method::OnDemand;
    if (k <= kMaxNetworkK && llvm::isPowerOf2_64(size()) && size() <= row::kMaxGroupSize)
      return Method::Lanes;
    return size() * k <= kMaxStepsOfThread || count >= kManyGroups ? Method::Thread : Method::Team;
  }

  /// A loop over a group's entries, and their columns within it.
  [[nodiscard]] Val fold(Val group, Val initial,
                         function_ref<Val(Val state, Val value, Val column)> step) const {
    // Lanes past a row's end may ask for any group.
    const Val first = min(group, count - 1) * size();
    if (size() == 2) {
      const Val state = step(initial, row.element(x, first), row.e.i32(0));
      return step(state, row.element(x, first + 1), row.e.i32(1));
    }
    return row.kernel.loop(row.e.i32(size()), {initial}, [&](Val column, const Vals &state) {
      return Vals{step(state[0], row.element(x, first + column), column)};
    })[0];
  }

  [[nodiscard]] Val newBuffer(Type element) const {
    return row.e.make<row::NewBufferOp>(simt::sharedArray(element, count * k));
  }

  [[nodiscard]] Val keep(Val buffer, Val first, int64_t columns, const LazyRow &result) const {
    return emitSweep(row.e, columns, [&](Val column) {
      row::KeepOp::create(row.e, result(column), buffer, first);
    })[0];
  }

  /// A buffer of all results, from a function of their place.
  [[nodiscard]] Val keepByThreads(Type element, const LazyRow &result) const {
    const Val buffer = newBuffer(element);
    return keep(buffer, row.e.i32(0), count * k, result);
  }

  /// The same, from what a sweep over each group gives, the group's first column and a rank.
  [[nodiscard]] Val keepByTeam(Type element, function_ref<void(Val value)> accumulate,
                               function_ref<Val(const Vals &, Val first, Val rank)> result) const {
    const Val buffer = newBuffer(element);
    return row.kernel.loop(row.e.i32(count), {buffer}, [&](Val group, const Vals &kept) {
      const Val first = group * size();
      const Vals swept = emitSweepOver(row.e, ir::columnsOf(x), {first, first + size()},
                                       [&](Val column) { accumulate(row.element(x, column)); });
      return Vals{
          keep(kept[0], group * k, k, [&](Val rank) { return result(swept, first, rank); })};
    })[0];
  }
};

Groups groupsOf(ir::GroupSumOp op, RowEvaluator &row) {
  return {row, op.getX(), static_cast<int64_t>(op.getGroups()), 1,
          llvm::any_of(op->getUsers(), isFallback)};
}

Groups groupsOf(ir::GroupTopkOp op, RowEvaluator &row) {
  return {row, op.getX(), static_cast<int64_t>(op.getGroups()), static_cast<int64_t>(op.getK())};
}

Val sumByThread(const Groups &groups, Type type, Val group) {
  return groups.fold(group, groups.row.e.constant(type, 0),
                     [&](Val sum, Val value, Val) { return sum + value.to(type); });
}

Vals sweepSums(ir::GroupSumOp op, RowEvaluator &row) {
  const Groups groups = groupsOf(op, row);
  Type type = ir::elementType(op);
  switch (groups.method()) {
  case Method::OnDemand:
    break;
  case Method::Thread:
    return {
        groups.keepByThreads(type, [&](Val group) { return sumByThread(groups, type, group); })};
  case Method::Lanes:
    return row.sweep(op.getX(), [&](Val value, Val) {
      row::GroupSumOp::create(row.e, value.to(type), static_cast<uint32_t>(groups.size()));
    });
  case Method::Team:
    return {groups.keepByTeam(
        type, [&](Val value) { row::ReduceOp::create(row.e, simt::Combiner::Add, value.to(type)); },
        [](const Vals &sum, Val, Val) { return sum[0]; })};
  }
  return {};
}

Val sum(ir::GroupSumOp op, RowEvaluator &row, Place at) {
  const Vals kept = row.swept(op);
  return kept.empty() ? sumByThread(groupsOf(op, row), ir::elementType(op), at.column)
                      : loadOwn(kept[0], at.column);
}

Values decomposeTopk(ir::GroupTopkOp op, Decomposer &b) {
  Value indices;
  Value values = b.pickFrom(op.getX(), op.getValues().getType(), [&](Value x, TensorType type) {
    auto top = ir::GroupTopkOp::create(b, type, op.getIndices().getType(), x, op.getGroups(),
                                       op.getK(), op.getLargest());
    indices = top.getIndices();
    return Value(top.getValues());
  });
  return {values, indices};
}

/// The column, within its group, of one result. It takes a pass for each rank up to its own, or for
/// each bit of an entry if those are fewer.
Val selectByThread(const Groups &groups, bool largest, Val place) {
  Emitter &e = groups.row.e;
  KernelBuilder &kernel = groups.row.kernel;
  const Order order(ir::elementType(groups.x), !largest);
  const Ranking ranking = Ranking::compact(order, groups.size());
  const Val group = place / groups.k;
  const Val rank = place % groups.k;
  const Val none = e.constant(ranking.type(e), 0);
  auto overEntries = [&](Val initial, function_ref<Val(Val, Val)> step) {
    return groups.fold(group, initial, [&](Val state, Val value, Val column) {
      return step(state, ranking.entry(order.key(value), column));
    });
  };
  if (groups.k <= ranking.bits()) {
    const Vals last = kernel.loop(rank + 1, {none}, [&](Val, const Vals &previous) {
      const Val ceiling = previous[0] - 1;
      return Vals{overEntries(none, [&](Val best, Val entry) {
        return max(best, select(entry <= ceiling, entry, 0));
      })};
    });
    return ranking.position(last[0]);
  }
  const Val top = (none + 1) << (ranking.bits() - 1);
  const Vals found = kernel.loop(e.i32(ranking.bits()), {none}, [&](Val bit, const Vals &known) {
    const Val bound = known[0] | (top >> bit.to(top.type()));
    const Val reaching = overEntries(
        e.i32(0), [&](Val count, Val entry) { return count + (entry >= bound).to(count.type()); });
    return Vals{select(reaching > rank, bound, known[0])};
  });
  return ranking.position(found[0]);
}

/// A sum shows neither the sign of a zero nor the payload of a NaN.
bool isOnlySummed(Value values) {
  return llvm::all_of(values.getUsers(), [](Operation *user) {
    return isa<ir::SumOp, ir::GroupSumOp>(user) ||
           (isa<arith::ExtFOp>(user) && isOnlySummed(user->getResult(0)));
  });
}

/// A buffer of columns or, if nothing needs those, perhaps of values.
Vals sweepTopk(ir::GroupTopkOp op, RowEvaluator &row) {
  const Groups groups = groupsOf(op, row);
  Type i32 = row.e.getI32Type();
  const auto k = static_cast<uint32_t>(groups.k);
  switch (groups.method()) {
  case Method::OnDemand:
    break;
  case Method::Thread:
    return {groups.keepByThreads(
        i32, [&](Val place) { return selectByThread(groups, op.getLargest(), place); })};
  case Method::Lanes:
    return row.sweep(op.getX(), [&](Val value, Val) {
      row::GroupTopKOp::create(row.e, value, static_cast<uint32_t>(groups.size()), k,
                               !op.getLargest(),
                               op.getIndices().use_empty() && isOnlySummed(op.getValues()));
    });
  case Method::Team:
    return {groups.keepByTeam(
        i32,
        [&](Val value) {
          row::TopKOp::create(row.e, value, k, !op.getLargest(), /*unsorted=*/false,
                              /*guard=*/Value());
        },
        [](const Vals &top, Val first, Val rank) { return loadOwn(top[1], rank) - first; })};
  }
  return {};
}

Val selected(ir::GroupTopkOp op, RowEvaluator &row, Place at) {
  const Groups groups = groupsOf(op, row);
  const Vals kept = row.swept(op);
  const Val found = kept.empty() ? selectByThread(groups, op.getLargest(), at.column)
                                 : loadOwn(kept[0], at.column);
  if (found.isFloat() || at.result == op.getIndices())
    return found.to(ir::elementType(at.result));
  return row.element(op.getX(), at.column / groups.k * groups.size() + found);
}

} // namespace

void attachGroups(MLIRContext &context) {
  attachSweep<sweepSums>(context);
  attachEvaluation<sum>(context);
  attachDecomposition<decomposeTopk>(context);
  attachSweep<sweepTopk>(context);
  attachEvaluation<selected>(context);
}

} // namespace samp::compiler
