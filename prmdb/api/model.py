"""The Model that `fit` and `load_model` return."""

from prmdb.api.joint import Joint
from prmdb.api.predicting import Predicting
from prmdb.api.recommending import Recommending
from prmdb.api.serving import Serving
from prmdb.engines.connections import open_engine
from prmdb.engines.duck import DuckEngine
from prmdb.engines.sql import Value
from prmdb.model.fitted import Edge, Summary
from prmdb.model.hierarchy import Hierarchy
from prmdb.store import tables as stored
from prmdb.store.places import Store, open_store
from prmdb.tasks.columns import label_columns


class Model(Predicting, Recommending, Joint, Serving):
    """A fitted model and the connection that it reads. Each call sees the tables as they are at that moment."""

    @property
    def kind(self) -> str:
        return self.fitted.kind

    @property
    def target(self) -> str | None:
        return self.fitted.target.name if self.fitted.target else None

    @property
    def labels(self) -> dict[Value, str]:
        """The column that holds each label's probability."""
        return label_columns(self.fitted.attribute())

    @property
    def edges(self) -> list[Edge]:
        """The dependencies, strongest first."""
        return sorted(self.fitted.edges, key=lambda edge: -edge.strength)

    @property
    def hierarchies(self) -> dict[str, Hierarchy]:
        """The subclasses of each table that has some."""
        return {hierarchy.table: hierarchy for hierarchy in self.fitted.hierarchies}

    @property
    def summary(self) -> Summary:
        return self.fitted.summary

    def __repr__(self) -> str:
        return f"<prmdb.Model: {self.kind} of {self.target or 'every attribute'}, {len(self.edges)} dependencies>"

    def save(self, name: str | None = None, *, store: Store = None) -> None:
        """Store the model, replacing one of the same name. `store` is another database to keep it in.

        Views that serve the replaced model switch to this one, in the same transaction.
        """
        if name is None:
            name = self.name or (self.target or "joint").replace(".", "_")
        from prmdb.tasks.deploy import refresh, views_of

        with open_engine(self.connection) as here, open_store(self.connection, store, write=True) as engine:
            if isinstance(here, DuckEngine) and isinstance(engine, DuckEngine):
                views = views_of(here, self.fitted, str(name))
                with engine.transaction():
                    stored.save(engine, name, self.fitted)
                    refresh(here, self.fitted, name, views)
            else:
                stored.save(engine, name, self.fitted)
        self.name = name
