/** A chart of stacked bars over time. */

import { h } from "../core/view.js";

/**
 * `series` are `[name, tone]`, from the bottom up. Each of `points` has a `label`, a height for each series in `parts`,
 * and the `facts` that are shown when it is pointed at. `format` words the axis.
 */
export function barChart({ title, note, series, points, format, least = 2 }) {
  const total = ({ parts }) => parts.reduce((sum, part) => sum + part, 0);
  const highest = Math.max(...points.map(total));
  const top = roundUp(Math.max(highest, least));
  const legend = series.length > 1 && series.map(([name, tone]) => h("span", h(`i.${tone}`), name));
  const bar = ({ label, parts, facts }, index) =>
    h(
      "div.bar",
      { role: "img", ariaLabel: `${label}: ${facts}`, tabIndex: index === points.length - 1 ? 0 : -1 },
      parts.map((part, at) => part > 0 && h(`i.${series[at][1]}`, { style: { height: `${(100 * part) / top}%` } })),
      h("span.tip", h("b", label), facts),
    );
  const marks = [0, points.length >> 1, points.length - 1];
  return h(
    "figure.panel.chart",
    h("figcaption", h("h2", title, note && h("span.muted", ` ${note}`)), h("span.legend", legend)),
    h("div.y-axis", highest > 0 && [top, top / 2, 0].map((value) => h("span", format(value)))),
    h("div.bars", { onkeydown: step }, highest > 0 ? points.map(bar) : h("p", "None in this period")),
    h(
      "div.x-axis",
      marks.map((index) => h("span", points[index].label)),
    ),
  );
}

function step({ key, target }) {
  ({ ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling })[key]?.focus();
}

/** The next round number whose half is round too. */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((factor) => factor * unit >= value);
}
