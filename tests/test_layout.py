"""No file of the package imports one that leads back to it, not even for a type."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_circle_of_imports():
    graph = grimp.build_graph("gptmagic", cache_dir=None)
    # The package's own file only names the public classes, which it imports on first use.
    modules = graph.modules - {"gptmagic"}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(modules)
