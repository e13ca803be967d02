/** JSON for people to read and edit. */

import { parseJson } from "../client.js";

export const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** The text indented, if it is a JSON object or list. */
export function indented(text) {
  try {
    return /^\s*[[{]/.test(text) ? pretty(parseJson(text)) : undefined;
  } catch {
    return undefined;
  }
}

/** What the user typed as JSON, or an error that says what `subject` should have been. */
export function parseTyped(text, subject) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${subject} must be JSON. ${error.message}`, { cause: error });
  }
}
