// Why a group has rebalanced, and the gates that hold new partitions back from it.

import { post } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, count, duration, plural, sentence, time } from "../format.js";
import { openDialog } from "../widgets/dialog.js";
import { badge, button, notice, topicLink } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";

/** @typedef {import("../types.js").Rebalance} Rebalance */
/** @typedef {import("../types.js").Gate} Gate */

const FAULTS = ["session_timed_out", "missed_rejoin", "limit_reached"];

/** @returns {Table<Rebalance>} */
export function historyTable() {
  return new Table({
    name: "Rebalances",
    empty: "It has not rebalanced.",
    columns: [
      { title: "Began", kind: "tight", cell: (it) => time(it.began_ms) },
      { title: "Why", kind: "wrap", cell: (it) => [...it.causes.map(cause), more(it.cause_count - it.causes.length)] },
      {
        title: "Took",
        kind: "number",
        cell: (it) => (it.ending === "finished" ? duration(it.duration_ms) : badge(sentence(it.ending), "warn")),
      },
      numbers("Members", (it) => it.members),
      {
        title: "Moved",
        kind: "number",
        cell: (it) =>
          it.moves.length
            ? button(plural(it.moved_count ?? 0, "partition"), () => openMoves(it))
            : count(it.moved_count),
      },
    ],
  });
}

/** @param {number} left */
const more = (left) => left > 0 && h("small", {}, `and ${count(left)} more`);

/** @param {Rebalance["causes"][number]} cause */
function cause({
  kind,
  member_id: member,
  instance_id: instance,
  client_id: client,
  client_host: host,
  stated_reason: reason,
}) {
  const what = badge(sentence(kind.replaceAll("_", " ")), FAULTS.includes(kind) ? "bad" : "plain");
  const who = h("b", { title: member }, instance ?? client ?? member);
  return h(
    "div",
    { class: "cause" },
    what,
    " ",
    who,
    host && ` at ${host.replace(/^\//, "")}`,
    reason && h("q", {}, reason),
  );
}

/** @param {Rebalance} rebalance */
function openMoves({ moves, moved_count: total, began_ms: began }) {
  const member = (/** @type {string | null} */ id) => (id === null ? UNKNOWN : h("code", {}, id));
  /** @type {Table<Rebalance["moves"][number]>} */
  const table = new Table({
    name: "Moves",
    columns: [
      { title: "Partitions", kind: "wrap", cell: (it) => `${it.topic} ${it.partitions.join(", ")}` },
      { title: "From", kind: "wrap", cell: (it) => member(it.from) },
      { title: "To", kind: "wrap", cell: (it) => member(it.to) },
    ],
  });
  table.show(moves);
  const left = (total ?? 0) - moves.flatMap((move) => move.partitions).length;
  openDialog(`The rebalance of ${time(began)}`, [h("div", { class: "card bare" }, table.element), more(left)]);
}

/**
 * @param {string} group
 * @param {() => void} refresh
 * @returns {Table<Gate>}
 */
export function gateTable(group, refresh) {
  /** @param {Gate} gate */
  function liftButton({ topic, partition, parent }) {
    const risk = `${group} will get ${topic}-${partition} at once. It may then read a key's newer records there before its older ones in ${topic}-${parent}.`;
    const run = () => post("group/lift", { name: group }, { topic, partitions: [partition] }).then(refresh);
    const element = button("Lift", () =>
      openDialog("Lift a gate", [notice(risk, "warn")], { verb: "Lift the gate", run }),
    );
    element.ariaLabel = `Lift the gate of ${topic}-${partition}`;
    return element;
  }
  return new Table({
    name: "Gates",
    pageRows: 6,
    columns: [
      { title: "Topic", cell: (it) => topicLink(it.topic) },
      numbers("Partition", (it) => it.partition, String),
      { title: "Waits for", kind: "wrap", cell: awaited },
      { title: "Gate", kind: "tight", cell: liftButton },
    ],
  });
}

/** @param {Gate} gate */
function awaited({ waits_for: kind, parent, barrier, committed }) {
  if (kind === "settling") return "Producers to learn the new count";
  if (kind === "parent_gate") return `The gate of partition ${parent}`;
  return `Offset ${count(barrier)} in partition ${parent}; the group ${committed === null ? "has none there" : `is at ${count(committed)}`}`;
}
