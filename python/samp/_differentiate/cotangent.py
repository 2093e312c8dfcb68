"""The gradient with respect to one traced value, as a sum that is not yet added up.

What the caller's gradients decide is kept apart from what only the arguments decide. A sum along a
row is then a coefficient times a number that the forward kernel can save.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from samp._differentiate.values import as_vector, identity, is_one_number_a_row
from samp._trace import graph
from samp._trace.elementwise import where
from samp._trace.graph import Value
from samp._trace.shapes import columns, pick
from samp._trace.traced import Traced

# Every path through a formula is a term, so they could grow exponentially.
_MOST_TERMS = 8
_MOST_FACTORS = 32


class Factor(NamedTuple):
    # Of f32, or a mask of bools.
    value: Value
    # Known for a softmax and its logarithm, which are clamped.
    is_finite: bool = False
    # Set if it is the softmax of these logits.
    logits: Value | None = None


class Term(NamedTuple):
    """A number for each row, times matrices, in the order in which the chain rule met them."""

    coefficient: Traced
    factors: tuple[Factor, ...] = ()


class Spots(NamedTuple):
    """Zero but for the listed columns. Ids outside the row do not count."""

    ids: Traced
    values: Traced


def scaled(gradient: Traced, factor: Factor) -> Any:
    """A gradient of zero stays zero, whatever a masked column or an ignored row holds."""
    by = Traced(factor.value)
    if factor.value.dtype == "bool":
        return where(by, gradient, 0.0)
    if gradient.value.number == 1:
        return by
    if factor.is_finite or factor.value.number is not None:
        return gradient * by
    return where(gradient == 0, 0.0, gradient * by)


def _unclamped(factor: Factor) -> Factor:
    """A softmax as it is written, which the compiler's laws know."""
    if factor.logits is None:
        return factor
    return Factor(Traced(graph.apply("log_softmax", x=factor.logits)).exp().value)


def _number(number: float) -> Traced:
    return Traced(graph.constant(number, "f32"))


def _spread(vector: Traced, like: Value) -> Traced:
    return vector if like.rank == 1 else Traced(graph.repeat(vector.value, like.cols))


def _sum(parts: Sequence[Traced]) -> Traced:
    return functools.reduce(lambda a, b: a + b, parts) if parts else _number(0.0)


class Cotangent(NamedTuple):
    """In f32. `like` has its rank and width."""

    like: Value
    terms: tuple[Term, ...] = ()
    spots: tuple[Spots, ...] = ()

    @staticmethod
    def of_rows(like: Value, vector: Traced) -> "Cotangent":
        """The same in every column."""
        return Cotangent(like, (Term(vector),))

    @staticmethod
    def of(gradient: Traced) -> "Cotangent":
        return Cotangent.of_rows(gradient.value, _number(1.0)).times(gradient)

    @staticmethod
    def at(like: Value, ids: Value, picked: "Cotangent") -> "Cotangent":
        """For a value from which the columns `ids` were picked."""
        if is_one_number_a_row(ids):
            vector = ids if ids.rank == 1 else graph.column(ids, 0)
            return Cotangent(like, (), (Spots(Traced(vector), picked.row_sum()),))
        return Cotangent(like, (), (Spots(Traced(ids), picked.dense()),))

    def plus(self, other: "Cotangent") -> "Cotangent":
        terms: dict[tuple[bytes, ...], Term] = {}
        for term in self.terms + other.terms:
            key = tuple(identity(each.value) for each in term.factors)
            if key in terms:
                term = Term(terms[key].coefficient + term.coefficient, term.factors)
            terms[key] = term
        spots: dict[bytes, Spots] = {}
        for ids, values in self.spots + other.spots:
            known = spots.get(identity(ids.value))
            spots[identity(ids.value)] = Spots(ids, known.values + values if known else values)
        return Cotangent(self.like, tuple(terms.values()), tuple(spots.values()))._bounded()

    def times(self, by: Traced | Factor) -> "Cotangent":
        factor = by if isinstance(by, Factor) else Factor(by.value)
        if (vector := as_vector(factor.value)) is not None:
            return self.times_rows(Traced(vector))
        terms = [Term(each.coefficient, (*each.factors, factor)) for each in self.terms]
        spots = [
            Spots(ids, scaled(values, Factor(pick(factor.value, ids))))
            for ids, values in self.spots
        ]
        return Cotangent(self.like, tuple(terms), tuple(spots))._bounded()

    def times_rows(self, vector: Traced) -> "Cotangent":
        terms = [Term(scaled(c, Factor(vector.value)), factors) for c, factors in self.terms]
        spots = [
            Spots(ids, scaled(values, Factor(_spread(vector, values.value).value)))
            for ids, values in self.spots
        ]
        return Cotangent(self.like, tuple(terms), tuple(spots))

    def negated(self) -> "Cotangent":
        return self.times_rows(_number(-1.0))

    def dense(self) -> Traced:
        """Its value in every column."""
        total = self._product(self.terms)
        for ids, values in self.spots:
            if ids.ndim == 2:
                total = Traced(
                    graph.apply("add_at", x=total.value, ids=ids.value, values=values.value)
                )
            else:
                # Narrowed once a row, so that no column compares 64 bits.
                column = where(self._is_inside(ids), ids, -1).int()[:, None]
                total = where(columns(self.like.cols) == column, total + values[:, None], total)
        return total

    def row_sum(self) -> Traced:
        parts = [self._row_sum_of(each) for each in self.terms]
        for ids, values in self.spots:
            inside = where(self._is_inside(ids), values, 0.0)
            parts.append(inside if ids.ndim == 1 else inside.sum(-1))
        return _sum(parts)

    def _is_inside(self, ids: Traced) -> Any:
        return (ids >= 0) & (ids < self.like.cols)

    def _bounded(self) -> "Cotangent":
        longest = max((len(each.factors) for each in self.terms), default=0)
        if len(self.terms) <= _MOST_TERMS and longest <= _MOST_FACTORS:
            return self
        return Cotangent.of(self._product(self.terms))._replace(spots=self.spots)

    def _product(self, terms: Sequence[Term]) -> Traced:
        """Their sum, with each common last factor applied once."""
        parts = [_spread(each.coefficient, self.like) for each in terms if not each.factors]
        by_last: dict[bytes, list[Term]] = {}
        for term in terms:
            if term.factors:
                by_last.setdefault(identity(term.factors[-1].value), []).append(term)
        for group in by_last.values():
            rest = self._product([Term(c, factors[:-1]) for c, factors in group])
            parts.append(scaled(rest, group[0].factors[-1]))
        return _sum(parts) if parts else _spread(_number(0.0), self.like)

    def _row_sum_of(self, term: Term) -> Any:
        if not term.factors:
            return term.coefficient * self.like.cols if self.like.cols != 1 else term.coefficient
        softmaxes = [at for at, each in enumerate(term.factors) if each.logits is not None]
        logits = term.factors[softmaxes[-1]].logits if softmaxes else None
        others = tuple(
            _unclamped(v) for at, v in enumerate(term.factors) if at not in softmaxes[-1:]
        )
        if logits is None or any(each.is_finite for each in others):
            total = graph.apply("sum", x=self._product([Term(_number(1.0), term.factors)]).value)
        elif others:
            # Unlike a sum of products, it need not wait for the log-sum.
            values = self._product([Term(_number(1.0), others)])
            total = graph.apply("softmax_mean", x=logits, values=values.value)
        else:
            return term.coefficient
        return scaled(term.coefficient, Factor(total))
