// A topic's hot keys, and what more partitions would do to them.

import { post } from "../api.js";
import { h } from "../dom.js";
import { percent } from "../format.js";
import { openDialog } from "../widgets/dialog.js";
import { address, badge, field, gaps, meter, notice } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";

/** @typedef {import("../types.js").HotKey} HotKey */
/** @typedef {import("../types.js").Forecast} Forecast */

/** @param {HotKey} key */
const keyText = (key) => (key.key_encoding === "base64" ? "base64:" : "") + key.key + (key.is_cut ? "…" : "");

/**
 * @param {string} topic
 * @returns {Table<HotKey>}
 */
export function hotKeyTable(topic) {
  /** @param {HotKey} key */
  function link(key) {
    const href = address("topic", { name: topic, tab: "records", key: key.key });
    const text = h("code", {}, keyText(key));
    if (key.key === "") return badge("empty");
    return key.is_cut || key.key_encoding === "base64" ? text : h("a", { href }, text);
  }
  return new Table({
    name: "Hot keys",
    pageRows: 5,
    columns: [
      { title: "Key", kind: "wrap", cell: link },
      numbers("Partition", (it) => it.partition, String),
      numbers("Of its partition", (it) => it.share_of_partition, percent),
      {
        title: "Of recent records, estimated",
        kind: "third",
        sort: (it) => -it.share,
        cell: (it) => meter(it.share, percent(it.share)),
      },
    ],
  });
}

/**
 * @param {string} name
 * @param {number} present How many it has.
 * @param {() => void} refresh
 */
export function addPartitions(name, present, refresh) {
  const count = h("input", { type: "number", min: present + 1, max: 2 ** 31 - 1, value: 2 * present, required: true });
  const hint = `It has ${present} now. Partitions cannot be removed again.`;
  openDialog(`Add partitions to ${name}`, [field("Partitions in all", count, hint)], {
    verb: "Add partitions",
    preview: async () => describe(await post("topic/growth/preview", { name }, count.valueAsNumber)),
    run: () => post("topic/growth", { name }, count.valueAsNumber).then(refresh),
  });
}

/** @param {import("../types.js").GrowthPreview} preview */
function describe(preview) {
  const order = preview.keeps_order
    ? notice(
        "Order is kept: a group gets each new partition once it has finished what its keys had in the old one.",
        "good",
      )
    : notice("A key that moves may be read out of order, unless the topic has penstock.ordered.growth=true.", "warn");
  const unknown = notice("There is no forecast. It takes recent records, and the right to read the topic.");
  const doubts = preview.other_forecasts.map(({ partitioner, moved_share: moved }) =>
    notice(`This is a guess: the ${partitioner} partitioner fits as well, and would move ${percent(moved)}.`, "warn"),
  );
  return [...gaps(preview), order, ...doubts, ...(preview.forecast ? forecast(preview.forecast) : [unknown])];
}

/** @param {Forecast} forecast */
function forecast({ partitioner, moved_share: moved, moved_keys: keys, shares, limiting_key: limiting }) {
  /** @type {Table<Forecast["shares"][number]>} */
  const shareTable = new Table({
    name: "New shares",
    pageRows: 6,
    columns: [
      { title: "Partition", kind: "tight", cell: (it) => it.partition },
      { title: "Share now", sort: (it) => -it.share, cell: (it) => meter(it.share, percent(it.share)) },
      { title: "Share after", sort: (it) => -it.new_share, cell: (it) => meter(it.new_share, percent(it.new_share)) },
    ],
  });
  /** @type {Table<Forecast["moved_keys"][number]>} */
  const keyTable = new Table({
    name: "Keys that would move",
    pageRows: 5,
    columns: [
      { title: "Key that would move", kind: "wrap", cell: (it) => h("code", {}, keyText(it)) },
      numbers("From", (it) => it.partition, String),
      numbers("To", (it) => it.new_partition, String),
      numbers("Share", (it) => it.share, percent),
    ],
  });
  shareTable.show(shares.toSorted((a, b) => b.new_share - a.new_share));
  keyTable.show(keys);
  const basis = partitioner
    ? `by the ${partitioner} partitioner`
    : "by a rough guess, since no stock partitioner puts the keys where they are";
  return [
    limiting &&
      notice(
        `Growth will not help: the key "${keyText(limiting)}" alone is ${percent(limiting.share)} of the records.`,
        "warn",
      ),
    h("p", {}, `About ${percent(moved)} of recent records have a key that would move, ${basis}.`),
    h("div", { class: "card bare" }, shareTable.element),
    keys.length > 0 && h("div", { class: "card bare" }, keyTable.element),
  ];
}
