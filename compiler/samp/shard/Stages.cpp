// Each accumulator over sharded columns ends a stage, and is merged in the next. All go as late as
// they can, so that those which wait for another, as a rank does for its token's logit, still share
// a read with the rest.

#include "compiler/samp/shard/Stages.h"

#include "compiler/Passes.h"
#include "compiler/RowUses.h"
#include "compiler/samp/Extents.h"
#include "compiler/samp/Interfaces.h"
#include "compiler/samp/shard/Candidates.h"
#include "compiler/samp/shard/States.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace samp::compiler {

#define GEN_PASS_DEF_SAMPSPLIT
#include "compiler/Passes.h.inc"

namespace {

/// Gives all tensors of one extent the same rows, after which no `row.cast` is needed.
void unifyRows(func::FuncOp function, const Extents &extents) {
  auto unify = [&](Value value) {
    if (auto type = dyn_cast<RankedTensorType>(value.getType())) {
      SmallVector<int64_t> shape(type.getShape());
      shape[0] = extents.sizes()[extents.of(value)].value_or(ShapedType::kDynamic);
      value.setType(type.clone(shape));
    }
  };
  llvm::for_each(function.getArguments(), unify);
  for (Operation &op : function.front())
    llvm::for_each(op.getResults(), unify);
  for (row::CastOp cast : llvm::make_early_inc_range(function.getOps<row::CastOp>())) {
    cast.getY().replaceAllUsesWith(cast.getX());
    cast.erase();
  }
}

class StageBuilder {
public:
  StageBuilder(func::FuncOp program, const Layout &layout, const Extents &extents, int rows)
      : program_(program), layout_(layout), extents_(extents), rows_(rows) {
    for (Operation &op : llvm::reverse(program.front()))
      place(&op);
  }

  void build(Split &split) {
    for (int left = exchanges_; left >= 0; --left) {
      func::FuncOp stage = declare(exchanges_ - left);
      ShardBuilder b(layout_, program_, stage);
      receive(b, stage.getArguments().drop_front(program_.getNumArguments()), left);
      const Values results = left > 0 ? Values{send(b, left)} : finish(b);
      func::ReturnOp::create(b, program_.getLoc(), results);
      stage.setType(b.getFunctionType(stage.front().getArgumentTypes(), ValueRange(results)));
      split.functions.push_back(stage.getName().str());
      if (left > 0) {
        state_ = ir::tensorType(results.front());
        stage.setResultAttr(0, ir::kNameAttr, b.getStringAttr("state"));
        split.stateColumns.push_back(state_.getDimSize(1));
      } else if (ArrayAttr attributes = program_.getAllResultAttrs()) {
        stage.setAllResultAttrs(attributes);
      }
    }
  }

private:
  /// Counted in the exchanges that are still to come.
  struct Need {
    int first = 0;
    int last = 0;
  };

  /// Whether an op is computed once, and its results travel on in the states. Others are cheaper to
  /// compute again.
  [[nodiscard]] bool isCarried(Operation *op) const {
    return layout_.isMerged(op) ||
           (isa<SweptOp>(op) && ir::tensorType(op->getResult(0)).getRank() == 1 &&
            extents_.of(op->getResult(0)) == rows_);
  }

  /// Its users are placed already.
  void place(Operation *op) {
    Need ofOperands = needs_.lookup(op);
    if (isCarried(op))
      ofOperands.last = ofOperands.first;
    if (layout_.isMerged(op))
      exchanges_ = std::max(exchanges_, ++ofOperands.first);
    for (Value operand : op->getOperands()) {
      Need &need = needs_.try_emplace(operand.getDefiningOp(), ofOperands).first->second;
      need = {std::max(need.first, ofOperands.first), std::min(need.last, ofOperands.last)};
    }
  }

  func::FuncOp declare(int number) {
    OpBuilder b(program_);
    SmallVector<Type> types;
    SmallVector<DictionaryAttr> attributes;
    program_.getAllArgAttrs(attributes);
    for (Value argument : program_.getArguments())
      types.push_back(layout_.sharded.contains(argument)
                          ? TensorBuilder::matrix(argument, layout_.own().width)
                          : argument.getType());
    for (size_t shard = 0; state_ && shard < layout_.shards.size(); ++shard) {
      types.push_back(state_);
      attributes.push_back(b.getDictionaryAttr(
          b.getNamedAttr(ir::kNameAttr, b.getStringAttr("state_of_shard" + Twine(shard)))));
    }
    auto stage = func::FuncOp::create(
        b, program_.getLoc(), llvm::formatv("{0}_stage{1}", program_.getName(), number).str(),
        b.getFunctionType(types, {}), {}, attributes);
    stage.addEntryBlock();
    return stage;
  }

  void receive(ShardBuilder &b, ValueRange states, int left) {
    for (auto &[op, fields] : sent_) {
      b.setLoc(op->getLoc());
      const States received(b, states, fields);
      Values results;
      if (needs_.lookup(op).first == left)
        results = cast<MergedOp>(op).merge(b, received);
      for (Value result : op->getResults()) {
        const unsigned index = cast<OpResult>(result).getResultNumber();
        b.define(result, results.empty() ? received.of(0, index) : results[index]);
      }
    }
    sent_.clear();
  }

  Value send(ShardBuilder &b, int left) {
    StateWriter state(b);
    for (Operation &op : program_.front()) {
      const Need need = needs_.lookup(&op);
      b.setLoc(op.getLoc());
      if (layout_.isMerged(&op) && need.first == left - 1)
        sent_.emplace_back(&op, state.add(cast<MergedOp>(op).partial(b)));
      else if (isCarried(&op) && need.first >= left && need.last < left)
        sent_.emplace_back(&op, state.add(llvm::map_to_vector(
                                    op.getResults(), [&](Value each) { return b.whole(each); })));
    }
    return state.finish();
  }

  Values finish(ShardBuilder &b) {
    const Layout::Shard &shard = layout_.own();
    Values results;
    for (Value value : program_.front().getTerminator()->getOperands()) {
      const double padding = Decomposer::isNormalized(value) ? -kInfinity : 0;
      if (!layout_.spansRow(value)) {
        results.push_back(b.whole(value));
      } else if (shard.columns == 0) {
        results.push_back(b.filled(TensorBuilder::matrix(value, shard.width), padding));
      } else {
        results.push_back(b.local(value, shard.width));
        if (shard.columns == shard.width)
          continue;
        Value column =
            b.make<ir::ColumnIndexOp>(TensorBuilder::matrix(value, shard.width, b.getI32Type()));
        results.back() =
            b.select(b.below(column, static_cast<double>(shard.columns)), results.back(), padding);
      }
    }
    return results;
  }

  func::FuncOp program_;
  const Layout &layout_;
  const Extents &extents_;
  /// The extent of the logits.
  int rows_;
  int exchanges_ = 0;
  DenseMap<Operation *, Need> needs_;
  /// What the last stage put into its state, and the type of that.
  SmallVector<std::pair<Operation *, SmallVector<Field>>> sent_;
  TensorType state_;
};

/// Whether the program gives the same for a share of its rows.
bool hasIndependentRows(func::FuncOp function, const Extents &extents, int rows) {
  auto mixesRows = [&](Operation &op) {
    auto evaluated = dyn_cast<EvaluatedOp>(op);
    auto described = dyn_cast<ir::DescribedOp>(op);
    return (described && rowUsesOf(described.getSpec()).mixesRows) ||
           (evaluated && evaluated.indexing() == Indexing::ViewAcrossRows &&
            extents.of(op.getOperand(0)) == rows);
  };
  return !extents.sizes()[rows] && llvm::none_of(function.front(), mixesRows) &&
         llvm::all_of(function.front().getTerminator()->getOperands(),
                      [&](Value result) { return extents.of(result) == rows; });
}

std::string explain(const Split &split, const Layout &layout, int64_t bytesPerColumn,
                    Operation *obstacle) {
  const size_t shards = layout.shards.size();
  const int64_t own = layout.own().columns * bytesPerColumn;
  std::string text = llvm::formatv("shard {0} of {1}: {2} of {3} columns, {4} bytes a row\n",
                                   layout.index, shards, layout.own().columns, layout.total, own);
  for (auto [index, columns] : llvm::enumerate(split.stateColumns))
    text += llvm::formatv("exchange {0}: an all-gather of {1} bytes a row from each shard\n",
                          index + 1, 4 * columns);
  if (!obstacle)
    return split.stateColumns.empty() ? text + "no exchange\n" : text;
  text += llvm::formatv("{0} needs whole rows{1}\n", obstacle->getName().stripDialect(),
                        isa<ir::SampleOp, ir::RejectRandomOp>(obstacle)
                            ? ", unless it has a top_k with a bound of at most 64"
                            : "");
  if (split.exchange == Split::Exchange::Columns)
    return text + llvm::formatv("exchange 1: an all-gather of those {0} bytes a row\n", own).str();
  return text + llvm::formatv("exchange 1: an all-to-all that sends those {0} bytes of each row to "
                              "one shard\nexchange 2: an all-gather of the results, or an "
                              "all-to-all for those as wide as the logits\n",
                              own)
                    .str();
}

struct SampSplit : impl::SampSplitBase<SampSplit> {
  using Base::Base;

  void runOnOperation() override {
    const Sharding sharding{.widths = *widths, .index = index, .maxTopK = maxTopK};
    for (func::FuncOp function : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (const Status status = Layout::check(function, sharding); !status.ok()) {
        function.emitError(status.message());
        return signalPassFailure();
      }
      const std::optional<Split> split = splitIntoStages(function, sharding);
      if (split && split->exchange != Split::Exchange::States)
        function.emitError(split->explanation);
      if (!split || split->exchange != Split::Exchange::States)
        return signalPassFailure();
    }
  }
};

} // namespace

std::optional<Split> splitIntoStages(func::FuncOp function, const Sharding &sharding) {
  FailureOr<Extents> extents = Extents::infer(function);
  if (failed(extents))
    return std::nullopt;
  unifyRows(function, *extents);
  chooseFromCandidates(function, Layout::of(function, sharding), sharding.maxTopK);
  const Layout layout = Layout::of(function, sharding);
  extents = Extents::infer(function);
  if (failed(extents))
    return std::nullopt;

  Split split;
  const int rows = extents->of(function.getArgument(sharding.arguments.front()));
  int64_t bytesPerColumn = 0;
  for (BlockArgument argument : function.getArguments()) {
    if (extents->of(argument) == rows)
      split.rowArguments.push_back(static_cast<int>(argument.getArgNumber()));
    if (layout.sharded.contains(argument) && extents->of(argument) == rows)
      bytesPerColumn += llvm::divideCeil(ir::elementType(argument).getIntOrFloatBitWidth(), 8);
  }
  for (OpOperand &result : function.front().getTerminator()->getOpOperands())
    if (layout.spansRow(result.get()))
      split.shardedResults.push_back(static_cast<int>(result.getOperandNumber()));

  const auto obstacle = llvm::find_if(function.front(), [&](Operation &op) {
    // A state has the rows of the logits.
    return layout.needsWholeRows(&op) ||
           (layout.isMerged(&op) && extents->of(op.getResult(0)) != rows);
  });
  if (obstacle != function.front().end()) {
    split.exchange = hasIndependentRows(function, *extents, rows) ? Split::Exchange::Rows
                                                                  : Split::Exchange::Columns;
    split.explanation = explain(split, layout, bytesPerColumn, &*obstacle);
    return split;
  }
  StageBuilder(function, layout, *extents, rows).build(split);
  split.explanation = explain(split, layout, bytesPerColumn, nullptr);
  function.erase();
  return split;
}

} // namespace samp::compiler
