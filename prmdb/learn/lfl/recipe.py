"""One way to train LFL, with nothing left to choose, and the ways that tuning starts from."""

from dataclasses import dataclass, fields, replace
from typing import Any

from prmdb.arrays import Mask
from prmdb.errors import BudgetError, PrmdbError
from prmdb.kernels.lanes import padded
from prmdb.learn.lfl.dyads import Dyads
from prmdb.model.factors import SIDES
from prmdb.settings.common import memory_for
from prmdb.settings.lfl import Form, LFLSettings

MANY_LABELS = 64  # Past this, a vector or a matrix for each label costs too much to try unasked.


@dataclass(frozen=True)
class Recipe:
    """Penalties and rates are multiples of what usually suits the form."""

    form: Form
    rank: int
    epochs: int
    components: int = 1
    tied: bool = False
    pooling: bool = False
    side_information: bool = True
    regularization: float = 1.0
    learning_rate: float = 1.0
    bias_penalty: float = 1.0
    context_penalty: float = 1.0
    attribute_penalty: float = 1.0
    pooling_penalty: float = 1.0
    link_weight: float = 1.0  # for links without labels: of a link against an absent pair
    popularity: float = 1.0  # for links without labels: how fast the penalty grows with a member's links

    def parts(self, labels: int) -> int:
        """The components in a member's vector."""
        return {"label": labels, "matrix": 1}.get(self.form, self.components)

    def informed(self, dyads: Dyads) -> list[Mask]:
        """For each side, the members of which training knows more than their attributes."""
        known = [dyads.counts[side] > 0 for side in SIDES]
        if self.pooling and dyads.unlabelled is not None:
            for side in SIDES:
                known[side][dyads.unlabelled[side]] = True
        return [known[0] | known[1]] * 2 if self.tied else known

    def cost(self, dyads: Dyads) -> float:
        """The work of one fit, in steps of a small model."""
        depth = dyads.labels * self.rank / 2 if self.form == "matrix" else self.parts(dyads.labels)
        lanes = depth * padded(self.rank) + padded(dyads.labels) * (3 + len(dyads.contexts))
        return self.epochs * (len(dyads) + 3 * self.pooling * sum(dyads.members) + 20_000) * lanes / 112

    def memory(self, dyads: Dyads) -> int:
        """The bytes of the weights, their centres, the best copy so far, and the features of the centres."""
        width = self.parts(dyads.labels) * padded(self.rank) + padded(dyads.labels)
        contexts = sum(context.codes for context in dyads.contexts) * padded(dyads.labels)
        matrices = (self.form == "matrix") * dyads.labels * padded(self.rank) ** 2 * (dyads.side + 3)
        members = sum(dyads.members) * (5 * width + 2 * self.pooling * pooled_rank(self))
        return 4 * (members + 3 * contexts + matrices)


def pooled_rank(recipe: Recipe) -> int:
    """The number of directions that summarise which partners a member has."""
    return 192 if recipe.rank >= 128 else 64 if recipe.rank >= 32 else 32


def given(settings: LFLSettings) -> dict[str, Any]:
    """The fields of a recipe that the user has fixed."""
    chosen = {field.name: getattr(settings, field.name, None) for field in fields(Recipe)}
    chosen["tied"] = {"tied": True, "directed": False}.get(settings.vectors)
    chosen["form"] = "stereotype" if settings.components else settings.form
    return {name: value for name, value in chosen.items() if value is not None and value != "auto"}


def first_recipes(dyads: Dyads, settings: LFLSettings) -> list[Recipe]:
    """A recipe for each form worth trying, the likeliest first."""
    effort = ("fast", "balanced", "best").index(settings.effort)
    small = len(dyads) < 30_000
    epochs = (20, 40, 60)[effort] if small else (4, 16, 20)[effort]
    ordered = dyads.values is not None or dyads.labels == 2
    components = 1 if ordered else min(dyads.labels - 1, 8)
    rank = (32, 64, 128)[effort] if ordered else 16
    recipes = {
        "stereotype": Recipe("stereotype", rank, epochs, components, pooling=effort > 0 and ordered),
        "matrix": Recipe("matrix", 16, epochs * 3 // 2, tied=dyads.one_table),
        "label": Recipe("label", 16, epochs),
    }
    fixed = given(settings)
    if "form" in fixed:
        forms = [str(fixed["form"])]
    elif dyads.labels > MANY_LABELS or settings.rank == 0 or (ordered and not small and not dyads.one_table):
        forms = ["stereotype"]
    else:
        forms = ["stereotype", "matrix"] if ordered else ["matrix", "stereotype", "label"]
    return within_budget([replace(recipes[form], **fixed) for form in forms], dyads, settings)


def within_budget(recipes: list[Recipe], dyads: Dyads, settings: LFLSettings) -> list[Recipe]:
    """Those recipes that fit in memory, once what the user left open has been made smaller."""
    if settings.vectors == "tied" and not dyads.one_table:
        raise PrmdbError("vectors: only two references to one table can be tied. Use directed or auto.")
    firsts = [_shrink(recipe, dyads, settings) for recipe in recipes]
    if fitting := [recipe for recipe in firsts if recipe.memory(dyads) <= room(settings)]:
        return fitting
    needed = min(recipe.memory(dyads) for recipe in firsts)
    raise BudgetError(
        f"memory: the weights of {sum(dyads.members):,} members need a budget of "
        f"{memory_for(3 * needed)}. Raise it, or lower the rank."
    )


def room(settings: LFLSettings) -> int:
    """The bytes that weights may take. The rest of a stated budget is for the rows and the database."""
    return settings.budget // 3 if settings.memory else 4 * settings.budget


def _shrink(recipe: Recipe, dyads: Dyads, settings: LFLSettings) -> Recipe:
    most = min(room(settings), settings.budget // 3)
    while settings.rank is None and recipe.rank > 16 and recipe.memory(dyads) > most:
        recipe = replace(recipe, rank=recipe.rank // 2)
    if settings.pooling is None and recipe.memory(dyads) > room(settings):
        return replace(recipe, pooling=False)
    return recipe
