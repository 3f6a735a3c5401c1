// The cluster's health, and its traffic as it happens.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { UNKNOWN, byteRate, bytes, count, duration, plural, sentence, short, sum } from "../format.js";
import { quantile, watchLoad } from "../load.js";
import { Chart } from "../widgets/chart.js";
import { badge, card, figure, heading, notice, topicLink } from "../widgets/parts.js";
import { Table, numbers } from "../widgets/table.js";
import { brokerTable } from "./brokers.js";

/** @typedef {import("../types.js").ClusterStatus} ClusterStatus */

/** @param {import("../view.js").View} view */
export function showOverview(view) {
  const [id, figures, problems] = [
    h("span", { class: "faint" }),
    h("dl", { class: "figures" }),
    h("div", { class: "stack" }),
  ];
  const [brokers, ailing, charts] = [brokerTable(), ailingTable(), trafficCharts()];
  const ailingCard = card("Partitions that need attention", ailing.element);
  ailingCard.hidden = true;
  view.show(
    "Overview",
    heading("Overview", [id]),
    figures,
    problems,
    ailingCard,
    charts.element,
    card("Brokers", brokers.element),
  );

  watchLoad(view, (samples) => {
    charts.show(samples);
    brokers.showLoad(samples.at(-1));
  });
  view.poll(
    5000,
    () => get("cluster"),
    (/** @type {ClusterStatus} */ status) => {
      id.textContent = status.cluster_id && `Cluster ${status.cluster_id}`;
      fill(figures, summary(status));
      fill(problems, !status.is_healthy && notice(`${status.problems.map(sentence).join(". ")}.`, toneOf(status)));
      brokers.showStatus(status);
      const leaderless = new Set(status.leaderless.map((key) => `${key.topic} ${key.partition}`));
      const behind = status.under_replicated.filter((key) => !leaderless.has(`${key.topic} ${key.partition}`));
      ailing.show([
        ...status.leaderless.map((key) => ({ ...key, isLed: false })),
        ...behind.map((key) => ({ ...key, isLed: true })),
      ]);
      ailingCard.hidden = leaderless.size + behind.length === 0;
    },
  );
}

/** @param {ClusterStatus} status */
const toneOf = (status) => (status.is_healthy ? "good" : status.leaderless.length ? "bad" : "warn");

/** @param {ClusterStatus} status */
function summary(status) {
  const { brokers, quorum } = status;
  const tone = toneOf(status);
  const health = h("span", { class: tone }, { good: "Healthy", warn: "Degraded", bad: "Failing" }[tone]);
  const sizes = brokers.map((broker) => broker.size_bytes).filter((size) => size !== null);
  const moving = status.moving ? `, ${count(status.moving)} moving` : "";
  return [
    figure("Health", health, status.is_healthy ? "All replicas in sync" : plural(status.problems.length, "problem")),
    figure("Brokers up", `${brokers.filter((broker) => broker.is_up).length} of ${brokers.length}`),
    figure(
      "Controller",
      quorum?.leader == null ? UNKNOWN : `Node ${quorum.leader}`,
      quorum && plural(quorum.voters.length, "voter"),
    ),
    figure("Topics", count(status.topics), plural(status.partitions, "partition") + moving),
    figure("Stored", sizes.length ? bytes(sum(sizes)) : UNKNOWN, "With all replicas"),
  ];
}

/** @returns {Table<import("../types.js").TopicPartition & {isLed: boolean}>} */
function ailingTable() {
  return new Table({
    name: "Partitions that need attention",
    pageRows: 5,
    columns: [
      { title: "Topic", cell: (row) => topicLink(row.topic) },
      numbers("Partition", (row) => row.partition, String),
      { title: "Problem", cell: (row) => (row.isLed ? badge("Under-replicated", "warn") : badge("No leader", "bad")) },
    ],
  });
}

function trafficCharts() {
  const throughput = new Chart("Throughput", byteRate, 1000);
  const counts = new Chart("Records and requests per second", short, 10);
  const produce = new Chart("Produce latency", duration, 1);
  const flush = new Chart("Disk flush latency", duration, 1);
  return {
    element: h(
      "div",
      { class: "columns pairs" },
      [throughput, counts, produce, flush].map((chart) => chart.element),
    ),
    /** @param {import("../load.js").Sample[]} samples */
    show(samples) {
      /** @type {(name: string, value: (rates: import("../load.js").Rates) => number | null) => import("../widgets/chart.js").Series} */
      const series = (name, value) => ({
        name,
        points: samples.map(({ at, cluster }) => [at, cluster ? value(cluster) : null]),
      });
      throughput.show([series("In", (it) => it.bytesIn), series("Out", (it) => it.bytesOut)]);
      counts.show([series("Records", (it) => it.records), series("Requests", (it) => it.requests)]);
      produce.show([
        series("p50", (it) => quantile(it.produces, 0.5)),
        series("p99", (it) => quantile(it.produces, 0.99)),
      ]);
      flush.show([series("p50", (it) => quantile(it.flushes, 0.5)), series("p99", (it) => quantile(it.flushes, 0.99))]);
    },
  };
}
