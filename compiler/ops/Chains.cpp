// `reject_greedy` and `reject_random`. A team of lanes takes a request, and masked lanes its
// drafts.

#include "compiler/emit/MarkPath.h"
#include "compiler/kernel/SweepShape.h"
#include "compiler/ops/Model.h"
#include "compiler/samp/Ragged.h"
#include "compiler/samp/sampler/Statistics.h"
#include "compiler/samp/sampler/Steps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace samp::compiler {
namespace {

/// Verifies a chain of drafts for each request. What needs a row of logits is a first kernel with
/// a team for each draft. It leaves its *verdict* in the draft's own place of `tokens`, so no
/// scratch is needed. A second kernel finds where each chain stops.
class Chain {
public:
  /// One position of a request's chain.
  struct Link {
    Val position;
    Val row;
    /// Whether the request has a draft there. If not, nothing of it may be read.
    Val drafted;
  };

  /// What the chain does at a link: the token it emits, and whether it goes on or has failed.
  struct Outcome {
    Val token;
    Val accepted;
    Val failed;
  };

  template <class Op>
  Chain(ProgramState &program, Op op, int tokens, Value isGreedy = {})
      : program_(program), op_(op), draft_(op.getDraft()), bonus_(op.getBonus()),
        offsets_(op.getOffsets()), isGreedy_(isGreedy), maxDraft_(op.getMaxDraftAttr().getInt()),
        tokens_(tokens) {}

  using Judge = function_ref<Val(KernelBuilder &, RowEvaluator &, Val request, const Link &)>;
  void buildVerdicts(Judge judge) {
    if (maxDraft_ == 0)
      return;
    KernelBuilder kernel(program_, op_->getLoc(), program_.extents.of(offsets_), maxDraft_,
                         "judges each draft by its row of logits");
    Emitter &e = kernel.emitter();
    const Val request = kernel.index() / maxDraft_;
    const Val position = (kernel.index() % maxDraft_).to(e.getI32Type());
    const Link link = Request(*this, kernel, request).at(position);
    row::ExitIfOp::create(e, ~link.drafted);
    RowEvaluator row(kernel, link.row);
    const Val verdict = judge(kernel, row, request, link);
    kernel.store(verdict.signedTo(ir::elementType(op_->getResult(0))), tokens_, request, position);
  }

  Val verdict(KernelBuilder &kernel, const Link &link) const {
    return kernel.load(tokens_, kernel.index(), link.position, link.drafted);
  }

  void buildWalk(std::optional<int> valid,
                 function_ref<Outcome(KernelBuilder &, const Link &)> outcome) {
    KernelBuilder kernel(program_, op_->getLoc(), program_.extents.of(offsets_), 1,
                         "walks each request's drafts, which span several rows");
    Emitter &e = kernel.emitter();
    Type token = ir::elementType(op_->getResult(0));
    const Val bonus = kernel.read(bonus_, kernel.index()).signedTo(token);
    const Request request(*this, kernel, kernel.index());

    // Twice the first position that is not accepted, plus one unless it failed.
    const Val stop = emitSweep(e, maxDraft_, [&](Val position) {
      const Link link = request.at(position);
      const Outcome result = outcome(kernel, link);
      Val code = position * 2 + 1;
      if (result.failed.exists())
        code = code - (link.drafted & result.failed).to(e.getI32Type());
      row::ReduceOp::create(e, simt::Combiner::Min,
                            select(~(link.drafted & result.accepted), code, -1));
    })[0];
    emitSweep(e, maxDraft_ + 1, [&](Val position) {
      const Link link = request.at(position);
      const Val emitted = select(link.drafted, outcome(kernel, link).token.signedTo(token), bonus);
      kernel.store(select(request.valid & (position <= stop / 2), emitted, -1), tokens_,
                   kernel.index(), position);
    });
    if (valid)
      kernel.store(request.valid & (stop % 2).differs(0), *valid, kernel.index(), e.i32(0));
  }

private:
  /// The team of a request that is not greedy exits.
  struct Request {
    Val begin;
    /// An i32, and zero unless `valid`.
    Val length;
    Val valid;

    Request(const Chain &chain, KernelBuilder &kernel, Val index) {
      Emitter &e = kernel.emitter();
      const Segment segment(kernel, chain.offsets_, index, kernel.rowsOf(chain.draft_));
      const Val size = segment.end - segment.begin;
      begin = segment.begin;
      valid = segment.wellFormed & (size <= chain.maxDraft_);
      length = select(valid, size, 0).to(e.getI32Type());
      if (chain.isGreedy_)
        row::ExitIfOp::create(e, ~kernel.read(chain.isGreedy_, index));
    }

    [[nodiscard]] Link at(Val position) const {
      return {position, begin + position.toIndex(), position < length};
    }
  };

  ProgramState &program_;
  Operation *op_;
  Value draft_;
  Value bonus_;
  Value offsets_;
  Value isGreedy_;
  int64_t maxDraft_;
  int tokens_;
};

bool hasLogits(ir::RejectGreedyOp op) { return ir::tensorType(op.getTarget()).getRank() == 2; }

/// Verifying from logits reads only the rows that requests own, and needs no scratch.
Values decomposeGreedy(ir::RejectGreedyOp op, Decomposer &b) {
  auto first = op.getTarget().getDefiningOp<ir::ArgmaxOp>();
  op.getTargetMutable().assign(
      b.innermost(first && first->hasOneUse() ? Value(first.getX()) : Value(op.getTarget())));
  return {};
}

bool inlinesTarget(ir::RejectGreedyOp op, OpOperand &operand) {
  return hasLogits(op) && &operand == &op.getTargetMutable();
}

void buildGreedy(ir::RejectGreedyOp op, ProgramState &program, ArrayRef<int> buffers) {
  if (op.getIsGreedy())
    prefill(program, op, buffers[0]);
  Chain chain(program, op, buffers[0], op.getIsGreedy());
  if (hasLogits(op))
    chain.buildVerdicts([&](KernelBuilder &, RowEvaluator &row, Val, const Chain::Link &) {
      return row.argmax(op.getTarget());
    });
  chain.buildWalk(std::nullopt, [&](KernelBuilder &kernel, const Chain::Link &link) {
    Type i64 = kernel.emitter().getI64Type();
    const Val id = kernel.read(op.getDraft(), link.row, link.drafted).signedTo(i64);
    const Val target = hasLogits(op) ? chain.verdict(kernel, link)
                                     : kernel.read(op.getTarget(), link.row, link.drafted);
    const Val matches = id.equals(target.signedTo(i64));
    return Chain::Outcome{target, matches & ~id.isNegative()};
  });
}

/// Accepts a draft with probability min(1, p / q), or recovers from its rejection.
class Verifier {
public:
  Verifier(const SamplerSteps &target, bool hasFilters, Val seed, Val position)
      : target_(target), e_(seed.emitter()), columns_(target.columns),
        mayBeListed_(hasFilters && columns_ > kMaxNarrowColumns), seed_(seed), position_(position) {
  }

  /// The token, and whether it is the draft. A draft of -1 is padding. `draftRow` defines q, which
  /// a greedy row does not need.
  Vals verify(Val draft, function_ref<Val()> draftRow) {
    return e_.ifElse(
        target_.greedy, [&] { return Vals{target_.best, target_.best.equals(draft)}; },
        [&] {
          p_ = target_.probabilities();
          q_ = draftRow();
          const Val column = min(draft, columns_ - 1);
          const Val p = e_.make<row::AtOp>(p_.getProbabilities(), column);
          const Val q = draftProbability(column);
          const Val drafted = both(~draft.isNegative(), q > 0);
          const Val lucky = Random(seed_, position_, Stream::Accept).uniform(e_.i32(0)) * q < p;
          const Val accepted = drafted & (lucky | (p >= q));
          markPath(e_, "verifier: an accepted draft", accepted);
          const Vals token = e_.ifElse(
              accepted, [&] { return Vals{draft}; }, [&] { return Vals{recover(drafted)}; });
          return Vals{token[0], accepted};
        });
  }

private:
  /// It is 0 past the end of a narrower row.
  Val draftProbability(Val column) {
    const int64_t width = cast<row::ValuesType>(q_.type()).getColumns();
    if (width == columns_)
      return e_.make<row::AtOp>(q_, column).to(e_.getF32Type());
    const Val q = e_.make<row::AtOp>(q_, min(column, width - 1)).to(e_.getF32Type());
    return select(column < width, q, 0);
  }

  /// Draws from max(p - q, 0) if it `subtracts` and that has mass, and otherwise from p.
  Val recover(Val subtracts) {
    markPath(e_, "verifier: a draw from what is left", subtracts);
    enum : uint8_t { Token, Subtracts };
    return e_.whileLoop(
        {e_.i32(-1), subtracts}, [](const Vals &state) { return state[Token].isNegative(); },
        [&](const Vals &state) {
          auto fromRow = [&] { return Vals{drawAmong({}, state[Subtracts])}; };
          auto fromList = [&] {
            markPath(e_, "verifier: what is left of the best 64");
            return Vals{drawAmong(e_(p_.getBest()), state[Subtracts])};
          };
          const Vals token =
              mayBeListed_ ? e_.ifElse(e_(p_.getIsListed()), fromList, fromRow) : fromRow();
          return Vals{token[0], e_.i1(false)};
        })[Token];
  }

  /// Among the `listed` columns, or all. Both give one token. It is -1 if subtracting leaves
  /// nothing.
  Val drawAmong(Val listed, Val subtracts) {
    const int64_t count = listed.exists() ? kMaxThresholdK : columns_;
    const Val logits = defineRow(e_, count, e_.getF32Type(), [&](Val place) {
      const Val column = listed.exists() ? e_.make<row::AtOp>(listed, place) : place;
      const Val q = draftProbability(column);
      const Val p = e_.make<row::AtOp>(p_.getProbabilities(), column);
      const Val left = max(p - select(subtracts & (q > 0), q, 0), 0);
      return e_.make<math::LogOp>(left.get(), arith::FastMathFlags::afn);
    });
    const SamplerSteps residual(logits, {}, {}, {}, listed, static_cast<uint32_t>(columns_));
    return e_.ifElse(
        residual.valid, [&] { return Vals{residual.draw(seed_, position_, Stream::Recover)}; },
        [&] { return Vals{select(subtracts, e_.i32(-1), target_.best)}; })[0];
  }

  const SamplerSteps &target_;
  Emitter &e_;
  row::ProbabilitiesOp p_;
  Val q_;
  int64_t columns_;
  bool mayBeListed_;
  Val seed_;
  Val position_;
};

/// A softmax, for which the row is read only if it `isNeeded`.
Val softmaxOf(Val logits, Val temperature, Val isNeeded) {
  Emitter &e = logits.emitter();
  const int64_t columns = cast<row::ValuesType>(logits.type()).getColumns();
  const WeightedRow weighted(e, columns, Temperature(temperature).scale);
  const Vals masses = emitSweep(e, columns, [&](Val column) {
    weighted.accumulate(e.make<row::AtOp>(logits, column), isNeeded);
  });
  const Val normalizer = e.f32(1) / masses[1];
  return defineRow(e, columns, e.getF32Type(), [&](Val column) {
    return exp2(weighted.logWeight(e.make<row::AtOp>(logits, column), masses[0])) * normalizer;
  });
}

/// A verdict is the token if the draft is accepted, -1 for an invalid row, and else -2 - token.
Val judgeRandomly(ir::RejectRandomOp op, KernelBuilder &kernel, RowEvaluator &row, Val request,
                  const Chain::Link &link) {
  Emitter &e = kernel.emitter();
  Type i64 = e.getI64Type();
  RowEvaluator settings(kernel, request);
  const Val start = settings.scalar(op.getPosition()).signedTo(i64);
  const Val seed = settings.scalar(op.getSeed());
  const Val position = start + link.position.to(i64);
  const Val temperature = settings.scalar(op.getTemperature());
  const Filters filters{settings.scalar(op.getTopK()), settings.scalar(op.getTopP()),
                        settings.scalar(op.getMinP()), op.getJoint()};
  const Val id = kernel.read(op.getDraft(), link.row).signedTo(i64);
  const int64_t columns = ir::columnsOf(op.getLogits());
  const Val draft = select(id < columns, id, -1).to(e.getI32Type());
  const SamplerSteps target(row.define(op.getLogits()), row.define(op.getBitmask()), temperature,
                            filters);

  Vals verdict;
  if (Value drafted = op.getDraftProbs() ? op.getDraftProbs() : op.getDraftLogits()) {
    auto draftRow = [&, given = row.define(drafted)] {
      return op.getDraftProbs() ? given : softmaxOf(given, temperature, ~draft.isNegative());
    };
    verdict = Verifier(target, filters.exist(), seed, position).verify(draft, draftRow);
  } else {
    // Against a certain draft, accepting with its probability or else drawing another is one draw.
    const Val token = target.token(seed, position, Stream::Recover);
    verdict = {token, token.equals(draft)};
  }
  const Val code = select(verdict[1], verdict[0], e.i32(-2) - verdict[0]);
  return select(target.valid, code, -1);
}

Values decomposeRandom(ir::RejectRandomOp op, Decomposer &b) {
  op.getLogitsMutable().assign(b.innermost(op.getLogits()));
  return {};
}

/// Only the walk needs these three, for rows that differ from lane to lane.
bool inlinesOthers(ir::RejectRandomOp op, OpOperand &operand) {
  return !llvm::is_contained(
      {&op.getDraftMutable(), &op.getBonusMutable(), &op.getOffsetsMutable()}, &operand);
}

void buildRandom(ir::RejectRandomOp op, ProgramState &program, ArrayRef<int> buffers) {
  Chain chain(program, op, buffers[0]);
  chain.buildVerdicts(std::bind_front(judgeRandomly, op));
  chain.buildWalk(buffers[1], [&](KernelBuilder &kernel, const Chain::Link &link) {
    const Val code = chain.verdict(kernel, link);
    const Val accepted = ~code.isNegative();
    return Chain::Outcome{select(accepted, code, max(~code, 1) - 1), accepted, code.equals(-1)};
  });
}

} // namespace

void attachChains(MLIRContext &context) {
  attachDecomposition<decomposeGreedy>(context);
  attachKernels<buildGreedy, inlinesTarget>(context);
  attachDecomposition<decomposeRandom>(context);
  attachKernels<buildRandom, inlinesOthers>(context);
}

} // namespace samp::compiler
