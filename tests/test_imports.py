"""No module imports itself by way of others, not even inside a function or for type checking."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_there_is_no_import_circle():
    graph = grimp.build_graph("disticl", cache_dir=None)
    importers = {name: graph.find_modules_that_directly_import(name) for name in graph.modules}
    # This one is made inside a function, so it shows that such imports are counted.
    assert "disticl.llm.backends" in importers["disticl.llm.openai.endpoint"]
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)
