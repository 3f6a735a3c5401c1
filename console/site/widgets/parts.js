// The small pieces that pages are made of.

import { h } from "../dom.js";
import { sentence } from "../format.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {string} text
 * @param {() => void} click
 * @param {string} [kind]
 */
export const button = (text, click, kind) => h("button", { type: "button", class: kind, click }, text);

/**
 * Names go in the query, where `..` or a slash is no trouble.
 * @param {string} page
 * @param {Record<string, string>} [query]
 */
export const address = (page, query) => `#/${page}${query ? `?${new URLSearchParams(query)}` : ""}`;

/** @param {string} name */
export const topicLink = (name) => h("a", { href: address("topic", { name }), class: "name" }, name);

/** @param {string} name */
export const groupLink = (name) => h("a", { href: address("group", { name }), class: "name" }, name || "(no name)");

/**
 * @param {string} title
 * @param {Child[]} [actions]
 * @param {[string, string]} [parent] The title and page of the list that it is in.
 */
export function heading(title, actions = [], parent) {
  const crumb = parent && h("a", { class: "crumb", href: address(parent[1]) }, parent[0]);
  const titles = h("div", {}, crumb, h("h1", { tabindex: -1 }, title));
  return h("header", { class: "heading" }, titles, h("div", { class: "actions" }, actions));
}

/**
 * @param {Child} title
 * @param {Child | Child[]} content
 * @param {Child[]} [tools]
 */
export function card(title, content, tools = []) {
  const top = h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, tools));
  return h("section", { class: "card" }, top, content);
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 */
export function figure(label, value, note) {
  return h("div", { class: "figure" }, h("dt", {}, label), h("dd", {}, h("strong", {}, value), h("small", {}, note)));
}

/**
 * @param {number} share From 0 to 1.
 * @param {string} text
 * @param {Tone} [tone]
 */
export function meter(share, text, tone = "plain") {
  const bar = h("span", { class: tone });
  bar.style.width = `${Math.min(share, 1) * 100}%`;
  return h("span", { class: "meter" }, h("span", { class: "track" }, bar), h("span", {}, text));
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  const labelled = h("label", {}, h("span", {}, label), control);
  return h("div", { class: "field" }, labelled, hint && h("small", {}, hint));
}

/** @param {[string, string][]} options Each value with its text. */
export const choice = (options) =>
  h(
    "select",
    {},
    options.map(([value, text]) => h("option", { value }, text)),
  );

/**
 * @param {Child} text
 * @param {Tone} [tone]
 */
export const notice = (text, tone = "plain") =>
  h("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, text);

/** @param {unknown} error */
export const failure = (error) => notice(sentence(error instanceof Error ? error.message : String(error)), "bad");

/**
 * What a description had to leave out.
 * @param {import("../types.js").Described} described
 */
export const gaps = (described) => (described.gaps ?? []).map((gap) => notice(sentence(gap), "warn"));

/**
 * @param {string} page
 * @param {URLSearchParams} query
 * @param {string[]} titles
 * @returns {[string, HTMLElement]} The title that the address chooses, and a link to each.
 */
export function tabs(page, query, titles) {
  const chosen = titles.find((title) => title.toLowerCase() === query.get("tab")) ?? titles[0];
  const links = titles.map((title) => {
    const href = address(page, { name: query.get("name") ?? "", tab: title.toLowerCase() });
    return h("a", { href, "aria-current": title === chosen && "page" }, title);
  });
  return [chosen, h("nav", { class: "tabs", "aria-label": "Tabs" }, links)];
}
