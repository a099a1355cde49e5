"""Noticing a user's file that has the name of one of our packages, before Python runs it."""

import sys
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


class ShadowedError(ImportError):
    """Another file would be imported in the place of one of our packages."""


@dataclass
class _Refusal:
    """An import hook for a script with a package's name, which would otherwise import itself."""

    name: str
    advice: str

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == self.name:
            raise ShadowedError(self.advice)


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
        is_script = found == Path(getattr(script, "__file__", "")).resolve()
        if name in needed or (is_script and name in sys.modules):
            raise ShadowedError(advice)
        if is_script:
            sys.meta_path.insert(0, _Refusal(name, advice))
        else:
            warnings.warn_explicit(advice, UserWarning, "genmatch", 0)
