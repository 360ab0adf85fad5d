"""Small stand-ins for the slides' data sets, with the same tables and columns."""

import numpy as np

from prmdb.bench.experiment import Tables


def votes(random: np.random.Generator, people: int = 400, movies: int = 200, count: int = 20_000) -> Tables:
    """Votes from 1 to 5 that depend on tastes, which depend in part on age, gender and genre."""
    age, female = random.integers(15, 70, people), random.random(people) < 0.5
    genres = random.random((movies, 3)) < 0.4
    tastes = np.column_stack([(age - 40) / 20, 2.0 * female - 1]) + random.normal(0, 0.5, (people, 2))
    traits = (genres[:, :2] - 0.4) + random.normal(0, 0.3, (movies, 2))
    quality = 0.6 * genres[:, 2] + random.normal(0, 0.4, movies)
    person, movie = np.divmod(np.sort(random.choice(people * movies, count, replace=False)), movies)
    liking = 3.2 + quality[movie] + 0.8 * (tastes[person] * traits[movie]).sum(axis=1)
    liking += random.normal(0, 0.3, people)[person] + random.normal(0, 0.6, count)
    return {
        "person": {"person_id": np.arange(people), "age": age, "gender": np.where(female, "F", "M")},
        "movie": {
            "movie_id": np.arange(movies),
            **dict(zip(["action", "romance", "drama"], genres.T, strict=True)),
        },
        "vote": {
            "person_id": person,
            "movie_id": movie,
            "score": np.rint(liking).clip(1, 5).astype(np.int32),
        },
    }


def kinship(random: np.random.Generator, people: int = 60, sections: int = 4) -> Tables:
    """The term depends on the two people's sections and on the relative's sex, but for a few slips."""
    section, female = random.integers(sections, size=people), random.integers(2, size=people)
    person, relative = np.nonzero(~np.eye(people, dtype=bool))
    term = 2 * ((section[relative] - section[person]) % sections) + female[relative]
    term = np.where(random.random(len(term)) < 0.05, random.integers(2 * sections, size=len(term)), term)
    return {
        "person": {"person_id": np.arange(people)},
        "kinship": {
            "person_id": person,
            "relative_id": relative,
            "term": [f"term{number}" for number in term],
        },
    }


def digits(random: np.random.Generator, images: int = 240) -> Tables:
    """Ones, twos and threes, each a thick line through a few points, drawn with its own slant and width."""
    corners = {
        1: [(8, 1), (8, 14)],
        2: [(4, 4), (8, 1), (11, 4), (4, 14), (12, 14)],
        3: [(4, 2), (11, 3), (7, 7), (12, 11), (4, 14)],
    }
    digit, (y, x) = 1 + np.arange(images) % 3, np.divmod(np.arange(256), 16)
    ink = []
    for points in (np.array(corners[int(shape)], float) for shape in digit):
        points[:, 0] = (
            8 + (points[:, 0] - 8) * random.uniform(0.7, 1.3) + random.normal(0, 0.2) * (points[:, 1] - 8)
        )
        line = np.linspace(points[:-1], points[1:], 16).reshape(-1, 2)
        ink.append(
            np.hypot(x[:, None] - line[:, 0], y[:, None] - line[:, 1]).min(axis=1) < random.uniform(1, 1.8)
        )
    image, position = np.divmod(np.arange(images * 256), 256)
    return {
        "image": {"image_id": np.arange(images), "digit": digit},
        "position": {"position_id": np.arange(256), "x": x, "y": y},
        "pixel": {"image_id": image, "position_id": position, "ink": np.concatenate(ink)},
    }
