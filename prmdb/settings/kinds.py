"""Which settings each kind of model takes."""

from dataclasses import fields
from typing import Any, get_args

from prmdb.errors import PrmdbError, match
from prmdb.settings.common import Kind, Settings
from prmdb.settings.conditional import ConditionalSettings
from prmdb.settings.hierarchy import AUTO_GAIN, HPRMSettings
from prmdb.settings.joint import PRMSettings
from prmdb.settings.lfl import LFLSettings

SETTINGS: dict[str, type[Settings]] = {
    "auto": ConditionalSettings,
    "prm": PRMSettings,
    "hprm": HPRMSettings,
    "lfl": LFLSettings,
}


def settings_for(kind: str, has_target: bool, options: dict[str, Any]) -> Settings:
    """Check `fit`'s options. With no target, `auto` is a joint model, hierarchical where that scores better."""
    kind = match(str(kind), get_args(Kind), "kind")
    chosen = SETTINGS["hprm" if kind == "auto" and not has_target else kind]
    owners = {field.name: owner for owner, cls in reversed(SETTINGS.items()) for field in fields(cls)}
    given = {match(name, owners, "option"): value for name, value in options.items() if value is not None}
    for name in given.keys() - {field.name for field in fields(chosen)}:
        way = "a target" if owners[name] == kind else f"--kind {owners[name]}"
        raise PrmdbError(f"{name}: this kind of model has no such option. It needs {way}.")
    if kind == "auto" and not has_target:
        given.setdefault("min_gain", AUTO_GAIN)
    return chosen(**given)
