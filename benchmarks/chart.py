"""The comparison as bars, in SVG."""

PANELS = {
    "Paced streams held": "more is better",
    "CPU, chat (ms)": "less is better",
    "CPU, 200-message thread (ms)": "less is better",
    "CPU, three tool steps (ms)": "less is better",
}
PANEL_WIDTH, ROW_HEIGHT, LABEL_WIDTH, LONGEST_BAR = 420, 24, 110, 250


def draw(results: dict[str, dict[str, float]]) -> str:
    panel_height = ROW_HEIGHT * (len(results) + 2)
    shapes = []
    for index, (what, hint) in enumerate(PANELS.items()):
        left, top = 16 + index % 2 * PANEL_WIDTH, 28 + index // 2 * panel_height
        shapes.append(f'<text x="{left}" y="{top}"><tspan font-weight="600">{what}</tspan>, {hint}</text>')
        most = max(figures[what] for figures in results.values()) or 1
        for row, (name, figures) in enumerate(results.items(), 1):
            y, width = top + row * ROW_HEIGHT, round(LONGEST_BAR * figures[what] / most)
            colour = "#0f766e" if name == "treadle" else "#b8c0c8"
            shapes += [
                f'<text x="{left}" y="{y}">{name}</text>',
                f'<rect x="{left + LABEL_WIDTH}" y="{y - 13}" width="{width}" height="16" rx="2" fill="{colour}"/>',
                f'<text x="{left + LABEL_WIDTH + width + 6}" y="{y}">{figures[what]:.3g}</text>',
            ]
    size = f'width="{2 * PANEL_WIDTH + 16}" height="{2 * panel_height + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2933">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
