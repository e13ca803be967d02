/** Numbers, times and names, as people read them. */

const CLOCK = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const DOLLARS = { style: "currency", currency: "USD" };
const DAY_MS = 86_400_000;

/** Making a formatter is slow, so each is made once, when it is first used. */
function formatter(Format, options) {
  let made;
  return (value) => (made ??= new Format("en", options)).format(value);
}

const inThisYear = formatter(Intl.DateTimeFormat, CLOCK);
const inAnyYear = formatter(Intl.DateTimeFormat, { ...CLOCK, year: "numeric" });
const inCents = formatter(Intl.NumberFormat, DOLLARS);
const inTwoDigits = formatter(Intl.NumberFormat, { ...DOLLARS, maximumSignificantDigits: 2 });

export const hourName = formatter(Intl.DateTimeFormat, { hour: "numeric" });
export const dayName = formatter(Intl.DateTimeFormat, { month: "short", day: "numeric", timeZone: "UTC" });
export const count = formatter(Intl.NumberFormat);
export const shortCount = formatter(Intl.NumberFormat, { notation: "compact", maximumFractionDigits: 1 });
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const isDelegation = (toolName) => toolName.startsWith("agent.member.");

/** A delegation goes by its member's name, and Treadle's other tools of its own by plain words. */
export function toolLabel(name) {
  if (isDelegation(name)) return name.slice("agent.member.".length);
  return /^agent\../.test(name) ? inWords(name.slice("agent.".length)) : name;
}

export const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
export const inWords = (name) => capitalized(name.replaceAll("_", " "));
export const percent = (part, whole) => `${Number(((100 * part) / (whole || 1)).toFixed(part < whole / 10 ? 1 : 0))}%`;
export const titleOf = (thread) => thread.title?.trim() || "Untitled thread";

/** A user's id is null for whoever holds the service key, or sits at the machine. */
export const userName = (id) => id ?? "the operator";

export const dollars = (amount) => (amount > 0 && amount < 0.1 ? inTwoDigits(amount) : inCents(amount));

/** Nothing where no price is known, which is not the same as free. */
export function cost({ cost_usd, unpriced_tokens }) {
  return cost_usd === null ? undefined : `${unpriced_tokens ? "at least " : ""}${dollars(cost_usd)}`;
}

export function tokensAndCost(usage) {
  return joined(`${count(usage.prompt_tokens)} in`, `${count(usage.completion_tokens)} out`, cost(usage));
}

/** A call's arguments or a run's input, in a line. */
export function inALine(values) {
  if (values?.constructor !== Object) return typeof values === "string" ? values : JSON.stringify(values);
  return Object.entries(values)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(", ");
}

export function moment(timestamp) {
  const date = new Date(timestamp);
  const text = date.getFullYear() === new Date().getFullYear() ? inThisYear(date) : inAnyYear(date);
  return text.replace(/\s/g, "\u00a0");
}

/** To the second, for a clock that the user watches. */
export function wait(ms) {
  return ms < 59_500 ? `${Math.max(0, Math.round(ms / 1000))} s` : duration(Math.round(ms / 1000) * 1000);
}

export function runTime({ started_at, finished_at }) {
  return started_at && finished_at && duration(Date.parse(finished_at) - Date.parse(started_at));
}

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 2 ** 20).toFixed(1)} MB`;
}

export function period(timestamp) {
  const daysAgo = Math.ceil((new Date().setHours(0, 0, 0, 0) - Date.parse(timestamp)) / DAY_MS);
  if (daysAgo <= 0) return "Today";
  if (daysAgo === 1) return "Yesterday";
  return daysAgo <= 7 ? "Past week" : "Older";
}

/** As a `datetime-local` field takes it. */
export function localTime(timestamp) {
  const date = new Date(timestamp ?? NaN);
  return Number.isNaN(date.getTime())
    ? ""
    : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
