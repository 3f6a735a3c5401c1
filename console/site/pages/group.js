// One group: how far it lags, who is in it, and how that has changed.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { UNKNOWN, count, duration, partitionList, plural, sentence, short, sum } from "../format.js";
import { badge, button, card, figure, heading, tabs, topicLink } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";
import { stateTone } from "./groups.js";
import { gateTable, historyTable } from "./rebalances.js";
import { resetOffsets } from "./reset.js";

/** @typedef {import("../types.js").GroupDescription} GroupDescription */
/** @typedef {import("../types.js").GroupPartition} GroupPartition */
/** @typedef {import("../types.js").Member} Member */
/** @typedef {{element: HTMLElement, show?: (group: GroupDescription) => void}} Tab */

/** @type {Record<string, import("../widgets/parts.js").Tone>} */
const TRENDS = { caught_up: "good", gaining: "good", losing: "warn", stalled: "warn" };
/** Unread records that retention may take sooner are in danger. */
const SOON_MS = 3_600_000;

/**
 * @param {import("../view.js").View} view
 * @param {URLSearchParams} query
 */
export function showGroup(view, query) {
  const name = query.get("name") ?? "";
  /** @type {string[]} */
  let topics = [];
  const refresh = view.poll(
    5000,
    () => get("group", { name }),
    (/** @type {GroupDescription} */ group) => {
      topics = [...new Set(group.partitions.map((it) => it.topic))];
      fill(figures, summary(group));
      gates.show(group.gates ?? []);
      gateCard.hidden = !group.gates?.length;
      tab.show?.(group);
    },
  );
  const [figures, gates] = [h("dl", { class: "figures" }), gateTable(name, refresh)];
  const gateCard = card("New partitions, held back to keep their keys in order", gates.element);
  gateCard.hidden = true;
  /** @type {Record<string, () => Tab>} */
  const makers = { Lag: lagTab, Members: membersTab, History: () => historyTab(view, name) };
  const [chosen, links] = tabs("group", query, Object.keys(makers));
  const tab = makers[chosen]();
  const reset = button("Reset offsets", () => resetOffsets(name, topics, refresh));
  view.show(name, heading(name, [reset], ["Groups", "groups"]), figures, gateCard, links, tab.element);
}

/** @param {GroupDescription} group */
function summary(group) {
  const state = h("span", { class: stateTone(group.state) }, group.state.replace("Rebalance", ""));
  return [
    figure("State", state, group.coordinator !== null && `Coordinator: broker ${group.coordinator}`),
    figure("Members", count(group.members.length), plural(group.partitions.length, "partition")),
    figure("Lag", count(group.lag), "In records"),
    figure("Behind by", duration(group.lag_ms), "Oldest unread record"),
    figure("Protocol", group.protocol, group.assignor && `Assignor: ${group.assignor}`),
  ];
}

/** @returns {Tab} */
function lagTab() {
  /** @type {Table<GroupPartition & {client: string | undefined}>} */
  const table = new Table({
    name: "Partitions",
    empty: "It has no offsets and no assigned partitions.",
    text: (row) => `${row.topic}-${row.partition} ${row.client ?? ""}`,
    columns: [
      { title: "Topic", sort: (it) => it.topic, cell: (it) => topicLink(it.topic) },
      numbers("Partition", (it) => it.partition, String),
      numbers("Committed", (it) => it.committed_offset),
      numbers("Lag", (it) => it.lag),
      numbers("Behind by", (it) => it.lag_ms, duration),
      { title: "Trend", sort: (it) => it.trend, cell: trend },
      {
        title: "Unread kept for",
        kind: "number",
        sort: (it) => -(it.deleted_in_ms ?? Number.MAX_VALUE),
        cell: keptFor,
      },
      { title: "Client", kind: "clip", cell: (it) => h("span", { title: it.member_id }, it.client ?? UNKNOWN) },
    ],
  });
  return {
    element: card("Partitions", table.element, [table.search]),
    show({ members, partitions }) {
      const clients = new Map(members.map((member) => [member.id, member.client_id]));
      table.show(partitions.map((it) => ({ ...it, client: clients.get(it.member_id ?? "") })));
    },
  };
}

/** @param {GroupPartition} partition */
function trend({ trend, produced_per_second: written, consumed_per_second: read }) {
  if (trend === null) return UNKNOWN;
  const title = written !== null && `Per second: ${short(written)} written, ${short(read)} read`;
  return h("span", { title }, badge(sentence(trend.replace("_", " ")), TRENDS[trend]));
}

/** @param {GroupPartition} partition */
const keptFor = ({ deleted_in_ms: ms }) => (ms !== null && ms < SOON_MS ? badge(duration(ms), "bad") : duration(ms));

/** @returns {Tab} */
function membersTab() {
  /** @type {Table<Member & {lag: number}>} */
  const table = new Table({
    name: "Members",
    text: (it) => `${it.id} ${it.client_id} ${it.instance_id ?? ""} ${it.host}`,
    columns: [
      {
        title: "Client",
        sort: (it) => it.client_id,
        cell: (it) => [h("span", { class: "name" }, it.client_id), it.instance_id && badge(it.instance_id)],
      },
      { title: "Member", kind: "wrap", cell: (it) => h("code", {}, it.id) },
      { title: "Host", sort: (it) => it.host, cell: (it) => it.host.replace(/^\//, "") },
      { title: "Assignment", kind: "wrap", cell: (it) => partitionList(it.assignment) },
      numbers("Lag", (it) => it.lag),
    ],
  });
  return {
    element: card("Members", table.element, [table.search]),
    show({ members, partitions }) {
      const owned = Map.groupBy(partitions, (it) => it.member_id);
      table.show(members.map((it) => ({ ...it, lag: sum(owned.get(it.id)?.map(({ lag }) => lag) ?? []) })));
    },
  };
}

/**
 * @param {import("../view.js").View} view
 * @param {string} name
 * @returns {Tab}
 */
function historyTab(view, name) {
  const table = historyTable();
  view.poll(
    5000,
    () => get("group/history", { name }),
    (/** @type {import("../types.js").History} */ history) => {
      table.show(history.rebalances.toReversed());
    },
  );
  return { element: card("Recent rebalances", table.element) };
}
