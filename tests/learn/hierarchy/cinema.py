"""Votes with planted subclasses: a person has one taste for each kind of movie."""

import numpy as np

from tests.tables import database


def cinema(seed=0, *, people=200, movies=40, tastes="genre"):
    """The kinds are told by `genre`, by no attribute (`hidden`), or are all one (`same`); `none` has no tastes.

    Returns a connection and each movie's kind.
    """
    random = np.random.default_rng(seed)
    genre, hidden = np.arange(movies) % 2, np.arange(movies) // 2 % 2
    kind = {"genre": genre, "hidden": hidden}.get(tastes, 0 * genre)
    person, movie = np.nonzero(random.random((people, movies)) < 0.6)
    liking = random.normal(size=(people, 2))[person, kind[movie]] * (tastes != "none")
    liking += random.normal(0, 0.6, len(person))
    con = database(
        person={"person_id": np.arange(people), "adult": random.random(people) < 0.5},
        movie={
            "movie_id": 100 + np.arange(movies),
            "genre": np.array(["drama", "comedy"])[genre],
            "long": random.random(movies) < 0.5,
            "colour": random.random(movies) < 0.7,
        },
        vote={"person_id": person, "movie_id": 100 + movie, "score": 1 + np.digitize(liking, [-0.5, 0.5])},
    )
    return con, kind


def subclass_names(model, table="movie"):
    """The basic subclass of each row, as stored."""
    (hierarchy,) = (h for h in model.fitted.hierarchies if h.table == table)
    codes = model.connection.sql(f"SELECT {hierarchy.indicator.code_sql('t')} FROM {table} AS t").fetchall()
    return np.array([hierarchy.basic[code] for (code,) in codes])
