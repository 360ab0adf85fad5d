"""The report's figures against the model's own, and the page in a browser."""

import shutil
from functools import cache

import numpy as np
import pytest

import prmdb
from prmdb.views.report.charts import Range
from prmdb.views.report.effects import effects
from prmdb.views.report.sample import take_sample
from tests.serving.shop import shop
from tests.tables import coin, database

MARKUP = '<img src=x onerror="alert(1)"> &lt; \\N {{7*7}}'
CLASSES = {"funny": {"where": {"comedy": True}, "is_a": ["<b>light</b>"]}, "sad": {"where": {"drama": True}}}
EVERY = {"dependencies", "effects", "examples"}
MODELS = {
    "conditional": ("order.stars", {}, {"scores", "reliability"}),
    "prm": (None, {"kind": "prm"}, set()),
    "hprm": (
        "order.stars",
        {"kind": "hprm", "schema": prmdb.Schema({"item": {"subclasses": CLASSES}})},
        {"hierarchy"},
    ),
    "lfl": ("order.stars", {"kind": "lfl", "rank": 3}, {"scores", "reliability", "latent"}),
    "links": ("order", {}, {"latent"}),
}


@cache
def fitted(kind):
    target, options, _ = MODELS[kind]
    return prmdb.fit(shop(), target, effort="fast", **options)


@cache
def marked_up():
    flag = np.arange(300) % 2 == 0
    con = database(t={"flag": flag, "y": np.where(flag, MARKUP, "</style>\x1b[2J")})
    quoted = '"' + MARKUP.replace('"', '""') + '"'
    con.execute(f"ALTER TABLE t RENAME flag TO {quoted}; ALTER TABLE t RENAME TO {quoted}")
    return prmdb.fit(con, f"{MARKUP}.y", effort="fast")


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A page that fails its test if it asks for anything, or logs an error."""
    page, events = browser.new_page(), []
    for event in ("request", "console", "dialog", "pageerror"):
        page.on(event, lambda happened: events.append(happened))
    yield page
    page.close()
    assert not events


@pytest.mark.parametrize("kind", MODELS)
def test_every_kind_of_model_has_its_sections(kind):
    text = fitted(kind).report()
    assert all(f'id="{section}"' in text for section in EVERY | MODELS[kind][2])
    assert "<script" not in text and "nan%" not in text


@pytest.mark.parametrize("kind", MODELS)
def test_the_page_fits_a_desktop_and_a_phone(page, kind):
    page.set_content(fitted(kind).report().replace("<details>", "<details open>"))
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".graph svg").bounding_box()["height"] > 30


def test_names_and_labels_stay_text(page):
    page.set_content(marked_up().report())
    assert page.locator("h1").text_content() == f"{MARKUP}.y"
    assert page.locator(".graph text").all_text_contents().count(MARKUP) == 2
    assert page.locator(".graph .subject text").text_content() == "y"
    assert "y is </style>\\x1b[2J" in page.locator("#examples").text_content()
    assert page.locator("img").count() == 0


def test_a_notebook_shows_the_same_page_in_a_frame(page):
    page.set_content(marked_up()._repr_html_())
    assert page.frame_locator("iframe").locator("h1").text_content() == f"{MARKUP}.y"
    assert page.locator("h1, img").count() == 0


def test_an_effect_follows_the_true_curve():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 6000)
    model = prmdb.fit(database(t={"x": x, "y": coin(random, 1.5 * x - 1)}), "t.y", effort="fast")
    with model._open() as (engine, bound):
        (effect,) = effects(engine, take_sample(engine, bound, bound.target))
    xs, shown = np.transpose(effect.chart.points)
    assert effect.measure == "chance that y is true"
    np.testing.assert_allclose(shown, 1 / (1 + np.exp(1 - 1.5 * xs)), atol=0.06)


def test_ticks_are_round_and_in_their_places():
    assert Range(0.1, 0.5, percent=True).ticks[1] == (pytest.approx(25), "20%")
    assert [text for _, text in Range(1993.5, 1998).ticks] == ["1994", "1995", "1996", "1997", "1998"]
    assert [text for _, text in Range(4e5, 2e6).ticks] == ["500k", "1000k", "1500k", "2000k"]
    assert Range.around([3.0]).place(3) == pytest.approx(50)


def test_a_model_without_dependencies_or_rows_has_a_report():
    con = database(t={"x": np.arange(40) // 2 % 2, "y": np.arange(40) % 2 == 0})
    model = prmdb.fit(con, "t.y", kind="prm")
    assert "No dependency" in model.report()
    con.execute("DELETE FROM t")
    assert 'id="examples"' not in model.report()
    con.execute("DROP TABLE t")
    assert "cannot be shown" in model._repr_html_()


def test_the_output_is_a_page_and_never_another_file(tmp_path):
    assert marked_up().report(tmp_path / "r.html") == (tmp_path / "r.html").read_text(encoding="utf-8")
    for path in ("data.duckdb", "nowhere/r.html"):
        with pytest.raises(prmdb.PrmdbError, match=path):
            marked_up().report(tmp_path / path)
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]
