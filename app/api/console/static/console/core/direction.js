/** Which way a text runs. The browser's own rule goes by the first letter, which may be that of a Latin name. */

const RIGHT_TO_LEFT = /[\p{Script=Arabic}\p{Script=Hebrew}\p{Script=Syriac}\p{Script=Thaana}\p{Script=Nko}]/u;
const SAMPLE = 500;

/** That of most of its words. */
export function direction(text) {
  const words = text.slice(0, SAMPLE).match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const balance = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return balance > 0 ? "rtl" : balance < 0 ? "ltr" : "auto";
}

/** For a field. With `auto` each of its paragraphs goes its own way, so that is kept wherever it is right. */
export function fieldDirection(text) {
  const first = /\p{L}/u.exec(text)?.[0] ?? "";
  return direction(text) === "rtl" && !RIGHT_TO_LEFT.test(first) ? "rtl" : "auto";
}
