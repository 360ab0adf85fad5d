"""What inference returns."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats, Ints, Mask
from prmdb.inference.ground import Ground
from prmdb.progress import log

# Sampling has converged when 99% of cells have a standard error of at most this, in every label.
CONVERGED_ERROR = 0.02


@dataclass(frozen=True)
class Diagnostics:
    """How many unknown cells were solved by each method, and how well the chains agreed."""

    exact_cells: int = 0
    sampled_cells: int = 0
    sweeps: int = 0
    error: float = 0.0  # the standard error that 99% of the sampled cells stay within
    pooled: bool = False  # whether children that read the same label shares were taken together

    def __add__(self, other: "Diagnostics") -> "Diagnostics":
        return Diagnostics(
            self.exact_cells + other.exact_cells,
            self.sampled_cells + other.sampled_cells,
            max(self.sweeps, other.sweeps),
            max(self.error, other.error),
            self.pooled or other.pooled,
        )

    @property
    def method(self) -> str:
        return "gibbs" if self.sampled_cells else "exact"

    @property
    def converged(self) -> bool:
        return self.error <= CONVERGED_ERROR

    def __str__(self) -> str:
        exact = f"{self.exact_cells:,} unknown cells exactly, by junction tree"
        if not self.sampled_cells:
            return f"Solved {exact}."
        return (
            f"Solved {exact + ', and ' if self.exact_cells else ''}{self.sampled_cells:,} by Gibbs sampling"
            f"{' with pooled children' if self.pooled else ''}: {self.sweeps:,} sweeps, "
            f"standard error at most {self.error:.3f} in 99% of cells "
            f"({'converged' if self.converged else 'not converged'})."
        )

    def report(self) -> None:
        if not self.converged:
            log.warning(f"{self} A higher --effort samples for longer.")
        elif self.exact_cells or self.sampled_cells:
            log.info(str(self))

    def metadata(self) -> dict[str, str]:
        """The same facts, for an Arrow schema."""
        facts = {"method": self.method, "converged": self.converged, **vars(self)}
        return {f"prmdb.{name}": str(value).lower() for name, value in facts.items()}


@dataclass(eq=False)
class Posterior:
    """Marginals, laid out by `starts`. Those of variables that were not needed stay zero."""

    starts: Ints
    marginals: Floats
    draw: Ints  # one joint sample
    impossible: Mask  # whether the evidence in the variable's component has probability zero
    diagnostics: Diagnostics

    @classmethod
    def blank(cls, ground: Ground) -> "Posterior":
        draw, impossible = np.zeros(ground.variables, np.int32), np.zeros(ground.variables, bool)
        return cls(ground.starts, np.zeros(ground.starts[-1]), draw, impossible, Diagnostics())

    def of(self, variables: Ints, labels: int) -> Floats:
        """The marginals of variables that all have `labels` labels: [variables, labels]."""
        return self.marginals.take(self.starts[variables, None] + np.arange(labels))
