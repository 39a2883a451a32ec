"""The package's modules import each other in one direction only."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count. A `CycleError` names the modules."""
    graph = grimp.build_graph("pytest_birdinteract", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "pytest_birdinteract.runs.item_run" in imports["pytest_birdinteract.entry.plugin.fixtures"]
    assert "pytest_birdinteract.runs.kinds" in imports["pytest_birdinteract.entry.plugin.fixtures"]
    TopologicalSorter(imports).prepare()
