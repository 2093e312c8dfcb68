// Every filter keeps a prefix of the order. For most rows it ends among the listed entries. For the
// others, a radix search finds where.
#pragma once

#include "compiler/samp/sampler/Statistics.h"

namespace samp::compiler {

/// The entries above a value, and those equal to it whose column is below a limit.
struct Prefix {
  Val value;
  Val limit;

  [[nodiscard]] Val holds(Val logit, Val column) const;
  [[nodiscard]] Prefix intersect(const Prefix &other) const;
  /// The logits, with -inf for those that it does not hold.
  [[nodiscard]] LazyRow keep(const LazyRow &logit) const;
};

/// A row's settings. Each may not exist.
struct Filters {
  Val topK;
  Val topP;
  Val minP;
  bool joint = false;
};

class KeptPrefix {
public:
  /// The filters, applied to the best entries.
  struct Shortlist {
    /// The running mass of the entries that min-p and top-k keep.
    Val masses;
    /// The mass that top-p has to reach.
    Val target;
    /// Whether every kept entry is on the list.
    Val complete;
  };

  /// What top-p starts from: a prefix with its masses, and the mass to reach.
  struct Base {
    Prefix prefix;
    Vals masses;
    Val target;
  };

  /// The prefix itself, and its mass.
  struct Exact {
    Prefix prefix;
    Val mass;
  };

  KeptPrefix(const Statistics &statistics, const Filters &given);

  /// Runs `listed` if the shortlist is complete. If not, or if no filter is on, runs `unlisted`
  /// with the list's mass.
  Vals branchOnShortlist(llvm::function_ref<Vals(const Shortlist &)> listed,
                         llvm::function_ref<Vals(Val)> unlisted, const Vals &placeholders) const;
  [[nodiscard]] Val isKept(const Shortlist &list, Val rank) const;
  /// Applies min-p, and top-k where `appliesTopK` holds.
  [[nodiscard]] Base base(Val appliesTopK) const;
  [[nodiscard]] Exact exact() const;

  const Statistics &statistics;
  /// With the value that turns a filter off where it does not exist.
  Filters filters;
  /// Whether each is on for this row.
  Val usesTopK, usesTopP, usesMinP;

private:
  [[nodiscard]] Prefix minPPrefix() const;
  [[nodiscard]] Shortlist shortlist() const;
  [[nodiscard]] Val passesBeforeTopP(Val rank) const;
  [[nodiscard]] Prefix shorten(const Prefix &prefix, Val when, Val target, bool byMass) const;

  Emitter &e_;
  Prefix minP_;
};

} // namespace samp::compiler
