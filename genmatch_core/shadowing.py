"""Noticing a user's file that has the name of one of our packages, before Python runs it."""

import sys
import warnings
from importlib.util import find_spec
from pathlib import Path


class ShadowedError(ImportError):
    """Another file would be imported in the place of one of our packages."""


def require_own(*needed: str, mention: tuple[str, ...] = ()) -> None:
    """Refuse a file that hides a needed package, and warn of one that hides a mentioned one."""
    ours, script = Path(__file__).resolve().parents[1], sys.modules.get("__main__")
    for name in (*needed, *mention):
        spec = find_spec(name)
        if spec is None or spec.origin is None:
            continue
        found = Path(spec.origin).resolve()
        if found.parent == ours / name:
            continue
        hider = found.parent if spec.submodule_search_locations else found
        advice = f"{hider} hides genmatch's own package {name!r}. Rename it."
        if name in needed:
            raise ShadowedError(advice)
        if found != Path(getattr(script, "__file__", "")).resolve():
            warnings.warn_explicit(advice, UserWarning, "genmatch", 0)
