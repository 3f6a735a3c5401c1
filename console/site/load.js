// Turns the brokers' running totals into rates, and keeps the last minutes of them while the reader changes pages.

import { get } from "./api.js";
import { sum } from "./format.js";

/**
 * @typedef {object} Rates Of a core, a broker or the cluster. Counts are per second.
 * @property {number} busy From 0 to 1.
 * @property {number} connections
 * @property {number} requests
 * @property {number} records
 * @property {number} bytesIn
 * @property {number} bytesOut
 * @property {number[]} produces By bucket of latency.
 * @property {number[]} flushes Likewise.
 */
/** @typedef {{at: number, brokers: Map<number, Rates[]>, cluster: Rates | undefined}} Sample */

const INTERVAL_MS = 2000;
const KEPT_MS = 5 * 60_000;
/** After a longer pause the chart has a gap, since an average would hide what happened. */
const GAP_MS = 25_000;

/** @type {Sample[]} */
let samples = [];
/** @type {import("./types.js").Load | undefined} */
let previous;

export function forgetLoad() {
  [samples, previous] = [[], undefined];
}

/**
 * @param {import("./view.js").View} view
 * @param {(samples: Sample[]) => void} draw
 */
export function watchLoad(view, draw) {
  draw(samples);
  view.poll(
    INTERVAL_MS,
    () => get("load"),
    (load) => draw(record(load)),
  );
}

/** @param {import("./types.js").Load} load */
function record(load) {
  const at = Date.now();
  const sinceMs = at - (samples.at(-1)?.at ?? 0);
  // Over so short a time the rates would be noise.
  if (sinceMs < INTERVAL_MS / 2) return samples;
  /** @type {Sample["brokers"]} */
  const brokers = new Map();
  for (const { id, totals } of sinceMs < GAP_MS ? load.brokers : []) {
    const before = previous?.brokers.find((broker) => broker.id === id)?.totals;
    if (!before || before.shards.length !== totals.shards.length) continue;
    const seconds = totals.uptime_seconds - before.uptime_seconds;
    if (seconds > 0)
      brokers.set(
        id,
        totals.shards.map((shard, index) => rates(before.shards[index], shard, seconds)),
      );
  }
  previous = load;
  const sample = { at, brokers, cluster: together([...brokers.values()].flat()) };
  samples = [...samples.filter((old) => at - old.at < KEPT_MS), sample];
  return samples;
}

/**
 * @param {import("./types.js").ShardTotals} before
 * @param {import("./types.js").ShardTotals} after
 * @param {number} seconds
 * @returns {Rates}
 */
function rates(before, after, seconds) {
  /** @param {(totals: import("./types.js").ShardTotals) => number} total */
  const rate = (total) => Math.max(total(after) - total(before), 0) / seconds;
  return {
    busy: rate((it) => it.busy_seconds) / (rate((it) => it.watched_seconds) || 1),
    connections: after.connections,
    requests: rate((it) => it.requests),
    records: rate((it) => it.produced_records),
    bytesIn: rate((it) => it.produced_bytes),
    bytesOut: rate((it) => it.fetched_bytes),
    produces: after.produce_latency.counts.map((_, bucket) => rate((it) => it.produce_latency.counts[bucket])),
    flushes: after.flush_latency.counts.map((_, bucket) => rate((it) => it.flush_latency.counts[bucket])),
  };
}

/**
 * @param {Rates[] | undefined} cores
 * @returns {Rates | undefined}
 */
export function together(cores) {
  if (!cores?.length) return undefined;
  const total = (/** @type {(core: Rates) => number} */ part) => sum(cores.map(part));
  return {
    busy: total((it) => it.busy) / cores.length,
    connections: total((it) => it.connections),
    requests: total((it) => it.requests),
    records: total((it) => it.records),
    bytesIn: total((it) => it.bytesIn),
    bytesOut: total((it) => it.bytesOut),
    produces: cores[0].produces.map((_, bucket) => total((it) => it.produces[bucket])),
    flushes: cores[0].flushes.map((_, bucket) => total((it) => it.flushes[bucket])),
  };
}

/**
 * In ms, interpolated within its bucket. `null` if nothing was counted.
 * @param {number[] | undefined} buckets
 * @param {number} share
 */
export function quantile(buckets, share) {
  const bounds = previous?.bucket_bounds_seconds;
  let rank = share * sum(buckets ?? []);
  if (!buckets || !bounds || rank === 0) return null;
  for (const [bucket, bound] of bounds.entries()) {
    const floor = bounds[bucket - 1] ?? 0;
    if (rank <= buckets[bucket]) return 1000 * (floor + ((bound - floor) * rank) / buckets[bucket]);
    rank -= buckets[bucket];
  }
  return 1000 * bounds[bounds.length - 1];
}
