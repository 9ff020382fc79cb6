"""A process that waited for its plan notices a library that changed meanwhile."""

import importlib
import os
import sys

from warpwatch.bench.runtime import warm_up


def test_an_edited_library_makes_the_process_outdated(tmp_path, monkeypatch):
    (library := tmp_path / "edited_library.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "edited_library", importlib.import_module("edited_library"))
    imported = warm_up.warm_up("cpu")
    assert not warm_up.is_outdated(imported)
    os.utime(library, (1, 1))
    assert warm_up.is_outdated(imported)
