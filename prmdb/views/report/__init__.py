"""One self-contained HTML page about a model: no script, and no request to anywhere."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import jinja2
from markupsafe import Markup

from prmdb.engines.base import Engine
from prmdb.errors import PrmdbError, printable
from prmdb.model.fitted import Fitted
from prmdb.schema.attributes import Attribute
from prmdb.settings.common import Settings
from prmdb.views.report.charts import number
from prmdb.views.report.effects import effects
from prmdb.views.report.examples import examples
from prmdb.views.report.members import latent_maps
from prmdb.views.report.sample import take_sample
from prmdb.views.report.structure import dependency_graph, subclass_tree
from prmdb.views.summary import KINDS, edge_table

_MOST_ATTRIBUTES = 6


def report(
    engine: Engine,
    fitted: Fitted,
    settings: Settings,
    *,
    name: str | None = None,
    target: str | None = None,
    output: str | Path | None = None,
) -> str:
    """The page, which is also written to `output`. Effects and examples come from the tables as they are now."""
    if output is not None:
        _check(output := Path(output))
    subject = fitted.attribute(target) if target else fitted.target
    attributes = [subject] if subject and target else _best_explained(fitted)
    samples = [sample for attribute in attributes if (sample := take_sample(engine, fitted, attribute))]
    page = _template().render(
        name=name,
        kind=KINDS[fitted.kind],
        joint=fitted.joint,
        subject=subject,
        summary=fitted.summary,
        tables=len({table for table, _ in fitted.reads()}),
        edges=edge_table(fitted).to_pylist(),
        graph=dependency_graph(fitted, subject),
        trees=[subclass_tree(engine, fitted.layout, hierarchy) for hierarchy in fitted.hierarchies],
        effects={sample.attribute.name: effects(engine, sample) for sample in samples},
        examples=examples(engine, samples[0], settings) if samples else [],
        maps=latent_maps(engine, fitted),
    )
    if output is not None:
        _write(page, output)
    return page


def in_notebook(make_page: Callable[[], str]) -> str:
    """The page in a frame, which keeps its styles and the notebook's apart."""
    try:
        page = make_page()
    except PrmdbError as error:
        return Markup("<p>The model cannot be shown. {}</p>").format(error)
    style = "width: 100%; height: 48rem; border: 0"
    return Markup('<iframe title="Model report" sandbox style="{}" srcdoc="{}"></iframe>').format(style, page)


def _best_explained(fitted: Fitted) -> list[Attribute]:
    """The default target, and then the attributes that gain most from their parents."""

    def gain(attribute: Attribute) -> float:
        children = {cpd.name for cpd in fitted.cpds_of(attribute)} | {attribute.name}
        return sum(edge.strength for edge in fitted.edges if edge.child in children)

    others = [
        attribute for attribute in fitted.attributes if not attribute.cases and attribute != fitted.target
    ]
    return [*filter(None, [fitted.target]), *sorted(others, key=gain, reverse=True)][:_MOST_ATTRIBUTES]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters["number"] = number
    return environment.get_template("page.html")


def _shown(value: object) -> object:
    """Control characters in users' text are spelled out, and coordinates are rounded."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return printable(value) if type(value) is str else value


def _check(output: Path) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        raise PrmdbError(f"{output}: the report is a web page. Give it a name that ends with .html.")
    if not output.parent.is_dir():
        raise PrmdbError(f"{output}: the folder {output.parent} does not exist.")


def _write(page: str, output: Path) -> None:
    """A failure leaves the file that was there before."""
    try:
        with TemporaryDirectory(dir=output.parent, prefix=".prmdb") as folder:
            draft = Path(folder, "page")
            draft.write_text(page, encoding="utf-8")
            draft.replace(output)
    except OSError as error:
        raise PrmdbError(f"{output}: cannot be written: {error.strerror}.") from error
