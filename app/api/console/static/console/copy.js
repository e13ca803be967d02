/** A button that copies text. */

import { fill, h, iconButton } from "./dom.js";
import { icon } from "./icons.js";

export function copyButton(label, getText) {
  const element = iconButton("copy", label, async () => {
    await copy(getText());
    fill(element, icon("check"));
    setTimeout(() => fill(element, icon("copy")), 1500);
  });
  return element;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page served without TLS has only the older way.
  const holder = document.body.appendChild(h("textarea.offscreen", { value: text }));
  holder.select();
  document.execCommand("copy");
  holder.remove();
}
