// Numbers and times as people read them. What is not known is a dash.

export const UNKNOWN = "–";

/** @typedef {number | null | undefined} Amount */

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const moment = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** @param {Amount} value */
export const count = (value) => (value == null ? UNKNOWN : whole.format(value));

/** @param {Amount} value */
export const short = (value) => (value == null ? UNKNOWN : compact.format(Math.round(value * 10) / 10));

/** @param {Amount} share From 0 to 1. */
export const percent = (share) =>
  share == null ? UNKNOWN : share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;

/**
 * @param {number} value
 * @param {string} noun
 */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * @param {Amount} value
 * @param {[string, number][]} units Each with how many of it make the next.
 */
function scaled(value, units) {
  if (value == null) return UNKNOWN;
  let [amount, index] = [value, 0];
  while (index < units.length - 1 && amount >= units[index][1]) amount /= units[index++][1];
  return `${rounded.format(amount)} ${units[index][0]}`;
}

/** @param {Amount} value */
export const bytes = (value) =>
  scaled(
    value && Math.round(value),
    ["B", "kB", "MB", "GB", "TB", "PB"].map((unit) => [unit, 1000]),
  );

/** @param {Amount} value */
export const byteRate = (value) => (value == null ? UNKNOWN : `${bytes(value)}/s`);

/** @param {Amount} ms */
export const duration = (ms) =>
  scaled(ms, [
    ["ms", 1000],
    ["s", 60],
    ["min", 60],
    ["h", 24],
    ["days", Infinity],
  ]);

/**
 * In the reader's time zone.
 * @param {number | string | null | undefined} when Milliseconds since 1970, or RFC 3339.
 */
export function time(when) {
  const date = new Date(when ?? NaN);
  return Number.isNaN(date.getTime()) ? String(when ?? UNKNOWN) : moment.format(date);
}

/** @param {Amount[]} values */
export const sum = (values) => values.reduce((/** @type {number} */ total, value) => total + (value ?? 0), 0);

/** @param {string} message One of the node's, which begin in lower case. */
export const sentence = (message) => message.charAt(0).toUpperCase() + message.slice(1);

const LISTED = 12;

/**
 * As in "orders 0, 1, 2; refunds 0".
 * @param {import("./types.js").TopicPartition[]} keys
 */
export function partitionList(keys) {
  const topics = [...Map.groupBy(keys.slice(0, LISTED), (key) => key.topic)];
  const listed = topics.map(([topic, own]) => `${topic} ${own.map((key) => key.partition).join(", ")}`).join("; ");
  return keys.length > LISTED ? `${listed} and ${count(keys.length - LISTED)} more` : listed || UNKNOWN;
}
