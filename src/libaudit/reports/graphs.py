"""A graph as DOT, Mermaid or JSON."""

import re
from collections import defaultdict
from dataclasses import asdict

from libaudit.queries.graph import Graph, Node
from libaudit.reports.json_report import SCHEMA_VERSION, dumps
from libaudit.results import Severity
from libaudit.wording import printable

_INK: dict[Severity | None, str] = {None: "#8792a2", Severity.ERROR: "#c62828", Severity.WARNING: "#b26a00"}
_FILL: dict[Severity | None, str] = {None: "#ffffff", Severity.ERROR: "#fdecea", Severity.WARNING: "#fff4dc"}


def render_json(graph: Graph) -> str:
    return dumps({"schema": SCHEMA_VERSION, **asdict(graph)})


def render_dot(graph: Graph) -> str:
    ids = _short_ids(graph)
    lines = [
        "digraph libaudit {",
        '  graph [rankdir=LR, ranksep=1.5, fontname="Helvetica", color="#c9d1dc"];',
        '  node [shape=box, fontname="Helvetica", fontsize=11];',
    ]
    for number, (group, nodes) in enumerate(_groups(graph).items()):
        lines += [f"  subgraph cluster_{number} {{", f"    label={_dot_label([group])};"] if group else []
        for node in nodes:
            style = {"package": "filled,rounded", "library": "filled", "missing": "filled,dashed"}[node.kind]
            lines.append(
                f"{'    ' if group else '  '}{ids[node.id]} [label={_dot_label(_caption(node))}, "
                f'style="{style}", color="{_INK[node.severity]}", fillcolor="{_FILL[node.severity]}"];'
            )
        lines += ["  }"] if group else []
    for edge in graph.edges:
        style = f'color="{_INK[edge.severity]}"' + (", penwidth=2" if edge.severity else "")
        lines.append(f"  {ids[edge.source]} -> {ids[edge.target]} [{style}];")
    return "\n".join([*lines, "}", ""])


def render_mermaid(graph: Graph) -> str:
    ids = _short_ids(graph)
    lines = ["flowchart LR"]
    for number, (group, nodes) in enumerate(_groups(graph).items()):
        lines += [f"  subgraph g{number}[{_mermaid_label([group])}]"] if group else []
        for node in nodes:
            label = _mermaid_label(_caption(node))
            shape = f"({label})" if node.kind == "package" else f"[{label}]"
            mark = f":::{node.severity}" if node.severity else ""
            lines.append(f"{'    ' if group else '  '}{ids[node.id]}{shape}{mark}")
        lines += ["  end"] if group else []
    lines += (f"  {ids[e.source]} {'==>' if e.severity else '-->'} {ids[e.target]}" for e in graph.edges)
    for severity in sorted({node.severity for node in graph.nodes if node.severity}):
        lines.append(f"  classDef {severity} fill:{_FILL[severity]},stroke:{_INK[severity]},color:#000")
    return "\n".join([*lines, ""])


def _short_ids(graph: Graph) -> dict[str, str]:
    return {node.id: f"n{number}" for number, node in enumerate(graph.nodes)}


def _groups(graph: Graph) -> dict[str, list[Node]]:
    groups = defaultdict(list)
    for node in graph.nodes:
        groups[node.group].append(node)
    return groups


def _caption(node: Node) -> list[str]:
    mark = f"{', '.join(node.rules)} ({node.severity})" if node.severity and node.kind != "package" else ""
    return list(filter(None, [node.label, node.detail, mark]))


def _dot_label(lines: list[str]) -> str:
    escaped = (re.sub(r'["\\]', r"\\\g<0>", printable(line)).replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _mermaid_label(lines: list[str]) -> str:
    """Mermaid reads HTML and Markdown in labels, so all but the plainest characters go by number."""
    unsafe = re.compile(r"[^\w .,+/()-]|(?<![^\W_])_|_(?![^\W_])|^[-+]")
    return '"' + "<br>".join(unsafe.sub(lambda m: f"#{ord(m[0])};", printable(line)) for line in lines) + '"'
