"""The architecture that docs/architecture.md describes."""

import ast
import re
from graphlib import TopologicalSorter

from snakemake_interface_executor_plugins.workflow import WorkflowExecutorInterface

from pcaflow.bundle import PACKAGE_DIRECTORY
from pcaflow.execution.rule_functions import load_rule_declarations
from pcaflow.provenance.code import compute_fingerprint, find_transitive_imports
from tests.support import ROOT

LAYERS = [
    *("errors", "questions", "bundle", "settings", "provenance", "numerics", "table", "preprocessing", "statistics"),
    *("readers", "inference", "figures", "pipeline", "storage", "planning", "report", "execution", "api", "audit"),
    *("cli", "__main__", "__init__"),
]
MAX_SCRIPT_LINES = 40


def build_import_graph():
    """Return the pcaflow modules that each one imports, in functions too. Names omit the leading `pcaflow.`."""
    paths = {
        ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts): path
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        imports = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom))
        names = {
            name for node in imports for alias in node.names for name in (node.module, f"{node.module}.{alias.name}")
        }
        graph[module] = {name.removeprefix("pcaflow.") for name in names if name.startswith("pcaflow.")} & paths.keys()
    return graph


def get_layer_index(module):
    return LAYERS.index(module.partition(".")[0])


def test_packages_import_only_from_lower_layers():
    edges = [(module, imported) for module, imports in build_import_graph().items() for imported in imports]
    assert len(edges) > 500
    assert [
        (module, imported) for module, imported in edges if get_layer_index(imported) > get_layer_index(module)
    ] == []


def test_modules_have_no_import_cycle():
    graph = build_import_graph()
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


def test_each_rule_has_one_short_script_of_its_name():
    line_counts = {path.stem: len(path.read_text().splitlines()) for path in ROOT.glob("scripts/*.py")}
    assert {rule.name.removesuffix("_for_variant") for rule in load_rule_declarations()} == line_counts.keys()
    assert [script for script, line_count in line_counts.items() if line_count > MAX_SCRIPT_LINES] == []
    rules = "\n".join(path.read_text() for path in ROOT.glob("workflow/rules/*.smk"))
    bodies = dict(re.findall(r"^rule (\w+):\n((?:    .*\n)+)", rules, re.MULTILINE))
    for name in line_counts:
        assert (
            re.findall(r'(?:track_changes\("|records/|declare_variant_outputs\(\s*"|scripts/)(\w+)', bodies[name])
            == [name] * 3
        )


def test_only_public_snakemake_attributes_are_used():
    """The executor plugin interface declares all but the config files and the Snakefile's directory."""
    paths = [*PACKAGE_DIRECTORY.rglob("*.py"), *ROOT.glob("workflow/rules/*.smk"), ROOT / "workflow/Snakefile"]
    code = "\n".join(path.read_text() for path in paths)
    attributes = set(re.findall(r"(?<![\w/\".])(?:self\._)?workflow\.([a-z_]\w*)", code))
    assert attributes - set(dir(WorkflowExecutorInterface)) == {"configfiles", "current_basedir"}
    assert not re.search(r"\b(workflow|rules)\.[\w.]+ = |\b(workflow|rules|rule)\._|setattr\((self\._)?workflow", code)


def test_only_four_modules_import_snakemake():
    pattern = re.compile(r"^\s*(from|import) snakemake", re.MULTILINE)
    actual = {path.stem for path in PACKAGE_DIRECTORY.rglob("*.py") if pattern.search(path.read_text())}
    assert actual == {"rule_functions", "workflow_run", "snakemake_options", "progress"}


def test_only_the_comparison_uses_scikit_learns_pca():
    names = [rule.name for rule in load_rule_declarations() if not rule.name.endswith("_for_variant")]
    assert [name for name in names if "sklearn.decomposition" in find_transitive_imports(f"scripts/{name}.py")] == [
        "compare"
    ]


def test_fingerprint_covers_only_libraries_imported_by_the_script():
    for script in ("scripts/eigen.py", "scripts/model.py"):
        assert compute_fingerprint(script).libraries.keys().isdisjoint({"matplotlib", "scikit-learn", "snakemake"})
    assert {"scikit-learn", "scipy", "numpy"} <= compute_fingerprint("scripts/compare.py").libraries.keys()
    assert {"matplotlib", "pillow"} <= compute_fingerprint("scripts/plot_components.py").libraries.keys()
