"""Makes Python import a job's worktree where an install came from the user's checkout.

Python runs this at start-up because its folder is on PYTHONPATH. The file `places` beside it
holds the worktree's path and then the checkouts', separated by NULs.
"""

from __future__ import annotations

import glob
import importlib.util
import os
import sys
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "places"), "rb") as places:
    WORKTREE, *CHECKOUTS = os.fsdecode(places.read()).split("\0")


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def moved(path: str) -> str:
    """The place in the worktree that stands for `path`, or else `path` itself."""
    real = os.path.realpath(path)
    # An environment may live in the checkout, and so may Regatta's home.
    own = [os.path.realpath(it) for it in (WORKTREE, HERE, sys.prefix, sys.base_prefix)]
    for checkout in CHECKOUTS:
        spared = [it for it in own if it != checkout and is_inside(it, checkout)]
        if is_inside(real, checkout) and "site-packages" not in real.split(os.sep):
            if any(is_inside(real, it) for it in spared):
                return path
            return WORKTREE + real[len(checkout) :]
    return path


class Redirect:
    """Goes before the finders that editable installs add, and moves what they find."""

    finders = tuple(
        it for it in sys.meta_path if it not in (BuiltinImporter, FrozenImporter, PathFinder)
    )

    @classmethod
    def find_spec(cls, name: str, path: list[str] | None = None, *_: object) -> ModuleSpec | None:
        found = (it.find_spec(name, path) for it in cls.finders if hasattr(it, "find_spec"))
        spec = next(filter(None, found), None)
        if spec is None or spec.origin is None or moved(spec.origin) == spec.origin:
            return spec
        if not os.path.exists(moved(spec.origin)):
            raise ModuleNotFoundError(f"{name!r} is in the checkout, not the worktree", name=name)
        return importlib.util.spec_from_file_location(name, moved(spec.origin))


def copied_sources() -> list[str]:
    """The worktree's sources of the projects that were installed from the checkout as copies."""
    found = []
    for folder in (path for path in sys.path if path.endswith("-packages")):
        for record in glob.glob(os.path.join(glob.escape(folder), "*.dist-info", "direct_url.json")):
            import json
            from urllib.parse import unquote

            with open(record, "rb") as file:
                origin = json.load(file)
            project = unquote(origin.get("url", ""))[len("file://") :]
            is_copy = "dir_info" in origin and not origin["dir_info"].get("editable")
            if is_copy and moved(project) != project:
                src = os.path.join(moved(project), "src")
                found.append(src if os.path.isdir(src) else moved(project))
    return found


def run_the_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.path[:] = copied_sources() + [moved(it) for it in sys.path if os.path.abspath(it) != HERE]
if sys.meta_path[-1] is not PathFinder:
    # After Python's own finders, as the editable installs are, and so still behind sys.path.
    sys.meta_path.insert(sys.meta_path.index(PathFinder) + 1, Redirect)  # type: ignore[arg-type]
run_the_hidden_sitecustomize()
