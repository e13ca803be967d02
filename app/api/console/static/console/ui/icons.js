/** Line icons, each one path on a grid of 20. */

import { h } from "../core/view.js";

const RING = "M10 3a7 7 0 1 0 0 14a7 7 0 0 0 0-14";
const PATHS = {
  alert: `${RING}M10 6.5v4M10 13.4v.1`,
  attach: "M14 6v7a4 4 0 0 1-8 0V5.5a2.7 2.7 0 0 1 5.4 0V13a1.4 1.4 0 0 1-2.8 0V7",
  back: "M12 5.5L7.5 10l4.5 4.5",
  ban: `${RING}M5.2 5.2l9.6 9.6`,
  book: "M10 5.5C8.5 4 6 4 3 4v11c3 0 5.5 0 7 1.5c1.5-1.5 4-1.5 7-1.5V4c-3 0-5.5 0-7 1.5v11",
  chart: "M4.5 16v-5M10 16V4M15.5 16V8",
  check: "M4.5 10.5l3.5 3.5l7.5-8",
  chevron: "M8 5.5l4.5 4.5L8 14.5",
  clock: `${RING}M10 6.2V10l2.6 1.6`,
  close: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  down: "M10 4v12M5 11l5 5l5-5",
  download: "M10 3.5v9M6.5 9l3.5 3.5L13.5 9M4 16.5h12",
  edit: "M4 16l.8-3.6l8.7-8.7l2.8 2.8l-8.7 8.7zM11.5 5.7l2.8 2.8",
  file: "M5 3h6l4 4v10H5zM11 3v4h4",
  flask: "M7.5 3.5h5M8.5 3.5v5L4 16.5h12L11.5 8.5v-5M6.2 12.8h7.6",
  flow: "M3.5 3.5h5v5h-5zM11.5 11.5h5v5h-5zM6 8.5V14h5.5",
  gauge: "M4.5 15.5a7 7 0 1 1 11 0M10 11.5l3-4",
  globe: `${RING}c-4 4-4 10 0 14c4-4 4-10 0-14M3 10h14`,
  inbox: "M3 11l2.2-7h9.6L17 11v5H3zM3 11h4l1 2h4l1-2h4",
  leave: "M8 4H4v12h4M8.5 10H17M14 7l3 3l-3 3",
  list: "M7.5 5.5h9M7.5 10h9M7.5 14.5h9M3.8 5.5h.1M3.8 10h.1M3.8 14.5h.1",
  member: "M10 3.5a3 3 0 1 0 0 6a3 3 0 0 0 0-6M4 16.5c.5-5.5 11.5-5.5 12 0",
  menu: "M3.5 6.5h13M3.5 13.5h9",
  note: "M5 3h10v14l-5-3.5L5 17z",
  pause: "M7.5 5v10M12.5 5v10",
  play: "M6.5 4.5l9 5.5l-9 5.5z",
  plus: "M10 4.5v11M4.5 10h11",
  question: `${RING}M8 8.2a2 2 0 1 1 2.8 1.8c-.6.3-.8.6-.8 1.2M10 13.6v.1`,
  retry: "M16 10a6 6 0 1 1-2-4.5l2 2M16 3.5v4h-4",
  search: "M9 4a5 5 0 1 0 0 10a5 5 0 0 0 0-10M12.7 12.7l3.8 3.8",
  send: "M17 3l-5 14l-3-6l-6-3zM17 3l-8 8",
  shield: "M10 3l6 2v5c0 3.5-3 6-6 7c-3-1-6-3.5-6-7V5zM10 7v3.2M10 13v.1",
  stop: "M6.5 6.5h7v7h-7z",
  theme: `${RING}v14M10 7l4.5-2M10 11l6.5-3M10 15l6.7-3`,
  thumbDown:
    "M6.5 11.5v-8h-3v8zM6.5 11.5l3 5.5c1.5 0 2.3-1 2-2.5L11 12h4.2c1 0 1.5-.8 1.3-1.6l-1.3-5.7c-.2-.8-.7-1.2-1.5-1.2H6.5",
  thumbUp:
    "M6.5 8.5v8h-3v-8zM6.5 8.5l3-5.5c1.5 0 2.3 1 2 2.5L11 8h4.2c1 0 1.5.8 1.3 1.6l-1.3 5.7c-.2.8-.7 1.2-1.5 1.2H6.5",
  timeline: "M3.5 5.5h6M7.5 10h6M11.5 14.5h5",
  tool: "M4 6l4 4l-4 4M10.5 14.5H16",
  top: "M5 3.5h10M10 16.5V7M6 11l4-4l4 4",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  up: "M10 16V4M5 9l5-5l5 5",
};

export function icon(name) {
  return h(`svg.icon.icon-${name}`, { viewBox: "0 0 20 20", ariaHidden: true }, h("path", { d: PATHS[name] }));
}

export function logo() {
  return h("img", { src: import.meta.resolve("../logo.svg"), alt: "" });
}
