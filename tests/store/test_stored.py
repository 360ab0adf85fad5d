"""Models of every released format still open, and a forged one runs nothing. PRMDB_FORGERIES sets how many."""

import json
import os
import random

import numpy as np
import pytest

import prmdb
from prmdb.engines.duck import open_engine
from prmdb.store import tables
from tests.store.fixtures import KINDS, database, folder
from tests.tables import shares

TRAP = "error('the model ran as SQL')"
FORGED = {
    str: [
        TRAP,
        f"' || {TRAP} || '",
        f'" + {TRAP} + "',
        f"INTEGER) + {TRAP} + CAST(1 AS INTEGER",
        "",
        "visit",
        "bag",
    ],
    int: [-1, 0, 1, 7, 2**31, 2**70],
    float: [-1e300, 0.0, 1e300],
    bool: [False, True],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, tables.FORMAT + 1))
def test_a_model_of_a_released_format_predicts_as_it_did(version, kind):
    con = database(version)
    model, then = prmdb.load_model(con, kind), con.read_csv(f"{folder(version) / kind}.csv").to_arrow_table()
    assert model.kind == {"auto": "conditional"}.get(kind, kind)
    assert model.edges
    np.testing.assert_allclose(
        shares(model.predict()), shares(then), atol=0.02 if model.fitted.joint else 1e-6
    )


def places(value):
    """Each container in some JSON, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def forge(definition, draw):
    """Change one value, in one place or wherever it occurs under that key, or drop or repeat one."""
    said = json.loads(definition)
    spots = [
        spot for key in ("layout", "cpds", "target", "hierarchies") for spot in places(said.get(key, []))
    ]
    kind = draw.choice(sorted({key if isinstance(key, str) else "" for _, key in spots}))
    holder, key = draw.choice(
        [spot for spot in spots if (spot[1] if isinstance(spot[1], str) else "") == kind]
    )
    old = holder[key]
    if type(old) in FORGED:
        new, everywhere = draw.choice(FORGED[type(old)]), draw.random() < 0.5
        for other, at in spots:
            if at == key and other[at] == old and (everywhere or other is holder):
                other[at] = new
    elif isinstance(old, list) and old:
        holder[key] = draw.choice([old[1:], old + old, old[::-1]])
    else:
        del holder[key]
    return json.dumps(said)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forged_model_is_refused_or_harmless(kind):
    con, draw = database(tables.FORMAT), random.Random(0)
    with open_engine(con) as engine:
        definition, parts = tables.encode(tables.load(engine, kind))
    for _ in range(int(os.environ.get("PRMDB_FORGERIES", "40"))):
        forged = forge(definition, draw)
        update = "UPDATE prmdb.models SET definition = ?, checksum = ? WHERE name = ?"
        con.execute(update, [forged, tables.checksum(forged, parts), kind]).fetchall()
        try:
            found = shares(prmdb.load_model(con, kind).predict())
        except prmdb.PrmdbError as error:
            assert "Invalid Input Error: the model ran" not in str(error)
        else:
            np.testing.assert_allclose(found.sum(axis=1), 1)
