#include "compiler/samp/sampler/Steps.h"

#include "compiler/emit/MarkPath.h"
#include "compiler/kernel/Schedule.h"

using namespace mlir;

namespace samp::compiler {

Val defineRow(Emitter &e, int64_t columns, Type element, function_ref<Val(Val)> entry) {
  auto op = row::DefineOp::create(e, row::ValuesType::get(e.getContext(), columns, element));
  const OpBuilder::InsertionGuard guard(e);
  Block *body = e.createBlock(&op.getBody(), {}, e.getI32Type(), e.getLoc());
  row::EntryOp::create(e, entry(e(body->getArgument(0))), Value());
  return e(op.getResult());
}

SamplerSteps::SamplerSteps(Val logits, Val words, Val temperature, const Filters &filters,
                           Val origins, uint32_t width)
    : columns(cast<row::ValuesType>(logits.type()).getColumns()) {
  Emitter &e = logits.emitter();
  if (words.exists())
    logits = e.make<row::MaskOp>(logits, words);
  auto statistics = row::StatisticsOp::create(
      e, logits, temperature, filters.topK, filters.topP, filters.minP, filters.joint, origins,
      origins.exists() ? e.getI32IntegerAttr(static_cast<int32_t>(width)) : IntegerAttr());
  valid = e(statistics.getValid());
  greedy = e(statistics.getGreedy());
  best = e(statistics.getBest());
  kept = e.make<row::KeptPrefixOp>(statistics.getStatistics());
}

Val SamplerSteps::draw(Val seed, Val position, Stream stream) const {
  return kept.emitter().make<row::DrawOp>(kept, seed, position, static_cast<uint32_t>(stream));
}

row::ProbabilitiesOp SamplerSteps::probabilities() const {
  Emitter &e = kept.emitter();
  const int64_t listed = std::min<int64_t>(columns, kMaxThresholdK);
  return row::ProbabilitiesOp::create(
      e, row::ValuesType::get(e.getContext(), columns, e.getF32Type()),
      row::ValuesType::get(e.getContext(), listed, e.getI32Type()), e.getI1Type(), kept);
}

Val SamplerSteps::token(Val seed, Val position, Stream stream) const {
  return kept.emitter().ifElse(
      greedy,
      [&] {
        markPath(kept.emitter(), "sampler: a greedy row", valid);
        markPath(kept.emitter(), "sampler: an invalid row", ~valid);
        return Vals{select(valid, best, 0)};
      },
      [&] { return Vals{draw(seed, position, stream)}; })[0];
}

} // namespace samp::compiler
