"""Convert `PcaflowError` to the exception types that scikit-learn expects of an estimator."""

from collections.abc import Iterator
from contextlib import contextmanager

from pcaflow.errors import PcaflowError


class InputError(PcaflowError, ValueError, TypeError):
    """Invalid data or parameters."""


@contextmanager
def convert_input_errors() -> Iterator[None]:
    """Re-raise a `PcaflowError` that is not a `ValueError` as `InputError`."""
    try:
        yield
    except PcaflowError as error:
        if isinstance(error, ValueError):
            raise
        raise InputError(str(error)) from None
