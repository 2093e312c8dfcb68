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
    "prefix: a search of a narrow row",
    "prefix: a search of the bracket",
    "prefix: a second bracket",
    "prefix: a search of a wide row",
    "selection: network",
    "selection: counting lanes",
    "selection: a bar in registers",
    "selection: the network after such a bar",
    "selection: threshold",
    "selection: a crowded thread",
    "selection: thinning a list",
    "selection: estimate",
    "selection: second guess",
    "selection: radix after threshold",
    "selection: radix after a second guess",
    "selection: even buckets",
    "selection: sampled buckets",
    "selection: sifting",
    "selection: ties in sifting",
    "selection: column order",
    "selection: column order by leading bits",
});

} // namespace samp::compiler
