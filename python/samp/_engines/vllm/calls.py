"""Which programs a server can launch, and their arguments. Nothing here imports vLLM."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from samp._engines import MOST_LOGPROBS, samplers
from samp._engines.vllm import blocks, drafter, programs
from samp._engines.vllm.examples import Example, empty_tables
from samp._engines.vllm.programs import (
    BareStep,
    Drafts,
    Edits,
    Form,
    Requests,
    Rows,
    Server,
    Step,
    Tables,
    Verdict,
)

# The parts of vLLM that the plugin takes over. The others need the first.
SAMPLING, VERIFICATION, SCORING = "sampling", "verification", "prompt log-probabilities"
DRAFTING = "drafting"

# A kernel finds a fixed number of the best tokens. The first is vLLM's default limit.
_TOPS = (20, 256, MOST_LOGPROBS)
_FIRST_UNREAD = {
    Edits.NONE: "output_counts",
    Edits.PENALTIES: "allowed_ids",
    Edits.LISTS: "chosen_ids",
    Edits.SAMPLERS: "limits",
    Edits.PENALTIES_AND_SAMPLERS: "limits",
}


class Needs:
    """Bits that say what a request asks for. Plain numbers are quicker than an enum's members."""

    FILTERS = 1
    PENALTIES = 2
    # Allowed ids, biases, or stop ids to hold back.
    LISTS = 4
    LOGPROBS = 8
    # Something that cannot be a part of the one launch.
    STAGES = 16
    # `logprob_token_ids`, which come with LOGPROBS.
    CHOSEN_IDS = 32
    SAMPLERS = 64
    # Bad words or a thinking budget.
    LIMITS = 128
    # These have forms of their own, which run only on their rows.
    SPECIAL = SAMPLERS | LIMITS
    # These pick among the other forms.
    ORDINARY = STAGES - 1


class Forms:
    """The forms that a server's steps take."""

    def __init__(self, server: Server, max_logprobs: int, vocab_size: int) -> None:
        self.server = server
        most = vocab_size if max_logprobs == -1 else min(vocab_size, max(max_logprobs, _TOPS[0]))
        self.tops = sorted({min(each, most) for each in _TOPS})
        self.lists_all = most <= self.tops[-1]
        if server.is_batch_invariant:
            del self.tops[:-1]
        self.by_needs = [self._form_for(needs) for needs in range(Needs.STAGES)]
        # The last does everything, which keeps the warm-up short.
        own = Edits.SAMPLERS, Edits.PENALTIES_AND_SAMPLERS
        self.special = [*map(Form, own)] if server.chain else []
        self.special.append(self.widest(self.tops[0])._replace(edits=Edits.ALL))
        # What verifying random drafts can do. No form describes the tokens after special edits.
        self.drafted_edits = [Edits.NONE, Edits.PENALTIES, Edits.LISTS]
        if not server.shows_filtered:
            self.drafted_edits += [each.edits for each in self.special]

    def special_for(self, needs: int) -> Form:
        if needs & (Needs.LISTS | Needs.LOGPROBS | Needs.LIMITS):
            return self.special[-1]
        return self.special[bool(needs & Needs.PENALTIES)]

    def top_for(self, count: int) -> int | None:
        for top in self.tops:
            if count <= top:
                return top
        return None

    @staticmethod
    def widest(top: int) -> Form:
        """Rare requests share one form that does everything, which keeps the warm-up short."""
        return Form(Edits.LISTS, top=top, has_chosen_ids=True)

    def describing(self, top: int | None) -> Form | None:
        """What tells all that is asked about tokens that are already settled."""
        if top is not None:
            return self.widest(top)
        return Form(Edits.LISTS) if self.server.returns_mask or self.server.counts_nans else None

    def _form_for(self, needs: int) -> Form:
        top = self.tops[0] if needs & Needs.LOGPROBS else None
        if needs & Needs.LISTS:
            return Form(Edits.LISTS) if top is None else self.widest(top)
        edits = Edits.PENALTIES if needs & Needs.PENALTIES else Edits.NONE
        return Form(edits, filters=bool(needs) or self.server.returns_mask, top=top)


class Calls:
    """Binds the programs to some tables: vLLM's for serving, or an example's for the warm-up."""

    def __init__(self, server: Server, tables: Tables) -> None:
        self._server = server
        # Each argument costs host time, whether or not the program reads it.
        self._tables = {
            edits: tables[: Tables._fields.index(name)] for edits, name in _FIRST_UNREAD.items()
        }
        self._tables[Edits.ALL] = tables
        self._with_chosen_ids = tables[: Tables._fields.index("all_tokens")]

    def step(
        self, logits: Any, given: Any, k: int, rows: Rows, form: Form
    ) -> partial[Step | BareStep]:
        server = self._server
        tables = self._with_chosen_ids if form.has_chosen_ids else self._tables[form.edits]
        slot, drafts_before, index, positions, input_ids = rows
        if not server.max_drafts:
            drafts_before = input_ids = None
        arguments = logits, given, k, slot, drafts_before, index, positions, input_ids
        return partial(programs.step, *arguments + tables, server=server, form=form)

    def step_of_some(
        self, logits: Any, picked: Any, k: int, rows: Rows, form: Form
    ) -> partial[Step | BareStep]:
        if not self._server.max_drafts:
            rows = rows._replace(drafts_before=None, input_ids=None)
        arguments = logits, picked, k, *rows, *self._tables[form.edits]
        return partial(programs.step_of_some, *arguments, server=self._server, form=form)

    def edit(self, logits: Any, rows: Rows) -> partial[Any]:
        arguments = logits, *rows, *self._tables[Edits.LISTS]
        return partial(programs.edit, *arguments, server=self._server)

    def draw(self, edited: Any, rows: Rows) -> partial[Any]:
        return partial(programs.draw, edited, *rows, *self._tables[Edits.NONE], server=self._server)

    def accept(self, drawn: Any, requests: Requests, rows: Rows) -> partial[Verdict]:
        arguments = drawn, *requests, *rows, *self._tables[Edits.NONE]
        return partial(programs.accept, *arguments, server=self._server)

    def reject(
        self, logits: Any, drafts: Drafts, number: Any, requests: Requests, rows: Rows, edits: Edits
    ) -> partial[Verdict]:
        """`number` counts the rows."""
        arguments = logits, *drafts, number, *requests, *rows, *self._tables[edits]
        return partial(programs.reject, *arguments, server=self._server, edits=edits)

    def block_ratios(self, logits: Any, drafts: Drafts, number: Any, rows: Rows) -> partial[Any]:
        arguments = logits, *drafts, number, *rows, *self._tables[Edits.NONE]
        return partial(blocks.block_ratios, *arguments, server=self._server)

    def block_draws(
        self, logits: Any, drafts: Drafts, number: Any, rows: Rows, ratios: Any
    ) -> partial[Any]:
        arguments = logits, *drafts, number, ratios, *rows, *self._tables[Edits.NONE]
        return partial(blocks.block_draws, *arguments, server=self._server)

    def block_verdict(self, drawn: Any, requests: Requests, rows: Rows) -> partial[Verdict]:
        arguments = drawn, *requests, *rows, *self._tables[Edits.NONE]
        return partial(blocks.block_verdict, *arguments, server=self._server)

    @staticmethod
    def token_of_each_row(tokens: Any, requests: Requests, rows: Rows) -> partial[Any]:
        arguments = tokens, requests.number, requests.bounds, rows.drafts_before
        return partial(programs.token_of_each_row, *arguments)


def user_samplers(
    edited: Any, rows: Rows, tables: tuple[Any, ...], chain: samplers.Chain, max_drafts: int
) -> partial[Any]:
    """`tables` are `Tables.for_samplers`."""
    return partial(
        programs.user_samplers, edited, *rows, *tables, chain=chain, max_drafts=max_drafts
    )


Named = Iterator[tuple[str, partial[Any]]]


def sampling(forms: Forms, example: Example) -> Named:
    """The slowest to compile come first."""
    calls, logits, rows = Calls(forms.server, example.tables), example.logits, example.rows
    if not forms.server.is_batch_invariant:
        for form in reversed(forms.special):
            call = calls.step_of_some(logits, example.picked, _count(form.top), rows, form)
            yield f"step_of_some({_spelled(form)})", call
        for form in dict.fromkeys([*map(forms.widest, forms.tops[::-1]), *forms.by_needs[::-1]]):
            yield f"step({_spelled(form)})", calls.step(logits, None, _count(form.top), rows, form)
    yield "edit", calls.edit(logits, rows)
    yield "draw", calls.draw(example.edited, rows)
    if chain := forms.server.chain:
        arguments = example.edited, rows, example.tables.for_samplers
        yield "user_samplers", user_samplers(*arguments, chain, forms.server.max_drafts)


def scoring(forms: Forms, example: Example) -> Named:
    """For prompts, and for steps in stages."""
    server, logits = forms.server, example.logits
    scored = example.edited if server.scores_processed else logits
    none = None, None, None
    chosen = example.rows.slot, example.tables.chosen_ids, example.chosen_counts
    cases = {"": (logits, none), ", chosen ids": (scored, chosen)}
    if server.scores_processed:
        cases[", processed"] = scored, none
    if server.is_batch_invariant:
        cases = {", chosen ids": (example.edited, chosen)}
    for top in forms.tops:
        for name, (x, ids) in cases.items():
            arguments = x, example.tokens, _count(top), *ids
            call = partial(programs.score, *arguments, top=top, normalize=server.normalizes)
            yield f"score(top {top}{name})", call


def verification(forms: Forms, example: Example, like: Drafts | None, in_blocks: bool) -> Named:
    """`like` has the types and the width of the drafter's logits, if it draws at random."""
    calls, batch = Calls(forms.server, example.tables), example.with_drafts()
    where = batch.requests, batch.rows
    if like is None:
        yield "accept", calls.accept(batch.drawn, *where)
        return
    drafts = example.drafter(like), batch.row_number
    if in_blocks:
        for name, x in ("", batch.logits), ("(edited)", batch.logits.float()):
            yield f"block_draws{name}", calls.block_draws(x, *drafts, batch.rows, batch.ratios)
            yield f"block_ratios{name}", calls.block_ratios(x, *drafts, batch.rows)
        yield (
            "block_verdict",
            calls.block_verdict(batch.drawn.where(batch.ratios[:, None] < 1, -1), *where),
        )
    else:
        for edits in reversed(forms.drafted_edits):
            yield (
                f"reject({edits.name.lower()})",
                calls.reject(batch.logits, *drafts, *where, edits),
            )
        yield "reject(edited)", calls.reject(batch.logits.float(), *drafts, *where, Edits.NONE)
    yield "token_of_each_row", calls.token_of_each_row(batch.verified, *where)
    for top in None, *forms.tops:
        if form := forms.describing(top):
            call = calls.step(example.logits, example.tokens, _count(top), example.rows, form)
            yield f"step(given tokens, {_spelled(form)})", call


def shipped(
    cols: int, rows: int, device: Any, seed: int = 0, chain: samplers.Chain | None = None
) -> dict[str, partial[Any]]:
    """Every distinct program of some servers that together reach all of `programs`, by name.

    Each has about `rows` rows of bf16 logits. Those for users' samplers need a `chain`.
    """
    import torch

    logits = torch.empty((0, cols), dtype=torch.bfloat16, device=device)
    mapping = logits.new_empty(0, dtype=torch.int32)
    plain = Server(0, False, True, False, False)
    drafting = plain._replace(max_drafts=3)
    showing = plain._replace(scores_processed=True, returns_mask=True, counts_nans=True)
    # As when each rank keeps the drafts of some requests, from a drafter with fewer tokens.
    unusual = drafting._replace(normalizes=False, counts_nans=True, draft_temperature_scale=0.5)
    servers = {
        "default": (plain, 20, None),
        "processed": (showing, -1, None),
        "invariant": (plain._replace(is_batch_invariant=True), 20, None),
        "greedy drafts": (drafting, 20, None),
        "random drafts": (drafting, 20, Drafts(logits, None)),
        "blocks": (drafting, 20, Drafts(logits, None)),
        "scaled drafts": (unusual, 20, Drafts(logits[:, : cols - cols // 64], mapping)),
    }
    if chain is not None:
        servers["samplers"] = plain._replace(chain=chain), 20, None
        servers["samplers and drafts"] = drafting._replace(chain=chain), 20, Drafts(logits, None)
    tables = empty_tables(logits)
    servers["reasoning"] = plain, 20, None
    servers["reasoning and drafts"] = drafting, 20, Drafts(logits, None)
    start, end, forced = (tables.bad_ids.new_zeros(1, length) for length in (1, 2, 5))
    reasoning = tables._replace(start_marker=start, end_marker=end, forced_marker=forced)

    @cache
    def example_for(max_drafts: int, has_chain: bool, reasons: bool) -> Example:
        like = reasoning if reasons else tables
        return Example(logits, like, max_drafts, rows, seed, chain if has_chain else None)

    distinct: dict[str, tuple[str, partial[Any]]] = {}
    for kind, (server, max_logprobs, drafts) in servers.items():
        forms = Forms(server, max_logprobs, cols)
        example = example_for(server.max_drafts, bool(server.chain), "reasoning" in kind)
        named = (
            list(verification(forms, example, drafts, kind == "blocks"))
            if server.max_drafts
            else []
        )
        if server is not unusual:
            named += [*sampling(forms, example), *scoring(forms, example)]
        for name, call in named:
            text = call.func.mlir(*call.args, **call.keywords)  # type: ignore[attr-defined]
            distinct.setdefault(text, (f"{kind}: {name}", call))
    return dict([*distinct.values(), *drafter.shipped(logits, rows, seed)])


def _count(top: int | None) -> int:
    """Fewer than the kernel finds, as requests often ask for."""
    return top - 1 if top else 0


def _spelled(form: Form) -> str:
    words = [
        form.edits and form.edits.name.lower(),
        form.filters and "filters",
        form.top is not None and f"top {form.top}",
        form.has_chosen_ids and "chosen ids",
    ]
    return ", ".join(each for each in words if isinstance(each, str)) or "plain"
