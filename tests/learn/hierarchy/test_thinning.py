"""A large database is read in part when the discount for many children is chosen."""

from prmdb.engines.duck import open_engine
from prmdb.learn.joint.correlations import _thinned
from prmdb.schema.reading import read_layout
from prmdb.schema.statements import Schema
from tests.learn.hierarchy.cinema import cinema


def test_a_person_who_is_kept_has_all_their_votes():
    with open_engine(cinema(people=2000, movies=10)[0]) as engine:
        layout = read_layout(engine, Schema(), ())
        sizes = {table: engine.count(table) for table in layout.tables}
        thinned = _thinned(engine, layout, sizes, sum(sizes.values()) // 5)
        person, movie, vote = map(thinned.relation, ["person", "movie", "vote"])
        assert 330 < engine.count(person) < 470 and engine.count(movie) == 10
        assert engine.count(vote) == engine.count(f"(FROM vote SEMI JOIN {person} USING (person_id))")
