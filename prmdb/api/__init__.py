"""What users import: `fit`, `evaluate`, `load_model`, and the Model that they return."""

from prmdb.api.fitting import HPRM, LFL, PRM, Conditional, evaluate, fit, load_model
from prmdb.api.model import Model

__all__ = ["HPRM", "LFL", "PRM", "Conditional", "Model", "evaluate", "fit", "load_model"]
