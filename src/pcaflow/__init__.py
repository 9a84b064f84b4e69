"""Principal component analysis with verified results. `PCA`, `fit`, `load` and `run` are the Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcaflow.api.constructors import fit, load
    from pcaflow.api.estimator import PCA
    from pcaflow.api.workflow import run
    from pcaflow.errors import PcaflowError
    from pcaflow.questions import Questions

__all__ = ["PCA", "PcaflowError", "Questions", "fit", "load", "run"]

_MODULE_BY_NAME = {"PCA": "api.estimator", "PcaflowError": "errors", "Questions": "questions", "run": "api.workflow"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and the Snakefile load no numerical library."""
    if name not in __all__:
        raise AttributeError(f"module 'pcaflow' has no attribute {name!r}")
    return getattr(import_module(f"pcaflow.{_MODULE_BY_NAME.get(name, 'api.constructors')}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
