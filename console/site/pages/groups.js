// The list of groups.

import { get } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, plural } from "../format.js";
import { badge, card, groupLink, heading, topicLink } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";

const LISTED_TOPICS = 3;

/** @param {import("../view.js").View} view */
export function showGroups(view) {
  /** @type {Table<import("../types.js").GroupSummary>} */
  const table = new Table({
    name: "Groups",
    empty: "No groups yet. One appears when a consumer joins it or commits an offset.",
    text: (group) => [group.name, ...(group.topics ?? [])].join(" "),
    columns: [
      { title: "Name", sort: (it) => it.name, cell: (it) => groupLink(it.name) },
      { title: "State", sort: (it) => it.state, cell: (it) => badge(it.state, stateTone(it.state)) },
      { title: "Protocol", sort: (it) => it.protocol, cell: (it) => it.protocol },
      { title: "Topics", cell: (it) => topicLinks(it.topics ?? []) },
      numbers("Members", (it) => it.members),
      numbers("Lag", (it) => it.lag),
    ],
  });
  const total = h("span", {}, "Groups");
  view.show("Groups", heading("Groups"), card(total, table.element, [table.search]));
  view.poll(
    10_000,
    () => get("groups"),
    (/** @type {import("../types.js").GroupList} */ { groups }) => {
      total.textContent = plural(groups.length, "group");
      table.show(groups);
    },
  );
}

/** @param {string} state */
export const stateTone = (state) =>
  state === "Stable" ? "good" : ["Empty", "Dead"].includes(state) ? "plain" : "warn";

/** @param {string[]} topics */
function topicLinks(topics) {
  if (topics.length === 0) return UNKNOWN;
  const links = topics.slice(0, LISTED_TOPICS).flatMap((topic, index) => [index > 0 && ", ", topicLink(topic)]);
  return [...links, topics.length > LISTED_TOPICS && ` and ${topics.length - LISTED_TOPICS} more`];
}
