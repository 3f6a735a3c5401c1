// The record browser: a topic's records from an offset or a time, or those with one key.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, count, plural, time } from "../format.js";
import { openDialog } from "../widgets/dialog.js";
import { badge, button, card, failure, field, gaps, notice } from "../widgets/parts.js";
import { partitionField, positionFields } from "../widgets/position.js";
import { Table } from "../widgets/table.js";

/** @typedef {import("../types.js").RecordView} RecordView */
/** @typedef {import("../types.js").Encoding} Encoding */

const PAGE_RECORDS = 50;
/** How far before each partition's end a search for a key's newest records begins. */
const KEY_DEPTH = 10_000;
const CELL_CHARACTERS = 300;

/**
 * @param {string} topic
 * @param {string | null} firstKey
 * @param {AbortSignal} leaving
 * @returns {import("./topic.js").Tab}
 */
export function recordsTab(topic, firstKey, leaving) {
  const from = positionFields("From", [
    ["end", "Newest"],
    ["start", "Oldest"],
    ["offset", "An offset"],
    ["time", "A time"],
  ]);
  const [partition, key] = [partitionField(), h("input", { value: firstKey, placeholder: "Any", spellcheck: "false" })];
  const [table, problems, status] = [recordTable(), h("div", { class: "stack" }), h("span", { role: "status" })];
  const [earlier, later] = [
    button("Previous", () => turn(trail.slice(0, -1))),
    button("Next", () => turn([...trail, resume])),
  ];
  let search = { from: "", partitions: partition.read(), key: /** @type {string | null} */ (null) };
  /** @type {Record<string, number>[]} Where each page up to this one began. */
  let trail = [];
  let [resume, running] = [{}, new AbortController()];

  /** @param {typeof trail} wanted */
  async function turn(wanted) {
    running.abort();
    const { signal } = (running = new AbortController());
    status.textContent = "Searching…";
    try {
      const body = { ...search, resume: wanted.at(-1) };
      /** @type {import("../types.js").Page} */
      const page = await post("topic/records", { name: topic }, body, AbortSignal.any([signal, leaving]));
      [trail, resume] = [wanted, page.resume];
      const isNewest = search.from.startsWith("-");
      table.show(isNewest ? page.records.toReversed() : page.records);
      const depth = isNewest && search.key ? `, within ${count(KEY_DEPTH)} of each partition's end` : "";
      status.textContent =
        plural(page.records.length, "record") + (search.key ? ` among ${count(page.scanned)}${depth}` : "");
      fill(
        problems,
        gaps(page),
        page.is_cut_short && notice("The search paused at its limit. Next goes on from there."),
      );
    } catch (error) {
      if (signal.aborted) return;
      [trail, resume, status.textContent] = [[], {}, ""];
      table.show([]);
      fill(problems, failure(error));
    }
    [earlier.hidden, later.hidden] = [trail.length < 2, Object.keys(resume).length === 0];
  }

  /** @param {Event} [event] */
  function submit(event) {
    event?.preventDefault();
    const { to = "" } = from.read();
    const newest = `-${key.value ? KEY_DEPTH : PAGE_RECORDS}`;
    search = { from: to === "end" ? newest : to, partitions: partition.read(), key: key.value || null };
    earlier.hidden = later.hidden = true;
    turn([{}]);
  }

  submit();
  const form = h(
    "form",
    { class: "fields", submit },
    from.fields,
    partition.field,
    field("Key", key),
    h("button", { class: "primary" }, "Search"),
  );
  const results = card("Records", [table.element, h("div", { class: "pager" }, status, earlier, later)]);
  return { element: h("div", { class: "stack" }, form, problems, results) };
}

/** @returns {Table<RecordView>} */
function recordTable() {
  /** @type {(text: string | null, encoding: Encoding) => import("../dom.js").Child[]} */
  const brief = (text, encoding) =>
    text === null
      ? [badge("null")]
      : [
          encoding === "base64" && badge("base64"),
          encoding === "base64" && " ",
          h("code", {}, text.slice(0, CELL_CHARACTERS)),
        ];
  return new Table({
    name: "Records",
    pageRows: PAGE_RECORDS,
    columns: [
      { title: "Time", kind: "tight", cell: (it) => time(it.timestamp_ms) },
      { title: "Partition", kind: "number tight", cell: (it) => it.partition },
      { title: "Offset", kind: "number tight", cell: (it) => count(it.offset) },
      { title: "Key", kind: "clip", cell: (it) => brief(it.key, it.key_encoding) },
      { title: "Value", kind: "clip wide", cell: (it) => brief(it.value, it.value_encoding) },
      { title: "Details", kind: "tight", cell: (it) => button("Open", () => openRecord(it)) },
    ],
  });
}

/** @param {RecordView} record */
function openRecord(record) {
  /** @type {(title: string, text: string | null, encoding: Encoding) => HTMLElement} */
  const part = (title, text, encoding) => {
    const label = h("h3", {}, title, " ", text === null ? badge("null") : encoding === "base64" && badge("base64"));
    return h("div", { class: "part" }, label, text !== null && h("pre", { tabindex: 0 }, indented(text)));
  };
  openDialog(`Partition ${record.partition}, offset ${record.offset}`, [
    h("p", { class: "faint" }, `${time(record.timestamp_ms)} · ${bytes(record.value_bytes)}`),
    record.is_cut && notice("Only its start is shown. Read all of it with penstock consume.", "warn"),
    part("Key", record.key, record.key_encoding),
    part("Value", record.value, record.value_encoding),
    ...record.headers.map((header) => part(`Header ${header.name}`, header.value, header.encoding)),
  ]);
}

/**
 * JSON is indented only if nothing else changes by that, as a long number or a repeated key would.
 * @param {string} text
 */
function indented(text) {
  try {
    const parsed = JSON.parse(text);
    return JSON.stringify(parsed) === text ? JSON.stringify(parsed, null, 2) : text;
  } catch {
    return text;
  }
}
