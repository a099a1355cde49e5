"""Reaching a Dask cluster."""

from typing import Any

from genmatch_core.errors import Option, OptionError


def client_at(scheduler: str) -> Any:
    """A client of the scheduler at this address, which a `with` block closes."""
    try:
        from distributed import Client
    except ImportError as error:
        fault = " needs a Dask cluster. Install genmatch's 'dask' extra."
        raise OptionError(Option("scheduler"), fault) from error
    try:
        return Client(scheduler)
    except (ValueError, OSError) as error:
        raise OptionError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
