/** Light or dark: the system's choice, until the user makes another. */

import { deviceStore } from "../core/storage.js";

const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
const root = document.documentElement;

export function restoreTheme() {
  root.style.colorScheme = deviceStore.get("theme") ?? "";
}

export function toggleTheme() {
  const next = (root.style.colorScheme || systemTheme()) === "dark" ? "light" : "dark";
  root.style.colorScheme = next === systemTheme() ? "" : next;
  deviceStore.set("theme", root.style.colorScheme);
}
