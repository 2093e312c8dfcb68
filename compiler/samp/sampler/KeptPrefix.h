// Every filter keeps a prefix of the order. For most rows it ends among the listed entries. For the
// others, a `row.prefix` finds where.
#pragma once

#include "compiler/samp/sampler/Statistics.h"

namespace samp::compiler {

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

  /// The prefix itself, its mass, and the regions that it may have entries in.
  struct Exact {
    Prefix prefix;
    Val mass;
    Val regions;
    /// Whether all of it is on the shortlist.
    Val isListed;
  };

  explicit KeptPrefix(const Statistics &statistics);

  /// Runs `listed` if the shortlist is complete. If not, or if no filter is on, runs `unlisted`
  /// with the list's mass.
  Vals branchOnShortlist(llvm::function_ref<Vals(const Shortlist &)> listed,
                         llvm::function_ref<Vals(Val)> unlisted, const Vals &placeholders) const;
  [[nodiscard]] Val isKept(const Shortlist &list, Val rank) const;
  /// What min-p keeps, and top-k where its end has to be known.
  [[nodiscard]] Prefix beforeTopP() const;
  /// Whether that may be less than the whole row.
  [[nodiscard]] Val isShortened() const { return statistics.appliesTopK | settings_.usesMinP; }
  /// The mass that top-p has to reach, given the mass of that prefix.
  [[nodiscard]] Val targetWithin(Val mass) const;
  [[nodiscard]] Exact exact(bool findsRegions = false) const;

  const Statistics &statistics;

private:
  [[nodiscard]] Prefix minPPrefix() const;
  [[nodiscard]] Shortlist shortlist() const;
  [[nodiscard]] Val passesBeforeTopP(Val rank) const;
  [[nodiscard]] Exact bySearch() const;

  Emitter &e_;
  const Settings &settings_;
  Prefix minP_;
};

} // namespace samp::compiler
