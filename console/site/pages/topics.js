// The list of topics, and the making of a new one.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, plural } from "../format.js";
import { openDialog } from "../widgets/dialog.js";
import { address, badge, button, card, field, heading, topicLink } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";

/** @typedef {import("../types.js").TopicSummary} TopicSummary */

/** @param {import("../view.js").View} view */
export function showTopics(view) {
  /** @type {TopicSummary[]} */
  let topics = [];
  /** @type {Table<TopicSummary>} */
  const table = new Table({
    name: "Topics",
    empty: "No topics yet.",
    text: (topic) => topic.name,
    columns: [
      { title: "Name", sort: (it) => it.name, cell: (it) => [topicLink(it.name), it.is_internal && badge("Internal")] },
      { title: "Health", sort: (it) => -(it.leaderless * 1e6 + it.under_replicated), cell: health },
      numbers("Partitions", (it) => it.partitions),
      numbers("Replicas", (it) => it.replication_factor),
      numbers("Size", (it) => it.size_bytes, bytes),
    ],
  });
  const total = h("span", {}, "Topics");
  const draw = () => {
    const shown = topics.filter((topic) => internal.checked || !topic.is_internal);
    total.textContent = plural(shown.length, "topic");
    table.show(shown);
  };
  const internal = h("input", { type: "checkbox", change: draw });
  const list = card(total, table.element, [table.search, h("label", {}, internal, "Show internal")]);
  view.show("Topics", heading("Topics", [button("Create topic", createTopic, "primary")]), list);
  view.poll(
    10_000,
    () => get("topics"),
    (/** @type {import("../types.js").TopicList} */ loaded) => {
      topics = loaded.topics;
      draw();
    },
  );
}

/** @param {TopicSummary} topic */
function health(topic) {
  if (topic.leaderless) return badge(`${count(topic.leaderless)} without a leader`, "bad");
  return topic.under_replicated
    ? badge(`${count(topic.under_replicated)} under-replicated`, "warn")
    : badge("In sync", "good");
}

function createTopic() {
  const name = h("input", { required: true, maxlength: 249, autocomplete: "off", spellcheck: "false" });
  const [partitions, replicas] = [2 ** 31 - 1, 2 ** 15 - 1].map((max) =>
    h("input", { type: "number", min: 1, max, placeholder: "Default" }),
  );
  const configs = h("textarea", { rows: 3, placeholder: "retention.ms=86400000", spellcheck: "false" });
  const counts = h("div", { class: "fields" }, field("Partitions", partitions), field("Replicas", replicas));
  openDialog(
    "Create a topic",
    [field("Name", name), counts, field("Configs", configs, "One name=value on each line.")],
    {
      verb: "Create",
      async run() {
        const created = await post(
          "topics",
          {},
          {
            name: name.value.trim(),
            partitions: partitions.valueAsNumber || null,
            replication_factor: replicas.valueAsNumber || null,
            configs: Object.fromEntries(
              configs.value
                .split("\n")
                .filter((line) => line.trim())
                .map(setting),
            ),
          },
        );
        location.hash = address("topic", { name: created.name });
      },
    },
  );
}

/** @param {string} line */
function setting(line) {
  const at = line.indexOf("=");
  if (at < 0) throw new Error(`the line "${line}" has no value; write name=value`);
  return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
}
