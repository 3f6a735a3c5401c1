// One topic: its partitions, its records and its configs.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { UNKNOWN, byteRate, bytes, count, duration, percent, plural, short, sum } from "../format.js";
import { badge, button, card, figure, heading, meter, tabs } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";
import { configsTab } from "./configs.js";
import { recordsTab } from "./records.js";
import { addPartitions, hotKeyTable } from "./traffic.js";

/** @typedef {import("../types.js").TopicDescription} TopicDescription */
/** @typedef {import("../types.js").PartitionDescription} Partition */
/** @typedef {{element: HTMLElement, show?: (topic: TopicDescription) => void}} Tab */

/**
 * @param {import("../view.js").View} view
 * @param {URLSearchParams} query
 */
export function showTopic(view, query) {
  const name = query.get("name") ?? "";
  const figures = h("dl", { class: "figures" });
  let partitions = 0;
  const grow = button("Add partitions", () => addPartitions(name, partitions, refresh));
  grow.hidden = true;
  const refresh = view.poll(
    5000,
    () => get("topic", { name }),
    (/** @type {TopicDescription} */ topic) => {
      fill(figures, summary(topic));
      [partitions, grow.hidden] = [topic.partitions.length, false];
      tab.show?.(topic);
    },
  );
  /** @type {Record<string, () => Tab>} */
  const makers = {
    Partitions: () => partitionsTab(name),
    Records: () => recordsTab(name, query.get("key"), view.signal),
    Configs: () => configsTab(name, refresh),
  };
  const [chosen, links] = tabs("topic", query, Object.keys(makers));
  const tab = makers[chosen]();
  view.show(name, heading(name, [grow], ["Topics", "topics"]), figures, links, tab.element);
}

/** @param {Partition} partition */
const span = ({ start_offset: start, end_offset: end }) => (start === null || end === null ? null : end - start);

/** @param {TopicDescription} topic */
function summary(topic) {
  const config = (/** @type {string} */ name) => topic.configs?.find((it) => it.name === name)?.value;
  const [policy, retentionMs] = ["cleanup.policy", "retention.ms"].map(config);
  const isKept = retentionMs === "-1" || !policy?.includes("delete");
  const spans = topic.partitions.map(span);
  return [
    figure("Partitions", count(topic.partitions.length), `${plural(topic.replication_factor, "replica")} each`),
    figure(
      "Last minute",
      byteRate(topic.traffic?.bytes_per_second),
      topic.traffic && `${short(topic.traffic.records_per_second)} records/s written`,
    ),
    figure("Records", spans.includes(null) ? UNKNOWN : count(sum(spans)), "Counted by offsets"),
    figure("Size", bytes(topic.size_bytes), "Of one replica"),
    figure(
      "Retention",
      !policy ? UNKNOWN : isKept ? "No time limit" : duration(Number(retentionMs)),
      policy && `cleanup.policy ${policy}`,
    ),
  ];
}

/**
 * @param {string} name
 * @returns {Tab}
 */
function partitionsTab(name) {
  /** @type {Table<Partition & {share: number | undefined}>} */
  const table = new Table({
    name: "Partitions",
    columns: [
      { title: "Partition", kind: "tight", sort: (it) => it.partition, cell: (it) => h("b", {}, it.partition) },
      { title: "Leader", kind: "tight", sort: (it) => it.leader, cell: (it) => it.leader ?? badge("None", "bad") },
      { title: "Replicas", sort: (it) => it.isr.length - it.replicas.length, cell: replicas },
      numbers("Start offset", (it) => it.start_offset),
      numbers("End offset", (it) => it.end_offset),
      numbers("Size", (it) => it.size_bytes, bytes),
      {
        title: "Share of recent records",
        kind: "third",
        sort: (it) => -(it.share ?? 0),
        cell: (it) => (it.share === undefined ? UNKNOWN : meter(it.share, percent(it.share))),
      },
    ],
  });
  const keys = hotKeyTable(name);
  const keyCard = card("Hot keys", keys.element);
  keyCard.hidden = true;
  return {
    element: h("div", { class: "stack" }, keyCard, card("Partitions", table.element)),
    show({ partitions, traffic }) {
      const busy = traffic?.records_per_second ? traffic.partitions : [];
      const shares = new Map(busy.map((it) => [it.partition, it.share]));
      const hot = busy.flatMap((it) => it.hot_keys).sort((a, b) => b.share - a.share);
      table.show(partitions.map((it) => ({ ...it, share: shares.get(it.partition) })));
      keys.show(hot);
      keyCard.hidden = hot.length === 0;
    },
  };
}

/** @param {Partition} partition */
function replicas(partition) {
  return partition.replicas.map((id) => {
    if (partition.offline.includes(id)) return badge(`${id} offline`, "bad");
    return partition.isr.includes(id) ? badge(String(id), "good") : badge(`${id} behind`, "warn");
  });
}
