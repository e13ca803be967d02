/** JSON for people to read and edit. */

import { parseJson } from "../../client.js";

export const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export const isObject = (value) => value?.constructor === Object;

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT = 20;

/** The text indented, if it is a JSON object or list. Only white space changes: 1.10 stays 1.10, and keys keep their order. */
export function indented(text) {
  if (!/^\s*[[{]/.test(text)) return undefined;
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let depth = 0;
  const newLine = (step) => `\n${"  ".repeat(Math.min((depth += step), MAX_INDENT))}`;
  const laidOut = text.match(TOKEN).map((token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    return token === "," ? token + newLine(0) : token === ":" ? ": " : token;
  });
  return laidOut.join("");
}

/** What the user typed as JSON, or an error that says what `subject` should have been. */
export function parseTyped(text, subject) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${subject} must be JSON. ${error.message}`, { cause: error });
  }
}
