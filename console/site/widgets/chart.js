// A line chart of the last minutes.

import { fill, h, svg } from "../dom.js";
import { card } from "./parts.js";

/** @typedef {{name: string, points: [number, number | null][]}} Series Each point is a time in ms, and a value. */

const [WIDTH, HEIGHT] = [600, 100];
const SHORTEST_SPAN_MS = 60_000;

/**
 * The next value that halves into a round number.
 * @param {number} value
 */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

export class Chart {
  #format;
  #least;
  #legend = h("div", { class: "legend" });
  #scale = h("div", { class: "scale" });
  #plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  #since = h("span");

  /**
   * @param {string} title
   * @param {(value: number | null | undefined) => string} format
   * @param {number} least The lowest that the top of its scale goes.
   */
  constructor(title, format, least) {
    this.#format = format;
    this.#least = least;
    const times = h("div", { class: "times" }, this.#since, h("span", {}, "now"));
    this.element = card(title, h("div", { class: "chart" }, this.#scale, this.#plot, times), [this.#legend]);
    this.show([]);
  }

  /** @param {Series[]} all */
  show(all) {
    const points = all.flatMap((series) => series.points);
    const top = ceiling(Math.max(this.#least, ...points.map(([, value]) => (value ?? 0) * 1.05)));
    const end = points.at(-1)?.[0] ?? 0;
    const spanMs = Math.max(SHORTEST_SPAN_MS, end - (points[0]?.[0] ?? 0));
    const x = (/** @type {number} */ at) => (WIDTH * (1 - (end - at) / spanMs)).toFixed(1);
    const y = (/** @type {number} */ value) => (HEIGHT * (1 - value / top)).toFixed(1);

    const lines = all.map((series, index) => {
      const paths = runs(series.points).flatMap((run) => {
        const line = `M${run.map(([at, value]) => `${x(at)},${y(value)}`).join("L")}`;
        const area = `${line}V${HEIGHT}H${x(run[0][0])}Z`;
        return [svg("path", { class: "area", d: area }), svg("path", { class: "line", d: `${line}h0` })];
      });
      return svg("g", { class: `series-${index}` }, paths);
    });
    const grid = svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((at) => `M0,${at}H${WIDTH}`).join("") });
    fill(this.#plot, grid, lines.reverse());
    fill(
      this.#scale,
      [top, top / 2, 0].map((value) => h("span", {}, this.#format(value))),
    );
    this.#since.textContent =
      spanMs < 120_000 ? `${Math.round(spanMs / 1000)} s ago` : `${Math.round(spanMs / 60_000)} min ago`;
    const entry = (/** @type {Series} */ series, /** @type {number} */ index) =>
      h("span", { class: `series-${index}` }, `${series.name} `, h("b", {}, this.#format(series.points.at(-1)?.[1])));
    fill(this.#legend, all.map(entry));
  }
}

/**
 * The stretches between gaps.
 * @param {Series["points"]} points
 */
function runs(points) {
  /** @type {[number, number][][]} */
  const all = [[]];
  for (const [at, value] of points) {
    if (value === null) all.push([]);
    else all[all.length - 1].push([at, value]);
  }
  return all.filter((run) => run.length > 0);
}
