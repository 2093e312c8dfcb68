#include "compiler/samp/sampler/Filters.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace samp::compiler {

Val Prefix::holds(Val logit, Val column) const {
  const Val wide = logit.to(value.type());
  const Val ties = both(wide.equals(value), column < limit);
  return (wide > value) | ties;
}

Prefix Prefix::intersect(const Prefix &other, Val applies) const {
  const Val otherIsShorter = both(holds(other.value, other.limit), applies);
  return {select(otherIsShorter, other.value, value), select(otherIsShorter, other.limit, limit)};
}

LazyRow Prefix::keep(const LazyRow &logit) const {
  return [logit, prefix = *this](Val column) {
    const Val entry = logit(column);
    return select(prefix.holds(entry, column), entry, -std::numeric_limits<double>::infinity());
  };
}

Settings::Settings(Emitter &e, const Filters &given, int64_t columns) : Filters(given) {
  const Val k = given.topK.exists() ? given.topK : e.i32(0);
  usesTopK = k.signedTo(e.getI64Type()) - 1 < columns - 1;
  topK = select(usesTopK, k.to(e.getI32Type()), kAnyColumn);
  topP = given.topP.exists() ? given.topP.to(e.getF32Type()) : e.f32(1);
  minP = given.minP.exists() ? given.minP.to(e.getF32Type()) : e.f32(0);
  usesTopP = topP < 1;
  usesMinP = minP > 0;
}

bool isNever(Val condition) { return matchPattern(condition.get(), m_Zero()); }

} // namespace samp::compiler
