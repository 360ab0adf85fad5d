"""The one training loop of every form."""

from dataclasses import dataclass

import numpy as np

from prmdb.arrays import Floats, Ints
from prmdb.kernels.descent import Members, Rules, Shared
from prmdb.kernels.lanes import WIDTH, aligned, padded
from prmdb.kernels.pool import run_parallel
from prmdb.learn.lfl.centres import Descriptions, Ridge
from prmdb.learn.lfl.dyads import LABEL, Dyads, Step
from prmdb.learn.lfl.recipe import Recipe
from prmdb.model.factors import SIDES, Factors
from prmdb.settings.common import Deadline
from prmdb.settings.lfl import LFLSettings

# For each form, and for a member with 100 dyads: the first step, the whole penalty, the initial spread.
USUAL = {"stereotype": (0.18, 9.0, 0.05), "label": (0.5, 2.0, 0.1), "matrix": (0.2, 5.0, 0.4)}
POOLED_PENALTY = 1.65  # A vector that has a centre of its own can be held closer to it.
BIAS_STEP, BIAS_PENALTY = 0.09, 6.5
CONTEXT_STEP, CONTEXT_PENALTY = 0.0125, 6.0
SCALE_STEP, INTERCEPT_STEP = 1e-4, 1e-3
MATRIX_STEP, MATRIX_PENALTY = 0.015, 7.0
MOMENTUM = 1.2  # How far a vector follows its moving centre. Without it, they converge only slowly.
FLOOR = 1e-6  # Unused features settle here. At zero they would pass through denormals, which are very slow.
UNROLL_FROM = 200_000  # Dyads from which a kernel compiled for this rank repays its compilation.


@dataclass(frozen=True, eq=False)
class Learned:
    """The latent part, and for each context a table of weights, as [codes, labels]."""

    factors: Factors
    contexts: tuple[Floats, ...]

    def parts(self, rows: Ints) -> list[Floats]:
        """For dyads [fields, rows], the scores of the intercept, each side, the interaction and each context."""
        pair = [self.factors.members[side].take(rows[side], axis=0) for side in SIDES]
        biases = [weights[:, self.factors.size :] for weights in pair]
        contexts = [table[codes] for table, codes in zip(self.contexts, rows[LABEL + 1 :], strict=True)]
        intercept = np.broadcast_to(self.factors.intercept, biases[0].shape)
        return [intercept, *biases, self.factors.interaction(*pair), *contexts]


class Course:
    """What every fit to the same dyads shares. `held` of them can be held out."""

    def __init__(self, dyads: Dyads, settings: LFLSettings, held: int) -> None:
        self.dyads, self.settings = dyads, settings
        self.grid = dyads.arranged(held, dyads.one_table and settings.vectors != "directed", settings)
        self.descriptions = Descriptions(dyads, self.grid, settings.seed, settings.budget)


class Trainer:
    """A model in training, laid out as the kernel wants it."""

    def __init__(self, course: Course, recipe: Recipe, seed: int) -> None:
        self.course, self.recipe, self.threads = course, recipe, course.settings.workers
        dyads, slots = course.dyads, course.grid.side
        self._random = np.random.default_rng([course.settings.seed, seed])
        self._labels, self._width = dyads.labels, padded(dyads.labels)
        self._shares = (dyads.counts[LABEL] + 0.5) / (len(dyads) + dyads.labels / 2)
        self._free = np.arange(dyads.labels) >= course.settings.base_class
        self._rounds = 0

        scales = self._first_scales()
        matrices = len(scales) - 1 if recipe.form == "matrix" else 0
        self._parts = 1 if matrices else len(scales) - 1
        self._size = self._parts * padded(recipe.rank)
        self.shared = Shared(
            _zeros(slots, len(scales), self._width),
            _zeros(slots, matrices, recipe.rank, padded(recipe.rank)),
            aligned(int(course.grid.offsets[-1]), self._width),
            self._context_rates(),
        )
        self.shared.scales[:, -1] = -100  # The labels that pad a lane never occur.
        self.shared.scales[:, :, : dyads.labels] = scales
        spread = max(recipe.rank, 1) ** -0.5
        self.shared.matrices[..., : recipe.rank] = self._random.normal(
            0, spread, (matrices, *[recipe.rank] * 2)
        )
        self._lengths = self._scale_lengths()
        self.rules = self._rules()

        counts = dyads.counts[:LABEL]
        self._seen = [(counts[0] + counts[1] if recipe.tied else count) > 0 for count in counts]
        self._ridges = run_parallel(self._ridge, SIDES, self.threads)
        left, right = (self._members(side) for side in SIDES)
        self.members = left, right._replace(vectors=left.vectors) if recipe.tied else right
        unroll = recipe.form == "stereotype" and self._parts == 1 and self._width == WIDTH
        self._short = (0,) * (self._size // WIDTH if unroll and len(dyads) >= UNROLL_FROM else 0)

    def _first_scales(self) -> Floats:
        """[L + 1, labels]. The last row is the intercept."""
        intercept = np.log(self._shares)
        if self.recipe.form != "stereotype":
            scales = np.eye(self._labels)[self._free]
        else:
            # Waves of rising frequency along ordered labels, of which the first is the labels' value.
            count = self.recipe.components
            scales = self._random.normal(size=(count, self._labels))
            if self.course.dyads.values is not None:
                places = np.cumsum(self._shares) - self._shares / 2
                scales = np.cos(np.pi * np.arange(1, count + 1)[:, None] * places)
                scales[0] = self.course.dyads.values
            scales = self._standardised(scales) * np.r_[1, [0.5] * (count - 1)][:, None]
        scales = np.vstack([scales, intercept])
        return scales - scales[:, :1] * self.course.settings.base_class

    def _standardised(self, values: Floats) -> Floats:
        centred = values - (values @ self._shares)[..., None]
        standard: Floats = centred / np.sqrt(centred**2 @ self._shares + 1e-30)[..., None]
        return standard

    def _scale_lengths(self) -> Floats:
        scales = self.shared.scales[0, :-1, : self._labels]
        lengths: Floats = np.sqrt((scales - (scales @ self._shares)[:, None]) ** 2 @ self._shares + 1e-30)
        return lengths

    def _rules(self) -> Rules:
        dyads, rate = self.course.dyads, self.recipe.learning_rate
        labels = aligned(3, self._width)
        labels[0, : self._labels] = self._free
        if dyads.values is not None:
            values = self._standardised(dyads.values)
            # At this scale squared error is as curved as log loss, so the same rates and penalties suit it.
            labels[1, : self._labels] = values * 0.5**0.5
            favoured = values - (values[0] if self.course.settings.base_class else values.mean())
            labels[2, : self._labels] = favoured * min(0.63, 2 / np.linalg.norm(favoured))
        # A large block's copy would otherwise follow the last few dyads, not the average of many.
        damping = min(1, (10**6 / len(dyads)) ** 0.5)
        rates = [SCALE_STEP * (self.recipe.form == "stereotype"), INTERCEPT_STEP, MATRIX_STEP * damping]
        return Rules(
            labels, np.array(rates, np.float32) * min(rate, 1), self.course.settings.objective == "mse"
        )

    def _penalties(self, side: int) -> Floats:
        """The whole L2 penalty on each member's vector. It grows with its dyads, but more slowly."""
        usual = USUAL[self.recipe.form][1] * (POOLED_PENALTY if self.recipe.pooling else 1)
        penalties: Floats = usual * (self.course.dyads.counts[side].clip(1) / 100) ** 0.35
        return penalties

    def _ridge(self, side: int) -> Ridge | None:
        features = self.course.descriptions.features(side, self.recipe)
        if features is None:
            return None
        weights = self._penalties(side) * (self.course.dyads.counts[side] > 0)
        return Ridge(features, weights / weights[weights > 0].mean())

    def _members(self, side: int) -> Members:
        recipe, counts = self.recipe, self.course.dyads.counts[side].clip(1)
        step, _, spread = USUAL[recipe.form]
        vectors = aligned(len(counts), self._size)
        # Uniform, because it is several times faster to draw than normal.
        noise = self._random.random((len(counts), self._parts, recipe.rank), np.float32) - 0.5
        self._unpadded(vectors)[:] = noise * (12**0.5 * spread) * self._seen[side][:, None, None]
        centres = aligned(len(counts) if self._ridges[side] else 1, self._size + self._width)
        self._unpadded(centres)[:] = FLOOR
        pace = recipe.learning_rate * (counts / 100) ** -0.45
        rates = [
            _rates(step * pace, recipe.regularization * self._penalties(side) / counts),
            _rates(BIAS_STEP * pace, recipe.bias_penalty * BIAS_PENALTY / counts),
        ]
        return Members(vectors, aligned(len(counts), self._width), centres, np.hstack(rates))

    def _context_rates(self) -> Floats:
        by_context = zip(self.course.dyads.counts[LABEL + 1 :], self.course.grid.copies, strict=True)
        counts = np.concatenate([[], *(np.tile(count.clip(1), copies) for count, copies in by_context)])
        step = CONTEXT_STEP * self.recipe.learning_rate * self.recipe.side_information
        return _rates(
            step * np.minimum(1, (counts / 100) ** -0.45),
            CONTEXT_PENALTY * self.recipe.context_penalty / counts,
        )

    def _unpadded(self, vectors: Floats) -> Floats:
        """A view of the vectors that begin each row, as [members, components, rank]."""
        shape = len(vectors), self._parts, padded(self.recipe.rank)
        return vectors[:, : self._size].reshape(shape)[:, :, : self.recipe.rank]

    def _context_copies(self) -> list[Floats]:
        """For each context, a view of its weights as [copies, codes, padded labels]."""
        grid = self.course.grid
        tables = np.split(self.shared.weights, grid.offsets[1:])
        return [
            table.reshape(copies, -1, self._width) for table, copies in zip(tables, grid.copies, strict=False)
        ]

    def adopt_scales(self, factors: Factors) -> None:
        """Take another fit's scales and keep them fixed, so that the two can be averaged."""
        self.shared.scales[:, :-1, : self._labels] = factors.scales
        self.rules.rates[0] = 0

    def adopt(self, learned: Learned) -> None:
        """Go on from a model of the same shape."""
        factors = learned.factors
        self.adopt_scales(factors)
        self.shared.scales[:, -1, : self._labels] = factors.intercept
        if factors.matrices is not None:
            self.shared.matrices[..., : factors.rank] = factors.matrices
        for members, weights in zip(self.members, factors.members, strict=True):
            self._unpadded(members.vectors)[:] = factors.vectors(weights)
            members.biases[:, : self._labels] = weights[:, factors.size :]
        for copies, table in zip(self._context_copies(), learned.contexts, strict=True):
            copies[:, :, : self._labels] = table
        self._recentre(0)

    def epoch(self, deadline: Deadline, hold_out: bool = False, speed: float = 1) -> None:
        """Pass once over the dyads, or until the deadline. Steps shrink linearly over the epochs."""
        grid, pace = self.course.grid, 0.0
        for number in self._random.permutation(grid.side):
            self._rounds += 1
            pace = speed * (1 - 0.95 * (self._rounds - 0.5) / (self.recipe.epochs * grid.side))
            self._round(grid.blocks(number, hold_out), pace)
            if deadline.passed:
                break
        self._recentre(MOMENTUM * pace)

    def _round(self, blocks: Ints, pace: float) -> None:
        if not len(blocks):
            return
        grid, shared = self.course.grid, self.shared
        grid.train(blocks, Step(*self.members, shared, self.rules, pace, self._short))
        rows = blocks[:, 2] - blocks[:, 1]
        votes = np.bincount(blocks[:, 0], rows / rows.sum(), grid.side).astype(np.float32)
        for copies in [shared.scales, shared.matrices, *self._context_copies()]:
            if len(copies) > 1 and copies.size:
                copies[:] = (votes @ copies.reshape(grid.side, -1)).reshape(copies.shape[1:])
        if self.rules.rates[0]:  # Scales that grew freely would undo the vectors' penalty.
            shared.scales[:, :-1] *= (self._lengths / self._scale_lengths())[:, None]
        if shared.matrices.size:
            penalty = MATRIX_PENALTY * self.recipe.regularization / grid.side**2
            shared.matrices[:] *= np.exp(-pace * self.rules.rates[2] * penalty)

    def _recentre(self, momentum: float) -> None:
        for ridge, members in zip(self._ridges, self.members, strict=True):
            if ridge:
                self._follow(ridge, members, momentum / 2 if self.recipe.tied else momentum)

    def _follow(self, ridge: Ridge, members: Members, momentum: float) -> None:
        """Refit one side's centres to its weights, and carry its vectors along with them."""
        coefficients = np.hstack([ridge.coefficients(table, self.threads) for table in members[:2]])
        self._unpadded(coefficients)[0] += FLOOR  # The first feature is a constant.

        def move(rows: slice) -> None:
            with np.errstate(all="ignore"):
                centres = ridge.features[rows] @ coefficients
                members.vectors[rows] += momentum * (centres - members.centres[rows])[:, : self._size]
                members.centres[rows] = centres

        run_parallel(move, ridge.pieces, self.threads)

    def learned(self) -> Learned:
        """A copy of the model as it stands. A member with no dyad is at its centre."""
        tables = []
        for members, seen in zip(self.members, self._seen, strict=True):
            vectors = self._unpadded(members.vectors).reshape(len(seen), self._parts * self.recipe.rank)
            table = np.hstack([vectors, members.biases[:, : self._labels]])
            if len(members.centres) > 1:
                centres = members.centres[~seen]
                vectors = self._unpadded(centres).reshape(len(centres), vectors.shape[1])
                table[~seen] = np.hstack([vectors, centres[:, self._size : self._size + self._labels]])
            tables.append(table)
        scales = self.shared.scales[0, :, : self._labels].copy()
        matrices = self.shared.matrices[0, :, :, : self.recipe.rank].copy()
        starts = tuple(np.zeros((1, table.shape[1]), np.float32) for table in tables)
        factors = Factors(tuple(tables), starts, scales[-1], scales[:-1], matrices if len(matrices) else None)
        return Learned(
            factors, tuple(copies[0, :, : self._labels].copy() for copies in self._context_copies())
        )


def _zeros(*shape: int) -> Floats:
    return np.reshape(aligned(shape[0], int(np.prod(shape[1:]))), shape)


def _rates(steps: Floats, penalties: Floats) -> Floats:
    """[weights, 2]. The step is shortened as an implicit one would be, so that no penalty overshoots."""
    return np.column_stack([steps / (1 + steps * penalties), penalties]).astype(np.float32)
