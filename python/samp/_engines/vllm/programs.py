"""vLLM's formulas in vLLM's order, as programs. Nothing here imports it."""

import enum
import math
from typing import Any, NamedTuple

import numpy as np

import samp
from samp._engines import NAN_LOGIT, samplers

_FLOATS = ("temperature", "top_p", "min_p", "repetition", "frequency", "presence")
_INTEGERS = (
    "top_k",
    "allowed_count",
    "bias_count",
    "stop_count",
    "min_length",
    "staged",
    "chosen_count",
    "prefill_length",
)
SETTINGS = np.dtype(
    [("seed", "i8"), *[(each, "f4") for each in _FLOATS], *[(each, "i4") for each in _INTEGERS]]
)

# The columns of `Tables.limits`. All are 0 for a request with no bad words and no budget.
LIMITS = "bad_word_count", "prompt_length", "budget_plus_one"

# vLLM reads a kept set that is longer than this list from the bits. For so many, the compiler
# works on the best 256 entries.
MOST_LISTED_KEPT = 200
# vLLM raises a drafter's scaled temperature to this.
_LEAST_TEMPERATURE = 0.01
_FORCED_LOGIT = 1e9


class Staged(enum.IntEnum):
    """The bits of a setting that the usual forms do not read."""

    # A grammar may leave nothing but stop tokens, which then override min_tokens.
    MAY_STOP_EARLY = 1
    # A thinking budget forces a token by raising its logit.
    MAY_FORCE = 2


class Rows(NamedTuple):
    """Where the rows of logits come from."""

    slot: Any
    # How many rows of the same request come first.
    drafts_before: Any
    # Each row's place among the step's tokens, which have the other two.
    index: Any
    positions: Any
    input_ids: Any


class Tables(NamedTuple):
    """Each has a row for every slot. The first three are views of the same SETTINGS.

    They come in the order of Edits, so that a call can leave out those that it does not read.
    """

    integers: Any
    floats: Any
    seeds: Any
    output_counts: Any = None
    prompt_bits: Any = None
    allowed_ids: Any = None
    bias_ids: Any = None
    biases: Any = None
    stop_ids: Any = None
    # Those of `logprob_token_ids`.
    chosen_ids: Any = None
    # The prompt and the output so far, without drafts.
    all_tokens: Any = None
    # The tensors of a `samplers.Table`.
    sampler_numbers: Any = None
    token_sets: Any = None
    limits: Any = None
    # The bad words lie end to end.
    bad_ids: Any = None
    bad_offsets: Any = None
    # Where the latest start and end of thinking lie in `all_tokens`, or -1.
    last_start: Any = None
    last_end: Any = None
    # These three have one row, for all slots. A server with no reasoning has none.
    start_marker: Any = None
    end_marker: Any = None
    forced_marker: Any = None

    @property
    def for_samplers(self) -> tuple[Any, ...]:
        return self.all_tokens, self.sampler_numbers, self.token_sets


def views_of(words: Any) -> tuple[Any, Any, Any]:
    """The first three Tables, from SETTINGS as a tensor of i32."""
    import torch

    return words, words.view(torch.float32), words.view(torch.int64)[:, 0]


class Requests(NamedTuple):
    """A batch with drafts. A request has a row for each draft and one more."""

    # Its place in the batch.
    number: Any
    slot: Any
    # Where each request's rows start, and where the last one's end.
    bounds: Any


class Drafts(NamedTuple):
    """The logits that drafts were drawn from, with `max_drafts` rows for each request."""

    logits: Any
    # Which rows each slot has, unless it has its own.
    cache_rows: Any


class Server(NamedTuple):
    """What is fixed at start-up."""

    max_drafts: int
    scores_processed: bool
    normalizes: bool
    returns_mask: bool
    counts_nans: bool
    draft_temperature_scale: float = 1.0
    chain: samplers.Chain | None = None
    # Two programs may round a sum differently, so such a server has one for each job: its stages.
    is_batch_invariant: bool = False

    @property
    def shows_filtered(self) -> bool:
        return self.scores_processed or self.returns_mask


class Edits(enum.IntEnum):
    """LISTS includes PENALTIES, and ALL includes all."""

    NONE = 0
    PENALTIES = 1
    LISTS = 2
    # Users' own. They may read a row again, and each time the penalties would cost as much as they.
    SAMPLERS = 3
    # With lists too, a long one would leave the kernel no room for its rewrites.
    PENALTIES_AND_SAMPLERS = 4
    # Bad words and thinking budgets too.
    ALL = 5


class Form(NamedTuple):
    """What a batch needs. Each form has kernels of its own."""

    edits: Edits
    filters: bool = True
    # How many of the best tokens get a score, if any token does.
    top: int | None = None
    has_chosen_ids: bool = False


class Mask(NamedTuple):
    kept_ids: Any
    kept_bits: Any
    kept_count: Any


class Step(NamedTuple):
    tokens: Any
    num_sampled: Any
    num_rejected: Any
    num_nans: Any
    scores: samp.Logprobs | None
    mask: Mask | None


class Verdict(NamedTuple):
    tokens: Any
    num_sampled: Any
    num_rejected: Any


class BareStep(Verdict):
    """A Step with no optional part. A tuple of only tensors takes less host time to make."""

    __slots__ = ()
    num_nans = scores = mask = None


class Batch:
    """Takes Rows and then Tables, since a traced function's arguments cannot nest."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        count = len(Rows._fields)
        self.rows, self.tables = Rows(*arguments[:count]), Tables(*arguments[count:])
        self.position = self.rows.positions[self.rows.index]

    def setting(self, name: str, slot: Any = None) -> Any:
        table = self.tables.floats if name in _FLOATS else self.tables.integers
        column = 2 + (*_FLOATS, *_INTEGERS).index(name)
        return table[self.rows.slot if slot is None else slot][:, column]

    def limit(self, name: str) -> Any:
        return self.tables.limits[self.rows.slot][:, LIMITS.index(name)]

    def has(self, flag: Staged) -> Any:
        return (self.setting("staged") & int(flag)) != 0

    def filters(self, slot: Any = None) -> dict[str, Any]:
        return {name: self.setting(name, slot) for name in ("top_k", "top_p", "min_p")}


def fit(x: Any, cols: int) -> Any:
    """Cut, or filled up with zeros."""
    missing = cols - int(x.shape[1])
    if missing > 0:
        return samp.cat([x, x.new_zeros((x.shape[0], missing))], 1)
    return x[:, :cols] if missing else x


def _is_listed(table: Any, slot: Any, count: Any, cols: int) -> Any:
    # A list whose width is known takes less shared memory.
    return samp.occurrences(fit(table[slot], int(table.shape[1])), cols, lengths=count) > 0


def _apply_lists(x: Any, batch: Batch, *, may_stop_early: bool) -> Any:
    tables, slot, cols = batch.tables, batch.rows.slot, int(x.shape[1])
    count = batch.setting("allowed_count")
    is_allowed = _is_listed(tables.allowed_ids, slot, count, cols) | (count == 0)[:, None]
    x = samp.where(is_allowed, x, -math.inf)
    count = batch.setting("bias_count")
    bias = samp.add_at(
        x.new_zeros(x.shape), tables.bias_ids[slot], tables.biases[slot], lengths=count
    )
    # A NaN would win whatever its bias.
    x = samp.where(bias == 0, x, samp.where(x.isnan() & (bias < 0), NAN_LOGIT, x) + bias)

    is_early = batch.position + 1 < batch.setting("min_length")
    count = samp.where(is_early, batch.setting("stop_count"), 0)
    held_back = samp.where(_is_listed(tables.stop_ids, slot, count, cols), -math.inf, x)
    if not may_stop_early:
        return held_back
    must_stop = batch.has(Staged.MAY_STOP_EARLY) & (held_back.amax(-1) == -math.inf)
    # A NaN comes back too, or its row would be empty and give token 0.
    return samp.where(must_stop[:, None] & (x != math.inf), x, held_back)


def _drafts(rows: Rows, max_drafts: int) -> Any:
    """The newest comes first. Only `drafts_before` of them count."""
    return samp.cat([rows.input_ids[rows.index - back][:, None] for back in range(max_drafts)], 1)


def _latest(rows: Rows, all_tokens: Any, back: Any, max_drafts: int) -> Any:
    """The tokens that are `back` places before each row's input, drafts included, or -1."""
    tokens = samplers.latest(all_tokens, rows.slot, rows.positions[rows.index], back)
    if not max_drafts:
        return tokens
    drafted = _drafts(rows, max_drafts).gather(1, back.expand_as(tokens))
    return samp.where(back < rows.drafts_before[:, None], drafted, tokens)


def _apply_samplers(
    x: Any, rows: Rows, tables: tuple[Any, ...], chain: samplers.Chain, max_drafts: int
) -> Any:
    all_tokens, *tensors = tables
    history = None
    if chain.history:
        history = _latest(
            rows, all_tokens, chain.history - 1 - samp.arange(chain.history), max_drafts
        )
    return samplers.apply(chain, x, tensors, rows.slot, rows.positions[rows.index], history)


def _apply_penalties(x: Any, batch: Batch, max_drafts: int) -> Any:
    rows, tables, cols = batch.rows, batch.tables, int(x.shape[1])
    repetition, frequency, presence = map(batch.setting, ("repetition", "frequency", "presence"))
    is_penalised = (repetition != 1) | (frequency != 0) | (presence != 0)
    # Slot -1 reads nothing of a table.
    slot = samp.where(is_penalised, rows.slot, -1)
    counts = fit(tables.output_counts[slot], cols)
    if max_drafts:
        lengths = samp.where(is_penalised, rows.drafts_before, 0)
        counts = counts + samp.occurrences(_drafts(rows, max_drafts), cols, lengths=lengths)
    in_prompt = samp.unpack_bits(fit(tables.prompt_bits[slot], -(-cols // 32)), cols)
    factor = samp.where(x > 0, (1 / repetition)[:, None], repetition[:, None])
    x = samp.where(in_prompt | (counts > 0), x * factor, x)
    return x - frequency[:, None] * counts - samp.where(counts > 0, presence[:, None], 0)


def _apply_bad_words(x: Any, batch: Batch, max_drafts: int) -> Any:
    """A word's last token is forbidden if the output ends in all of its others."""
    tables, slot, count = batch.tables, batch.rows.slot, batch.limit("bad_word_count")
    ids, ends = tables.bad_ids[slot], tables.bad_offsets[slot][:, 1:]
    length, most_words = int(ids.shape[1]), int(ends.shape[1])
    word = samp.occurrences(ends, length, lengths=count).cumsum(-1)
    back = ends.gather(1, word) - 2 - samp.arange(length)
    is_prefix = (word < count[:, None]) & (back >= 0)
    found = _latest(batch.rows, tables.all_tokens, samp.where(is_prefix, back, 0), max_drafts)
    is_in_prompt = back > (batch.position - batch.limit("prompt_length"))[:, None]
    differs = is_prefix & (is_in_prompt | (found != ids))
    is_complete = samp.occurrences(samp.where(differs, word, -1), most_words) == 0
    banned = samp.where(is_complete, ids.gather(1, ends - 1), -1)
    return samp.where(samp.occurrences(banned, int(x.shape[1]), lengths=count) > 0, -math.inf, x)


def _apply_budget(x: Any, batch: Batch, max_drafts: int) -> Any:
    """Once the thinking has spent its budget, forces the next token of the marker that ends it."""
    rows, tables, position = batch.rows, batch.tables, batch.position

    markers = tables.start_marker, tables.end_marker, tables.forced_marker
    start_marker, end_marker, marker = (each[rows.slot * 0] for each in markers)

    def latest(count: int) -> Any:
        return _latest(rows, tables.all_tokens, samp.arange(count), max_drafts)

    def last(marker: Any, before_drafts: Any) -> Any:
        if not max_drafts:
            return before_drafts[rows.slot]
        length = int(marker.shape[1])
        windows = latest(max_drafts + length - 1).unfold(-1, length, 1)
        places = (position - (length - 1))[:, None] - samp.arange(max_drafts)
        drafted = samp.where((windows == marker.flip(1)[:, None]).all(-1), places, -1).amax(-1)
        return samp.maximum(drafted, before_drafts[rows.slot])

    start = last(start_marker, tables.last_start)
    is_thinking = start > last(end_marker, tables.last_end)
    spent = position + 1 - start - int(start_marker.shape[1])
    budget = batch.limit("budget_plus_one") - 1

    # For each n, whether the text ends in the marker's first n tokens.
    length = int(marker.shape[1])
    pair = samp.arange(length * length)
    place = pair // length - 1 - pair % length
    agrees = (place < 0) | (latest(length).repeat(1, length) == marker[:, place.clamp_min(0)])
    written = samp.where(agrees.view(-1, length, length).all(-1), samp.arange(length), 0).amax(-1)
    is_forced = is_thinking & (budget >= 0) & (spent >= budget)
    forced = samp.where(is_forced[:, None], marker.gather(1, written[:, None]), -1)
    return samp.where(samp.arange(int(x.shape[1])) == forced, _FORCED_LOGIT, x)


def _forceable(x: Any, batch: Batch) -> Any:
    """A NaN would beat the token that a budget forces."""
    return samp.where(batch.has(Staged.MAY_FORCE)[:, None] & x.isnan(), NAN_LOGIT, x)


def apply_edits(logits: Any, batch: Batch, edits: Edits, server: Server) -> Any:
    if edits == Edits.NONE:
        return logits
    has_budgets = edits == Edits.ALL and batch.tables.forced_marker is not None
    x = _forceable(logits.float(), batch) if has_budgets else logits.float()
    if edits in (Edits.LISTS, Edits.ALL):
        x = _apply_lists(x, batch, may_stop_early=False)
    if edits != Edits.SAMPLERS:
        x = _apply_penalties(x, batch, server.max_drafts)
    if edits == Edits.ALL:
        x = _apply_bad_words(x, batch, server.max_drafts)
    if edits >= Edits.SAMPLERS and server.chain:
        x = _apply_samplers(
            x, batch.rows, batch.tables.for_samplers, server.chain, server.max_drafts
        )
    return _apply_budget(x, batch, server.max_drafts) if has_budgets else x


def scaled(x: Any, batch: Batch) -> Any:
    temperature = batch.setting("temperature")
    # A division for each column would make the kernel far longer to compile.
    return x.float() * (1 / samp.where(temperature == 0, 1, temperature))[:, None]


def _draw(x: Any, batch: Batch, server: Server, *, filters: bool) -> tuple[Any, Any]:
    """The tokens, and the filtered logits if the server shows anything of them."""
    seed, temperature = batch.tables.seeds[batch.rows.slot], batch.setting("temperature")
    filtered = None
    if filters and server.shows_filtered:
        # Two searches could disagree at the very edge, and report a token as not kept.
        x = scaled(x, batch)
        filtered = samp.truncate(x, **batch.filters())
        drawn = samp.sample(filtered, seed, batch.position, temperature=(temperature != 0).float())
    else:
        options = batch.filters() if filters else {}
        drawn = samp.sample(x, seed, batch.position, temperature=temperature, **options)
    # An invalid row's token, 0, may be forbidden, but its first NaN is not. It takes no other read.
    return samp.where(drawn.valid, drawn.tokens, samp.argmax(x)), filtered


def _scores(x: Any, tokens: Any, top: int, normalize: bool, chosen: Any, count: Any, k: Any) -> Any:
    """A row with `chosen` ids has those in place of its best k. Unused columns are id 0 at -inf."""
    best = samp.gather_logprobs(x, tokens, top, normalize=normalize)
    if chosen is None:
        return best
    width = max(top, int(chosen.shape[1]))
    has_chosen = count > 0
    ids = samp.where(has_chosen[:, None], fit(chosen, width), fit(best.ids[:, 1:], width))
    is_used = samp.arange(1 + width) <= samp.where(has_chosen, count, k)[:, None]
    ids = samp.where(is_used, samp.cat([tokens[:, None], ids], 1), 0)
    values = samp.gather(samp.log_softmax(x) if normalize else x, ids).float()
    return samp.Logprobs(ids, samp.where(is_used, values, -math.inf), best.ranks)


def _mask(filtered: Any, num_sampled: Any) -> Mask:
    cols = int(filtered.shape[1])
    words = -(-cols // 32)
    is_kept = filtered.isfinite()
    rising = samp.where(is_kept, -samp.arange(cols).float(), -math.inf)
    # Not the indices: those past the kept ones would depend on the whole row.
    lowest = samp.topk(rising, min(cols, MOST_LISTED_KEPT)).values
    ids = (-lowest).clamp_max(cols - 1).int()
    bits = samp.where(is_kept, 1 << (samp.arange(cols).int() & 31), 0)
    packed = fit(bits, 32 * words).view(-1, words, 32).sum(-1, dtype="int32")
    return Mask(ids, packed, is_kept.sum(-1, dtype="int32") * num_sampled)


@samp.jit
def step(
    logits: Any, given: Any, k: Any, *arguments: Any, server: Server, form: Form
) -> Step | BareStep:
    """Draws a token for each row, unless they are `given`, and describes it."""
    batch = Batch(arguments)
    x = apply_edits(logits, batch, form.edits, server)
    if given is None:
        tokens, filtered = _draw(x, batch, server, filters=form.filters)
    else:
        tokens, filtered = given, samp.truncate(scaled(x, batch), **batch.filters())
    # Only the last chunk of a prompt gives a token.
    num_sampled = (batch.position + 1 >= batch.setting("prefill_length")).int()

    scores = None
    if form.top is not None:
        scored = filtered if server.scores_processed else logits
        chosen = batch.tables.chosen_ids[batch.rows.slot] if form.has_chosen_ids else None
        count = batch.setting("chosen_count")
        scores = _scores(scored, tokens, form.top, server.normalizes, chosen, count, k)
    bare = BareStep(tokens[:, None], num_sampled, num_sampled * 0)
    num_nans = logits.isnan().sum(-1, dtype="int32") if server.counts_nans else None
    mask = _mask(filtered, num_sampled) if server.returns_mask else None
    if num_nans is None and scores is None and mask is None:
        return bare
    return Step(*bare, num_nans, scores, mask)


@samp.jit
def step_of_some(
    logits: Any, picked: Any, k: Any, *arguments: Any, server: Server, form: Form
) -> Any:
    """A step for the rows that `picked` lists."""
    slot, drafts_before, index, *rest = arguments
    some = [None if each is None else each[picked] for each in (slot, drafts_before, index)]
    return step(logits[picked], None, k, *some, *rest, server=server, form=form)


# The stages of a step that vLLM's own code has a part in.


@samp.jit
def edit(logits: Any, *arguments: Any, server: Server) -> Any:
    batch = Batch(arguments)
    x = _apply_lists(_forceable(logits.float(), batch), batch, may_stop_early=True)
    return _apply_penalties(x, batch, server.max_drafts)


@samp.jit
def user_samplers(edited: Any, *arguments: Any, chain: samplers.Chain, max_drafts: int) -> Any:
    """Takes Rows, and then `Tables.for_samplers`."""
    count = len(Rows._fields)
    return _apply_samplers(edited, Rows(*arguments[:count]), arguments[count:], chain, max_drafts)


@samp.jit
def draw(edited: Any, *arguments: Any, server: Server) -> tuple[Any, Any]:
    return _draw(edited, Batch(arguments), server, filters=True)


@samp.jit
def score(
    x: Any, tokens: Any, k: Any, slot: Any, chosen: Any, counts: Any, *, top: int, normalize: bool
) -> Any:
    if chosen is None:
        return _scores(x, tokens, top, normalize, None, None, k)
    return _scores(x, tokens, top, normalize, chosen[slot], counts[slot], k)


# Verification. `number`, `slot` and `bounds` are Requests.


class RequestRows:
    def __init__(self, number: Any, slot: Any, bounds: Any, batch: Batch, server: Server) -> None:
        self._input_ids, self._places = batch.rows.input_ids, range(server.max_drafts + 1)
        self.start, self.end = bounds[number], bounds[number + 1]
        self.index = batch.rows.index[self.start]
        self.position = batch.rows.positions[self.index]
        self.prefill_length = batch.setting("prefill_length", slot)

    def gathered(self, drawn: Any) -> Any:
        """From [rows, 1], a column for each place that a request can have."""
        return samp.cat([drawn[self.start + each] for each in self._places], 1)

    def drafts(self) -> Any:
        """The draft that follows each of those places."""
        return samp.cat([self._input_ids[self.index + (i + 1)][:, None] for i in self._places], 1)

    def verdict(self, tokens: Any, count: Any) -> Verdict:
        rows = self.end - self.start
        has_ended_prefill = self.position + rows >= self.prefill_length
        counts = [samp.where(has_ended_prefill, each, 0).int() for each in (count, rows - count)]
        return Verdict(tokens.long(), *counts)


@samp.jit
def accept(
    drawn: Any, number: Any, slot: Any, bounds: Any, *arguments: Any, server: Server
) -> Verdict:
    """Keeps the tokens drawn for the rows for as long as the drafts foresaw them."""
    batch = Batch(arguments)
    requests = RequestRows(number, slot, bounds, batch, server)
    tokens, drafts = requests.gathered(drawn), requests.drafts()
    # A step that starts within the prompt has only placeholders for drafts.
    has_drafts = requests.position >= requests.prefill_length
    last = samp.where(has_drafts, requests.end - requests.start - 1, 0)
    place = samp.arange(server.max_drafts + 1)
    last = ((tokens != drafts) | (place >= last[:, None])).float().argmax(-1)
    return requests.verdict(samp.where(place <= last[:, None], tokens, -1), last + 1)


def _at_drafters_temperature(draft_logits: Any, temperature: Any, scale: float) -> Any:
    """Verification divides them by the request's temperature, which this makes up for."""
    if scale == 1:
        return draft_logits
    ratio = temperature / (temperature * scale).clamp_min(_LEAST_TEMPERATURE)
    return draft_logits.float() * ratio[:, None]


def next_draft(
    logits: Any, draft_logits: Any, cache_rows: Any, row_number: Any, batch: Batch, server: Server
) -> tuple[Any, Any]:
    """The draft that follows each row, or -1, and its logits for the request's temperature."""
    rows = batch.rows
    cache_row = rows.slot if cache_rows is None else cache_rows[rows.slot]
    is_last = rows.drafts_before[row_number + 1] == 0
    is_placeholder = batch.position - rows.drafts_before < batch.setting("prefill_length")
    has_draft = ~is_last & ~is_placeholder & (cache_row >= 0)
    source = samp.where(has_draft, cache_row * server.max_drafts + rows.drafts_before, -1)
    drafter = fit(draft_logits[source], min(int(logits.shape[1]), int(draft_logits.shape[1])))
    temperature, scale = batch.setting("temperature"), server.draft_temperature_scale
    draft = samp.where(has_draft, rows.input_ids[rows.index + 1], -1)
    return draft, _at_drafters_temperature(drafter, temperature, scale)


def _with_nans_first(x: Any) -> Any:
    """Only NaNs are then +inf, so the first one is the row's token, as it is in a step."""
    import torch

    return x.clamp_max(torch.finfo(x.dtype).max).fmin(x.new_full((1,), math.inf))


@samp.jit
def reject(
    logits: Any,
    draft_logits: Any,
    cache_rows: Any,
    row_number: Any,
    number: Any,
    slot: Any,
    bounds: Any,
    *arguments: Any,
    server: Server,
    edits: Edits,
) -> Verdict:
    """For drafts that were drawn at random. `draft_logits` and `cache_rows` are Drafts."""
    batch = Batch(arguments)
    requests = RequestRows(number, slot, bounds, batch, server)
    draft, drafter = next_draft(logits, draft_logits, cache_rows, row_number, batch, server)
    # A row with no draft gets a draw and ends the request, so no bonus is ever taken.
    tokens = samp.reject_random(
        draft,
        _with_nans_first(apply_edits(logits, batch, edits, server)),
        slot,
        requests.end,
        batch.tables.seeds[slot],
        requests.position,
        max_draft=server.max_drafts + 1,
        draft_logits=drafter,
        temperature=batch.setting("temperature", slot),
        **batch.filters(slot),
    ).tokens[:, :-1]
    return requests.verdict(tokens, (tokens >= 0).sum(-1))


@samp.jit
def token_of_each_row(tokens: Any, number: Any, bounds: Any, drafts_before: Any) -> Any:
    """Rows past a request's last token get token 0."""
    request = samp.expand(number, bounds[number + 1], num_tokens=drafts_before.shape[0])
    return samp.gather(tokens[request], drafts_before).clamp_min(0)
