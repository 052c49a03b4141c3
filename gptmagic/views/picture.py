"""A program's tools and links, drawn as SVG and as a tree of text."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from gptmagic.engine.preview import Edge, edges, kind_of
from gptmagic.language.program import Tool
from gptmagic.wording import one_line

_WIDTH, _HEIGHT, _COLUMN, _ROW, _MARGIN = 160, 44, 300, 60, 12
# Boxes bring their own background and lines are mid-grey, so that any theme will do.
_LINE = "#808893"
_FILLS = {"prompt": "#dbe9ff", "chat": "#dbe9ff", "command": "#ffe9c7", "function": "#d9f2df"}


@dataclass(frozen=True)
class _Box:
    name: str
    kind: str
    x: int
    y: int


def as_text(entry: Tool) -> str:
    below: defaultdict[Tool, list[Edge]] = defaultdict(list)
    for edge in edges(entry):
        below[edge.origin].append(edge)

    def branches(tool: Tool, indent: str) -> Iterator[str]:
        own = below.pop(tool, [])  # a tool's links are spelled out once, which also ends a cycle
        for edge in own:
            fork, rail = ("└─", "   ") if edge is own[-1] else ("├─", "│  ")
            target = edge.link.tool
            yield f"{indent}{fork} {edge.label}: {one_line(edge.link.label)} ({kind_of(target)})"
            yield from branches(target, indent + rail)

    return "\n".join([f"{one_line(entry.name)} ({kind_of(entry)})", *branches(entry, "")])


def as_svg(entry: Tool) -> str:
    links = list(edges(entry))
    boxes = _lay_out(entry, links)
    labels: defaultdict[tuple[Tool, Tool], list[str]] = defaultdict(list)
    for edge in links:
        labels[edge.origin, edge.link.tool].append(edge.label)
    arrivals: Counter[Tool] = Counter()
    shapes = []
    for (origin, target), words in labels.items():
        shapes.append(_arrow(boxes[origin], boxes[target], ", ".join(words), arrivals[target]))
        arrivals[target] += 1
    shapes += map(_draw, boxes.values())
    width = max(box.x for box in boxes.values()) + _WIDTH + _COLUMN // 3
    height = max(box.y for box in boxes.values()) + _ROW + _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" role="img">'
        f"<title>{escape(as_text(entry))}</title>"
        '<marker id="tip" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" '
        f'orient="auto"><path d="M0 0L8 4L0 8z" fill="{_LINE}"/></marker>{"".join(shapes)}</svg>'
    )


def _lay_out(entry: Tool, links: list[Edge]) -> dict[Tool, _Box]:
    """A column for each distance from the entry, with no tool above the one that leads to it."""
    boxes = {entry: _Box(entry.name, kind_of(entry), _MARGIN, _MARGIN)}
    free: defaultdict[int, int] = defaultdict(int)
    for edge in links:
        if (tool := edge.link.tool) not in boxes:
            x = boxes[edge.origin].x + _COLUMN
            y = max(free[x], boxes[edge.origin].y)
            boxes[tool] = _Box(edge.link.label, kind_of(tool), x, y)
            free[x] = y + _ROW
    return boxes


def _draw(box: _Box) -> str:
    fill = _FILLS.get(box.kind, "#eceef1")
    return (
        f'<g transform="translate({box.x} {box.y})">'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="8" fill="{fill}" stroke="{_LINE}"/>'
        '<text x="10" y="19" font-size="13" font-weight="bold" fill="#1c2128">'
        f"{escape(one_line(box.name, 18))}</text>"
        f'<text x="10" y="35" font-size="11" fill="#4b535d">{box.kind}</text></g>'
    )


def _arrow(origin: _Box, target: _Box, label: str, earlier_arrivals: int) -> str:
    x1, y1 = origin.x + _WIDTH, origin.y + _HEIGHT // 2
    if target.x > origin.x:
        x2, y2 = target.x, target.y + _HEIGHT // 2
        path = f"M{x1} {y1}C{x1 + 30} {y1} {x1 + 10} {y2} {x1 + 50} {y2}H{x2}"
        place = f'x="{x2 - 10}" y="{y2 - 5 + 17 * earlier_arrivals}" text-anchor="end"'
    else:  # a link back, or to a neighbour, swings round to the underside
        x2, y2 = target.x + _WIDTH - 20, target.y + _HEIGHT
        low = max(origin.y, target.y) + _ROW + _MARGIN
        path = f"M{x1} {y1 + 10}C{x1 + 60} {low} {x2} {low} {x2} {y2}"
        place = f'x="{x1 + 24}" y="{y1 + 28}"'
    return (
        f'<path d="{path}" fill="none" stroke="{_LINE}" marker-end="url(#tip)"/>'
        f'<text {place} font-size="11" fill="{_LINE}">{label}</text>'
    )
