import json
import subprocess

from libaudit.queries.graph import every_library, shared_runtimes
from libaudit.reports.graphs import render_dot
from tests.support.building import compile_library
from tests.support.command import libaudit_command
from tests.support.tools import tool


def labelled_edges(graph):
    labels = {node.id: node.label for node in graph.nodes}
    return {(labels[edge.source], labels[edge.target], edge.severity) for edge in graph.edges}


def test_a_runtime_is_drawn_only_when_packages_share_it(venv):
    def add(name, *flags):
        package = venv.package(name)
        package.extension("caller.c", links=[package.library(f"lib{name}.so", flags=flags)])
        return shared_runtimes(venv.scan())

    add("plain")
    assert add("first", "-lgomp").nodes == ()
    graph = add("second", "-lgomp")

    (runtime,) = [node for node in graph.nodes if node.kind == "library"]
    assert (runtime.group, runtime.severity) == ("OpenMP", None)
    assert labelled_edges(graph) == {("first", runtime.label, None), ("second", runtime.label, None)}


def test_a_conflict_is_marked(contended):
    result = libaudit_command("graph", contended.path, "--format=json")

    marked = {
        (n["label"], n["detail"]) for n in json.loads(result.stdout)["nodes"] if n["severity"] == "error"
    }
    assert result.returncode == 0
    assert {("old", ""), ("new", ""), ("libshared.so.1", "old 1.0"), ("libshared.so.1", "new 1.0")} <= marked


def test_the_whole_graph_shows_a_missing_library_and_graphviz_draws_it(venv, tmp_path):
    venv.package("engine").extension(
        "caller.c", links=[compile_library(tmp_path / "libgone.so", "provider.c")]
    )

    graph = every_library(venv.scan("engine"))

    assert ("_core.abi3.so", "libgone.so", "error") in labelled_edges(graph)
    drawn = subprocess.run([tool("dot"), "-Tsvg"], input=render_dot(graph), capture_output=True, text=True)
    assert (drawn.stderr, drawn.stdout.count('class="edge"')) == ("", len(graph.edges))


def test_an_empty_graph_says_what_is_left_out(venv):
    plain, whole = (libaudit_command("graph", venv.path, "--import=ssl", *more) for more in ([], ["--all"]))

    assert "Python's own included, are left out; --all" in plain.stderr
    assert ("libc.so" in whole.stdout, whole.stderr) == (True, "")
