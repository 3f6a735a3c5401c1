// The frame around the pages, and the choice of page by the address.

import { get, post, session } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { forgetLoad } from "./load.js";
import { showBrokers } from "./pages/brokers.js";
import { showGroup } from "./pages/group.js";
import { showGroups } from "./pages/groups.js";
import { brand, loginPage, refusalPage } from "./pages/login.js";
import { showOverview } from "./pages/overview.js";
import { showTopic } from "./pages/topic.js";
import { showTopics } from "./pages/topics.js";
import { View } from "./view.js";
import { address, button } from "./widgets/parts.js";

/** @type {Map<string, {section: string, show: (view: View, query: URLSearchParams) => void}>} */
const PAGES = new Map([
  ["", { section: "", show: showOverview }],
  ["brokers", { section: "brokers", show: showBrokers }],
  ["topics", { section: "topics", show: showTopics }],
  ["topic", { section: "topics", show: showTopic }],
  ["groups", { section: "groups", show: showGroups }],
  ["group", { section: "groups", show: showGroup }],
]);

/** Each with its title and the path of its icon. */
const SECTIONS = [
  ["", "Overview", "M2 10h3l3-7 4 14 3-7h3"],
  ["brokers", "Brokers", "M3 3h14v6H3zM3 11h14v6H3zM6 6h1M6 14h1"],
  ["topics", "Topics", "M3 5h14M3 10h10M3 15h12"],
  ["groups", "Groups", "M8 9a3 3 0 1 0-.01 0M2 17c0-7 12-7 12 0M14 3.5a3 3 0 0 1 0 5M16 12.5q2 1.5 2 4.5"],
];

const links = SECTIONS.map(([page, title, d]) =>
  h(
    "a",
    { href: address(page) },
    svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d })),
    title,
  ),
);
const footer = h("footer");
const side = h("aside", { class: "side" }, brand(), h("nav", { "aria-label": "Sections" }, links), footer);
const frame = h("div", { class: "frame" }, side);
/** @type {View | undefined} */
let view;

function leave() {
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  view?.leave();
  view?.element.remove();
}

function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const page = PAGES.get(path);
  if (!page) return location.replace(address(""));
  leave();
  view = new View();
  page.show(view, new URLSearchParams(query));
  frame.append(view.element);
  links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index][0] === page.section ? "page" : null));
}

async function start() {
  leave();
  forgetLoad();
  try {
    /** @type {import("./types.js").Session} */
    const { node, user, login } = await get("session");
    if (login) return document.body.replaceChildren(loginPage(login, start));
    const logOut = button("Log out", () => post("logout", {}, null).then(start, start));
    fill(footer, h("span", {}, `Served by node ${node}`), user !== null && [h("b", {}, user), logOut]);
    document.body.replaceChildren(frame);
    route();
  } catch (error) {
    document.body.replaceChildren(refusalPage(error, start));
  }
}

window.addEventListener("hashchange", () => {
  if (!frame.isConnected) return;
  const heir = document.activeElement?.closest(".tabs") ? ".tabs [aria-current]" : "h1";
  route();
  /** @type {HTMLElement | null | undefined} */ (view?.element.querySelector(heir))?.focus();
});
window.addEventListener("keydown", (event) => {
  const search = view?.element.querySelector("input[type=search]");
  const isTyping = document.activeElement?.matches("input, textarea, select, dialog *");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
session.addEventListener("ended", () => view?.signal.aborted || start());
start();
