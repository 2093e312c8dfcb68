#include "compiler/samp/sampler/Steps.h"

#include "compiler/emit/MarkPath.h"

using namespace mlir;

namespace samp::compiler {

Val defineRow(Emitter &e, int64_t columns, Type element, function_ref<Val(Val)> entry) {
  auto op = row::DefineOp::create(e, row::ValuesType::get(e.getContext(), columns, element));
  const OpBuilder::InsertionGuard guard(e);
  Block *body = e.createBlock(&op.getBody(), {}, e.getI32Type(), e.getLoc());
  row::EntryOp::create(e, entry(e(body->getArgument(0))), Value());
  return e(op.getResult());
}

SamplerSteps::SamplerSteps(Val logits, Val words, Val temperature, const Filters &filters)
    : columns(cast<row::ValuesType>(logits.type()).getColumns()) {
  Emitter &e = logits.emitter();
  allowed = words.exists() ? e.make<row::MaskOp>(logits, words) : logits;
  auto statistics = row::StatisticsOp::create(e, allowed, temperature, filters.topK, filters.topP,
                                              filters.minP, filters.joint);
  valid = e(statistics.getValid());
  greedy = e(statistics.getGreedy());
  best = e(statistics.getBest());
  kept = e.make<row::KeptPrefixOp>(statistics.getStatistics());
}

Val SamplerSteps::draw(Val seed, Val position, Stream stream) const {
  return kept.emitter().make<row::DrawOp>(kept, seed, position, static_cast<uint32_t>(stream));
}

Val SamplerSteps::probabilities() const {
  Emitter &e = kept.emitter();
  return e.make<row::ProbabilitiesOp>(row::ValuesType::get(e.getContext(), columns, e.getF32Type()),
                                      kept);
}

Val SamplerSteps::greedyToken() const {
  Emitter &e = kept.emitter();
  markPath(e, "sampler: a greedy row", valid);
  return e.ifElse(
      valid, [&] { return Vals{best}; },
      [&] {
        markPath(e, "sampler: an invalid row");
        // The best of such a row is its first NaN, and 0 if it has none.
        const Val first = e.make<row::AtOp>(allowed, e.i32(0));
        return Vals{select(first.equals(-kInfinity), best, 0)};
      })[0];
}

Val SamplerSteps::token(Val seed, Val position, Stream stream) const {
  return kept.emitter().ifElse(
      greedy, [&] { return Vals{greedyToken()}; },
      [&] { return Vals{draw(seed, position, stream)}; })[0];
}

} // namespace samp::compiler
