// A topic's configs, and the change of one.

import { post } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN } from "../format.js";
import { openDialog } from "../widgets/dialog.js";
import { badge, button, card, field, notice } from "../widgets/parts.js";
import { Table } from "../widgets/table.js";

/** @typedef {import("../types.js").Config} Config */

const SOURCES = new Map([
  ["dynamic_broker", "Broker"],
  ["dynamic_default", "Cluster"],
  ["static_broker", "Broker's file"],
  ["default", "Default"],
]);

/** A change to one of these may delete records. */
const CLEANUP_KEYS = ["cleanup.policy", "retention.bytes", "retention.ms"];

/** @param {Config} config */
const isOwn = (config) => config.source === "topic";

/**
 * @param {string} topic
 * @param {() => void} refresh
 * @returns {import("./topic.js").Tab}
 */
export function configsTab(topic, refresh) {
  /** @param {Config} config */
  function editButton(config) {
    const element = button("Edit", () => edit(topic, config, refresh));
    element.ariaLabel = `Edit ${config.name}`;
    return element;
  }
  /** @type {Table<Config>} */
  const table = new Table({
    name: "Configs",
    pageRows: 100,
    text: (config) => config.name,
    columns: [
      { title: "Name", kind: "wrap", cell: (it) => h("code", {}, it.name) },
      { title: "Value", kind: "wrap", cell: (it) => h("code", {}, it.value ?? UNKNOWN) },
      {
        title: "Set by",
        cell: (it) => (isOwn(it) ? badge("This topic", "good") : badge(SOURCES.get(it.source) ?? it.source)),
      },
      { title: "Change", kind: "tight", cell: (it) => !it.is_read_only && editButton(it) },
    ],
  });
  return {
    element: card("Configs", table.element, [table.search]),
    show: ({ configs }) => table.show((configs ?? []).toSorted((a, b) => Number(isOwn(b)) - Number(isOwn(a)))),
  };
}

/**
 * @param {string} topic
 * @param {Config} config
 * @param {() => void} refresh
 */
function edit(topic, config, refresh) {
  const value = h("input", { value: config.value, spellcheck: "false" });
  const inherit = h("input", { type: "checkbox", change: () => (value.disabled = inherit.checked) });
  const content = [field("Value", value), isOwn(config) && h("label", {}, inherit, "Go back to the cluster's default")];
  const preview = async () => {
    const change = `${config.name} goes from ${config.value} to ${inherit.checked ? "the default" : value.value.trim()}.`;
    return [notice(`${change} Records that it no longer keeps are deleted for good.`, "warn")];
  };
  openDialog(config.name, content, {
    verb: "Save",
    ...(CLEANUP_KEYS.includes(config.name) && { preview }),
    async run() {
      await post(
        "topic/configs",
        { name: topic },
        { name: config.name, value: inherit.checked ? null : value.value.trim() },
      );
      refresh();
    },
  });
  value.select();
}
