// Each broker with its cores and disks, and the controllers.

import { get } from "../api.js";
import { h } from "../dom.js";
import { UNKNOWN, byteRate, bytes, count, duration, percent, short } from "../format.js";
import { quantile, together, watchLoad } from "../load.js";
import { badge, card, heading, meter } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";

/** @typedef {import("../types.js").BrokerStatus} BrokerStatus */
/** @typedef {import("../types.js").ClusterStatus} ClusterStatus */
/** @typedef {import("../load.js").Rates} Rates */

/** @param {import("../view.js").View} view */
export function showBrokers(view) {
  const [brokers, cores, folders, voters] = [brokerTable(), coreTable(), folderTable(), voterTable()];
  const lower = h(
    "div",
    { class: "columns" },
    card("Data folders", folders.element),
    card("Controllers", voters.element),
  );
  view.show(
    "Brokers",
    heading("Brokers"),
    h("section", { class: "card bare" }, brokers.element),
    card("Load per core", cores.element),
    lower,
  );

  watchLoad(view, (samples) => {
    const all = [...(samples.at(-1)?.brokers ?? [])];
    brokers.showLoad(samples.at(-1));
    if (all.length) cores.show(all.flatMap(([broker, rates]) => rates.map((it, core) => ({ broker, core, ...it }))));
  });
  view.poll(
    5000,
    () => get("cluster"),
    (/** @type {ClusterStatus} */ status) => {
      brokers.showStatus(status);
      folders.show(
        status.brokers.flatMap((broker) => broker.folders.map((folder) => ({ broker: broker.id, ...folder }))),
      );
      voters.show(
        status.quorum?.voters.map((voter) => ({ ...voter, isActive: voter.id === status.quorum?.leader })) ?? [],
      );
    },
  );
}

/** @param {number | undefined} share */
function gauge(share, text = percent(share)) {
  return share === undefined ? UNKNOWN : meter(share, text, share > 0.9 ? "bad" : share > 0.75 ? "warn" : "plain");
}

export function brokerTable() {
  /** @type {BrokerStatus[] | undefined} */
  let brokers;
  /** @type {import("../load.js").Sample | undefined} */
  let sample;
  /** @type {Table<BrokerStatus & {rates: Rates | undefined}>} */
  const table = new Table({
    name: "Brokers",
    columns: [
      { title: "Broker", kind: "tight", sort: (row) => row.id, cell: (row) => h("b", {}, row.id) },
      { title: "State", cell: (row) => (row.is_up ? badge("Up", "good") : badge("Down", "bad")) },
      {
        title: "Address",
        cell: (row) => [row.host ? `${row.host}:${row.port} ` : UNKNOWN, row.rack && badge(row.rack)],
      },
      { title: "Load", sort: (row) => row.rates?.busy, cell: (row) => gauge(row.rates?.busy) },
      numbers("In", (row) => row.rates?.bytesIn, byteRate),
      numbers("Out", (row) => row.rates?.bytesOut, byteRate),
      numbers("Leaders", (row) => row.leaders),
      numbers("Replicas", (row) => row.replicas),
      numbers("Stored", (row) => row.size_bytes, bytes),
    ],
  });
  const draw = () =>
    brokers && table.show(brokers.map((it) => ({ ...it, rates: together(sample?.brokers.get(it.id)) })));
  return {
    element: table.element,
    /** @param {ClusterStatus} status */
    showStatus(status) {
      brokers = status.brokers;
      draw();
    },
    /** @param {typeof sample} latest */
    showLoad(latest) {
      sample = latest;
      draw();
    },
  };
}

/** @returns {Table<Rates & {broker: number, core: number}>} */
function coreTable() {
  return new Table({
    name: "Cores",
    pageRows: 48,
    columns: [
      { title: "Broker", kind: "tight", sort: (row) => row.broker, cell: (row) => h("b", {}, row.broker) },
      { title: "Shard", kind: "tight", cell: (row) => row.core },
      { title: "Load", sort: (row) => row.busy, cell: (row) => gauge(row.busy) },
      numbers("Connections", (row) => row.connections),
      numbers("Requests/s", (row) => row.requests, short),
      numbers("In", (row) => row.bytesIn, byteRate),
      numbers("Out", (row) => row.bytesOut, byteRate),
      numbers("Produce p99", (row) => quantile(row.produces, 0.99), duration),
    ],
  });
}

/** @returns {Table<import("../types.js").Folder & {broker: number}>} */
function folderTable() {
  return new Table({
    name: "Data folders",
    columns: [
      { title: "Broker", kind: "tight", cell: (row) => h("b", {}, row.broker) },
      { title: "Path", kind: "wrap", cell: (row) => h("code", {}, row.path) },
      {
        title: "Disk use",
        cell: ({ error, total_bytes: total, usable_bytes: free }) =>
          error || !total || free === null ? badge("Offline", "bad") : gauge(1 - free / total, `${bytes(free)} free`),
      },
    ],
  });
}

/** @returns {Table<import("../types.js").Voter & {isActive: boolean}>} */
function voterTable() {
  return new Table({
    name: "Controllers",
    empty: "Not known.",
    columns: [
      { title: "Node", kind: "tight", cell: (row) => h("b", {}, row.id) },
      { title: "Role", cell: (row) => (row.isActive ? badge("Active", "good") : badge("Standby")) },
      { title: "State", cell: (row) => (row.is_up ? badge("Up", "good") : badge("Down", "bad")) },
      numbers("Records behind", (row) => row.lag, count),
    ],
  });
}
