"""JavaScript modules joined into one, since anywidget sends the page a single text."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

_IMPORT = re.compile(r'^import \{[\w\s,]*\} from "\./([\w.]+)";\n', re.MULTILINE)


def bundle(folder: Path) -> str:
    """The modules in `folder`, each after those that it imports.

    They come to share one scope, so their top-level names must differ, and no import may rename.
    """
    sources = {path.name: path.read_text("utf-8") for path in sorted(folder.glob("*.js"))}
    imports = {name: _IMPORT.findall(source) for name, source in sources.items()}
    order = TopologicalSorter(imports).static_order()
    return "\n".join(_IMPORT.sub("", sources[name]) for name in order)
