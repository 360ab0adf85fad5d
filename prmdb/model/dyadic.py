"""The LFL part of a CPD, as one value that converts between terms and factors."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats, Mask
from prmdb.errors import PrmdbError, match
from prmdb.model.cpd import CPD, AnyTerm
from prmdb.model.factors import SIDES, Factors
from prmdb.model.fitted import Fitted
from prmdb.model.latent import LatentTerm, MemberTerm
from prmdb.model.members import Members
from prmdb.model.roster import Roster
from prmdb.model.table import TableTerm, constant
from prmdb.model.weights import Weights
from prmdb.values import replace


@dataclass(frozen=True, eq=False)
class Dyadic:
    """Each side's weights are a member's vector and then its biases, as in `Factors`."""

    sides: list[Members]
    intercept: Floats
    scales: Floats
    matrices: Floats | None
    others: tuple[AnyTerm, ...]  # the CPD's remaining terms

    @classmethod
    def of_factors(
        cls, factors: Factors, rosters: list[Roster], known: list[Mask], others: tuple[AnyTerm, ...]
    ) -> "Dyadic":
        """Only the `known` members keep weights of their own."""
        sides = [
            Members(
                roster.slot,
                Weights(weights[kept], roster.keys.filter(kept)),
                Weights(start),
                roster.attributes,
            )
            for roster, weights, start, kept in zip(
                rosters, factors.members, factors.starts, known, strict=True
            )
        ]
        return cls(sides, factors.intercept, factors.scales, factors.matrices, others)

    @classmethod
    def of_model(cls, fitted: Fitted, purpose: str) -> "Dyadic":
        """`purpose` names the task, for the error where the model has no latent features."""
        terms = fitted.cpds[0].terms
        sides = [term.members for term in terms if isinstance(term, MemberTerm)]
        if len(sides) != 2:
            raise PrmdbError(f"{purpose} needs a model with latent features. Fit one with --kind lfl.")
        intercept = np.zeros(terms[0].width, np.float32)
        scales, matrices, others = intercept[None], None, []
        for term in terms:
            if isinstance(term, LatentTerm):
                vectors = term.unmixed or term.left, term.right
                sides = [_joined(vectors[side], sides[side]) for side in SIDES]
                scales = term.scales.values
                matrices = term.matrices.values.reshape(-1, term.rank, term.rank) if term.matrices else None
            elif isinstance(term, TableTerm) and not term.axes:
                intercept = intercept + term.weights.values[0]
            elif not isinstance(term, MemberTerm):
                others.append(term)
        return cls(sides, intercept, scales, matrices, tuple(others))

    def side_of(self, table: str | None) -> int:
        """The side that a table's name, or a reference's, spells. With none, the first."""
        slots = [(side, self.sides[side].slot) for side in reversed(SIDES)]
        names = {slot.target: side for side, slot in slots}
        names |= {slot.name: side for side, slot in slots if slot.name not in names}
        return 0 if table is None else names[match(table, names, "table in this model")]

    def factors(self, members: list[Floats] | None = None) -> Factors:
        """For the given members' weights, or for those that the model holds."""
        members = members or [side.weights.values for side in self.sides]
        starts = tuple(side.start.values for side in self.sides)
        return Factors(tuple(members), starts, self.intercept, self.scales, self.matrices)

    def terms(self) -> tuple[AnyTerm, ...]:
        size = self.factors().size
        terms: list[AnyTerm] = [constant(self.intercept)]
        terms += [MemberTerm(_columns(members, slice(size, None))) for members in self.sides]
        if size:
            left, right = (_columns(members, slice(size)) for members in self.sides)
            latent = LatentTerm(
                left.mapped(np.hstack(list(self.matrices))) if self.matrices is not None else left,
                right,
                Weights(self.scales),
            )
            if self.matrices is not None:
                latent = replace(
                    latent, unmixed=left, matrices=Weights(self.matrices.reshape(-1, size * size))
                )
            terms.append(latent)
        return *terms, *self.others

    def replacing(self, fitted: Fitted) -> Fitted:
        """A model with these terms in place of its own."""
        return replace(fitted, cpds=(CPD(fitted.cpds[0].attribute, self.terms()),))


def _columns(members: Members, columns: slice) -> Members:
    weights = Weights(members.weights.values[:, columns], members.weights.keys)
    return replace(members, weights=weights, start=Weights(members.start.values[:, columns]))


def _joined(first: Members, second: Members) -> Members:
    weights = Weights(np.hstack([first.weights.values, second.weights.values]), first.weights.keys)
    return replace(
        first, weights=weights, start=Weights(np.hstack([first.start.values, second.start.values]))
    )
