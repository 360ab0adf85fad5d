"""The public data sets' layouts, on a few made-up rows."""

from datetime import datetime

import pytest

import prmdb

THEN = datetime(2001, 9, 9, 1, 46, 40)
MOVIELENS = {
    "100k": {
        "u.user": "1|24|M|artist|01234\n",
        "u.item": "2|Café (1995)|01-Jan-1995||url|0|0|0|0|0|1" + "|0" * 13 + "\n",
        "u.data": "1\t2\t4\t1000000000\n",
    },
    "1m": {
        "users.dat": "1::M::25::2::01234\n",
        "movies.dat": "2::Café (1995)::Comedy|War\n",
        "ratings.dat": "1::2::4::1000000000\n",
    },
    "csv": {
        "movies.csv": "movieId,title,genres\n2,Café (1995),Comedy|War\n",
        "ratings.csv": "userId,movieId,rating,timestamp\n1,2,4.0,1000000000\n",
    },
}


@pytest.fixture
def load(con, write, tmp_path):
    def load(dataset, files):
        for title, text in files.items():
            write(title, text.encode("cp1252"))
        return prmdb.load(con, tmp_path, dataset=dataset, replace=True)

    return load


@pytest.mark.parametrize("layout", MOVIELENS)
def test_movielens(con, load, keys, layout):
    con.execute("CREATE TABLE vote AS SELECT 99 AS person_id")
    assert load("movielens", MOVIELENS[layout]) == {"person": 1, "movie": 1, "vote": 1}
    joined = "FROM vote JOIN movie USING (movie_id) JOIN person USING (person_id)"
    found = con.sql(f"SELECT score, voted_at, title, year, comedy, drama {joined}").fetchall()
    assert found == [(4, THEN, "Café (1995)", 1995, True, False)]
    assert keys() >= {"vote(person_id, movie_id)", "vote(movie_id) > movie(movie_id)", "person(person_id)"}


def test_votes_without_times_have_no_such_column(con, load):
    load("movielens", MOVIELENS["1m"] | {"ratings.dat": "1::2::4\n"})
    assert con.table("vote").columns == ["person_id", "movie_id", "score"]


def test_eachmovie(con, load):
    movie = "2\tCafé\t\t\told\t1/2/95 0:00:00\told\t" + "\t0" * 10 + "\n"
    load("eachmovie", {"Person.txt": "1\t0\tm\tZürich\n", "Movie.txt": movie, "Vote.txt": "1\t2\t0.6\n"})
    assert con.table("person").fetchall() == [(1, "M", "Zürich")]
    assert con.table("vote").fetchall() == [(1, 2, 3)]


def test_kinship(con, load):
    assert load("kinship", {"kinship.tsv": "person3\tterm1\tperson5\n"}) == {"kinship": 1, "person": 2}
    assert con.table("kinship").fetchall() == [(3, 5, "term1")]


def test_usps(con, load):
    line = "7.0000 " + "-1 " * 17 + "0.5 " + "-1 " * 238 + "\n"
    assert load("usps", {"zip.train": line, "zip.test": line}) == {"image": 2, "position": 256, "pixel": 512}
    inked = "FROM pixel JOIN position USING (position_id) JOIN image USING (image_id) WHERE ink"
    assert con.sql(f"SELECT split, digit, x, y {inked} ORDER BY 1").fetchall() == [
        ("test", 7, 1, 1),
        ("train", 7, 1, 1),
    ]


def test_another_folder_is_refused(load):
    with pytest.raises(prmdb.PrmdbError, match=r"kinship\.tsv"):
        load("kinship", {"other.tsv": "x\n"})
