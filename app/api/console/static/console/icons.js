/** Line icons, each one path on a grid of 20. */

const SVG = "http://www.w3.org/2000/svg";
const RING = "M10 3a7 7 0 1 0 0 14a7 7 0 0 0 0-14";
const PATHS = {
  alert: `${RING}M10 6.5v4M10 13.4v.1`,
  attach: "M14 6v7a4 4 0 0 1-8 0V5.5a2.7 2.7 0 0 1 5.4 0V13a1.4 1.4 0 0 1-2.8 0V7",
  book: "M10 5.5C8.5 4 6 4 3 4v11c3 0 5.5 0 7 1.5c1.5-1.5 4-1.5 7-1.5V4c-3 0-5.5 0-7 1.5v11",
  chart: "M4.5 16v-5M10 16V4M15.5 16V8",
  check: "M4.5 10.5l3.5 3.5l7.5-8",
  chevron: "M8 5.5l4.5 4.5L8 14.5",
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  down: "M10 4v12M5 11l5 5l5-5",
  edit: "M4 16l.8-3.6l8.7-8.7l2.8 2.8l-8.7 8.7zM11.5 5.7l2.8 2.8",
  file: "M5 3h6l4 4v10H5zM11 3v4h4",
  leave: "M8 4H4v12h4M8.5 10H17M14 7l3 3l-3 3",
  member: "M10 3.5a3 3 0 1 0 0 6a3 3 0 0 0 0-6M4 16.5c.5-5.5 11.5-5.5 12 0",
  menu: "M3.5 6.5h13M3.5 13.5h9",
  plus: "M10 4.5v11M4.5 10h11",
  retry: "M16 10a6 6 0 1 1-2-4.5l2 2M16 3.5v4h-4",
  search: "M9 4a5 5 0 1 0 0 10a5 5 0 0 0 0-10M12.7 12.7l3.8 3.8",
  shield: "M10 3l6 2v5c0 3.5-3 6-6 7c-3-1-6-3.5-6-7V5zM10 7v3.2M10 13v.1",
  stop: "M6.5 6.5h7v7h-7z",
  theme: `${RING}v14M10 7l4.5-2M10 11l6.5-3M10 15l6.7-3`,
  timeline: "M3.5 5.5h6M7.5 10h6M11.5 14.5h5",
  tool: "M4 6l4 4l-4 4M10.5 14.5H16",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  up: "M10 16V4M5 9l5-5l5 5",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.classList.add("icon", `icon-${name}`);
  svg.ariaHidden = "true";
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
