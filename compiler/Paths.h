// The ways through the sampler and selection. A module with the attribute `row.marks_paths` gets
// one more result, [1, kPaths.size()] i32, in which its kernels set the entries of those they take.
#pragma once

#include <array>
#include <string_view>

namespace samp::compiler {

inline constexpr auto kPaths = std::to_array<std::string_view>({
    "sampler: a greedy row",
    "sampler: an invalid row",
    "sampler: a race with no filter",
    "sampler: a race among the best 64",
    "sampler: a race in a narrowed row",
    "sampler: weighing what min_p or top_k keeps",
    "sampler: a draw checked on the row",
    "sampler: a draw that needs no check",
    "sampler: a draw checked on top_k's list",
    "sampler: a third round",
    "sampler: the end among the best 64",
    "sampler: the end by a search for mass",
    "truncate: a draw from the best 64",
    "truncate: a draw from the row",
    "truncate: a count in the best 64",
    "truncate: a count in the row",
    "verifier: an accepted draft",
    "verifier: a draw from what is left",
    "verifier: what is left of the best 64",
    "warp: a sorting network",
    "warp: counting lanes",
    "warp: a threshold",
    "warp: the network after a threshold",
    "guess: a threshold",
    "guess: a thread with many candidates",
    "guess: a bound from a sample",
    "guess: a bracket from a sample",
    "search: the list",
    "search: a list that overflowed",
    "search: a guess that was too high",
    "search: a guess that was too low",
    "search: a second miss",
    "sort: thinning a list",
    "sort: even buckets",
    "sort: sampled buckets",
    "sort: column order",
    "sort: column order by leading bits",
    "short range: radix in registers",
    "short range: ties",
});

} // namespace samp::compiler
