"""The reference workload's results as bars, in SVG."""

from html import escape

from bench.contenders import OURS
from bench.throughput import HEADINGS

LABELS = {
    OURS: "event_ingest",
    "one-core": "event_ingest, one core",
    "loader": "Python loader",
    "spark": "Spark Structured Streaming",
    "connect": "Kafka Connect, no joins",
}
PANELS = {"events/s": "Events a second", "CPU µs/event": "CPU microseconds an event"}

# An image cannot know its page's theme, so these stand out from both white and black.
TEXT, OUR_BARS, OTHER_BARS = "#747d88", "#2f81f7", "#8b949e"

LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR, ROW_HEIGHT = 210, 300, 210, 28


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(text)}</text>'


def _number(cell: str) -> float:
    return float(cell.replace(",", ""))


def draw(rows: list[list[str]], caption: str) -> str:
    """`rows` are under HEADINGS. The floor is left out, since it has no rate."""
    table = [dict(zip(HEADINGS, row, strict=True)) for row in rows]
    results = [row for row in table if row["shape"] == "reference" and row["events/s"]]
    results.sort(key=lambda row: -_number(row["events/s"]))
    baselines = [ROW_HEIGHT * (number + 1) + 18 for number in range(len(results))]

    parts = [
        _text(LABEL_WIDTH - 12, y, LABELS[row["contender"]], ' text-anchor="end"')
        for row, y in zip(results, baselines, strict=True)
    ]
    for number, (column, title) in enumerate(PANELS.items()):
        x = LABEL_WIDTH + number * PANEL_WIDTH
        greatest = max((_number(row[column]) for row in results), default=0)
        parts.append(_text(x, 18, title, ' font-weight="bold"'))
        for row, y in zip(results, baselines, strict=True):
            length = LONGEST_BAR * _number(row[column]) / greatest
            fill = OUR_BARS if row["contender"] in (OURS, "one-core") else OTHER_BARS
            parts.append(
                f'<rect x="{x}" y="{y - 14}" width="{length:.1f}" height="18" fill="{fill}"/>'
            )
            parts.append(_text(x + length + 6, y, row[column]))

    width, height = LABEL_WIDTH + len(PANELS) * PANEL_WIDTH, ROW_HEIGHT * (len(results) + 2)
    parts.append(_text(LABEL_WIDTH, height - 8, caption, ' font-size="12"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" role="img"'
            f' font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{TEXT}">',
            "<title>Loading JSON events from Kafka into PostgreSQL</title>",
            *parts,
            "</svg>\n",
        ]
    )
