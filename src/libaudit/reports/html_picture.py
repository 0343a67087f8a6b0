"""The graph of packages and shared runtimes as SVG: packages on the left, libraries on the right."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from itertools import groupby
from statistics import fmean

from libaudit.queries.graph import Graph, Node
from libaudit.wording import printable

_WIDTH = 1000
_PACKAGE_WIDTH, _PACKAGE_HEIGHT = 210, 24
_LIBRARY_LEFT, _LIBRARY_HEIGHT = 560, 44
_GAP, _HEADING = 7, 28


def escaped(text: str) -> str:
    return escape(printable(text))


def draw(graph: Graph) -> str:
    ids = {node.id: f"n{number}" for number, node in enumerate(graph.nodes)}
    libraries = [node for node in graph.nodes if node.kind != "package"]
    tops: dict[str, float] = {}
    headings, bottom = [], 0.0
    for group, nodes in groupby(libraries, key=lambda node: node.group):
        bottom += _HEADING
        headings.append((group, bottom))
        for node in nodes:
            tops[node.id] = bottom
            bottom += _LIBRARY_HEIGHT + _GAP
    # Each package sits near the middle of its libraries, so that few lines cross.
    pulls = defaultdict(list)
    for edge in graph.edges:
        pulls[edge.source].append(tops[edge.target])
    packages = sorted((n for n in graph.nodes if n.kind == "package"), key=lambda n: fmean(pulls[n.id]))
    needed = _HEADING + len(packages) * (_PACKAGE_HEIGHT + _GAP)
    height = max(bottom, needed)
    stretch = min(height / bottom, 1.4)
    shift = (height - bottom * stretch) / 2
    tops = {key: top * stretch + shift for key, top in tops.items()}
    for number, node in enumerate(packages):
        step = (height - _HEADING) / len(packages)
        tops[node.id] = _HEADING + (number + 0.5) * step - (_PACKAGE_HEIGHT + _GAP) / 2

    parts = [f'<text class="heading" x="1" y="{_HEADING - 8}">packages</text>']
    parts += (
        f'<text class="heading" x="{_LIBRARY_LEFT}" y="{y * stretch + shift - 8:.0f}">{escaped(group)}</text>'
        for group, y in headings
    )
    middle = (_PACKAGE_WIDTH + _LIBRARY_LEFT) // 2
    for edge in sorted(graph.edges, key=lambda edge: edge.severity.rank if edge.severity else 0):
        start, end = tops[edge.source] + _PACKAGE_HEIGHT / 2, tops[edge.target] + _LIBRARY_HEIGHT / 2
        parts.append(
            f'<path class="edge {edge.severity or ""}" data-ends="{ids[edge.source]} {ids[edge.target]}" '
            f'd="M{_PACKAGE_WIDTH} {start:.0f}C{middle} {start:.0f} {middle} {end:.0f} '
            f'{_LIBRARY_LEFT} {end:.0f}"/>'
        )
    for node in (*packages, *libraries):
        parts += _box(node, ids[node.id], tops[node.id])
    label = "Packages and the runtimes that they load"
    return (
        f'<svg viewBox="0 0 {_WIDTH} {height:.0f}" role="group" aria-label="{label}">{"".join(parts)}</svg>'
    )


def _box(node: Node, name: str, top: float) -> Iterator[str]:
    is_package = node.kind == "package"
    left = 1 if is_package else _LIBRARY_LEFT
    width = (_PACKAGE_WIDTH if is_package else _WIDTH - 1) - left
    hint = ", ".join([node.path or node.label, *node.rules])
    yield (
        f'<g id="{name}" class="node {node.severity or ""}" tabindex="0" '
        f'transform="translate({left} {top:.0f})"><title>{escaped(hint)}</title>'
    )
    if is_package:
        yield f'<rect width="{width}" height="{_PACKAGE_HEIGHT}" rx="12"/>'
        yield f'<text x="{width - 12}" y="16.5" text-anchor="end">{_cut(node.label, 26)}</text>'
    else:
        yield f'<rect width="{width}" height="{_LIBRARY_HEIGHT}" rx="6"/>'
        yield f'<text class="file" x="12" y="18">{_cut(node.label, 45 if node.severity else 53)}</text>'
        yield f'<text class="detail" x="12" y="35">{_cut(node.detail, 66)}</text>'
        if node.severity:
            yield f'<text class="mark" x="{width - 10}" y="18" text-anchor="end">{node.severity}</text>'
    yield "</g>"


def _cut(text: str, most: int) -> str:
    return escaped(text if len(text) <= most else text[: most - 1] + "…")
