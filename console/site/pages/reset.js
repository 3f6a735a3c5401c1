// The reset of a group's offsets, after a preview.

import { post } from "../api.js";
import { h } from "../dom.js";
import { count, sum } from "../format.js";
import { openDialog } from "../widgets/dialog.js";
import { choice, field, notice } from "../widgets/parts.js";
import { partitionField, positionFields } from "../widgets/position.js";
import { Table, numbers } from "../widgets/table.js";

/** @typedef {import("../types.js").Reset} Reset */

/**
 * @param {string} name
 * @param {string[]} topics
 * @param {() => void} refresh
 */
export function resetOffsets(name, topics, refresh) {
  const topic = choice([["", "All of the group's"], ...topics.map((it) => /** @type {[string, string]} */ ([it, it]))]);
  const partition = partitionField();
  const target = positionFields("Move to", [
    ["start", "The oldest record"],
    ["end", "The end"],
    ["time", "A time"],
    ["offset", "An offset"],
    ["shift", "Forward or back"],
  ]);
  /** @type {Reset[]} */
  let plan = [];
  const content = [
    h("div", { class: "fields" }, field("Topic", topic), partition.field),
    h("div", { class: "fields" }, target.fields),
  ];
  openDialog(`Reset the offsets of ${name}`, content, {
    verb: "Reset offsets",
    async preview() {
      const wish = { topics: topic.value ? [topic.value] : [], partitions: partition.read(), ...target.read() };
      plan = await post("group/reset/preview", { name }, wish);
      return describe(plan);
    },
    async run() {
      const topics = [...Map.groupBy(plan, (it) => it.topic)];
      const offsets = topics.map(([topic, own]) => [
        topic,
        Object.fromEntries(own.map((it) => [it.partition, it.new_offset])),
      ]);
      await post("group/reset", { name }, Object.fromEntries(offsets));
      refresh();
    },
  });
}

/** @param {Reset[]} plan */
function describe(plan) {
  const moves = plan.map((it) => it.new_offset - (it.committed_offset ?? it.new_offset));
  const [again, skipped] = [-1, 1].map((sign) => sum(moves.map((move) => Math.max(sign * move, 0))));
  /** @type {Table<Reset>} */
  const table = new Table({
    name: "New offsets",
    pageRows: 8,
    columns: [
      { title: "Partition", kind: "wrap", cell: (it) => `${it.topic}-${it.partition}` },
      numbers("Now", (it) => it.committed_offset),
      numbers("New", (it) => it.new_offset),
      numbers("New lag", (it) => it.end_offset - it.new_offset),
    ],
  });
  table.show(plan);
  const effect = notice(
    `Records to be read again: ${count(again)}. Records to be skipped: ${count(skipped)}.`,
    skipped ? "warn" : "plain",
  );
  return [effect, h("div", { class: "card bare" }, table.element)];
}
