// The life of one page: what it shows, and what it polls until the reader leaves.

import { Refused } from "./api.js";
import { fill, h } from "./dom.js";
import { failure, gaps } from "./widgets/parts.js";

/** A cluster that takes long to describe is asked less often: at most one part in this many of the time. */
const RESTRAINT = 10;

export class View {
  element = h("main", { class: "stack" });
  #problems = h("div", { class: "stack" });
  /** @type {Map<unknown, HTMLElement[]>} */
  #notices = new Map();
  #leaving = new AbortController();
  signal = this.#leaving.signal;

  /**
   * @param {string} title
   * @param {HTMLElement} heading
   * @param {import("./dom.js").Child[]} content
   */
  show(title, heading, ...content) {
    document.title = `${title} · Penstock`;
    fill(this.element, heading, this.#problems, content);
  }

  /**
   * Loads now, and again and again while the page is in sight. A failure shows until the next success.
   * @template {import("./types.js").Described} T
   * @param {number} intervalMs
   * @param {() => Promise<T>} load
   * @param {(loaded: T) => void} draw
   * @returns {() => void} Loads at once.
   */
  poll(intervalMs, load, draw) {
    let [timer, latest] = [0, 0];
    const run = async () => {
      window.clearTimeout(timer);
      if (this.signal.aborted || document.hidden) return;
      const [turn, start] = [++latest, performance.now()];
      const [outcome] = await Promise.allSettled([load()]);
      if (turn !== latest || this.signal.aborted) return;
      const error = outcome.status === "rejected" ? outcome.reason : undefined;
      this.#report(run, outcome.status === "fulfilled" ? gaps(outcome.value) : [failure(error)]);
      // Each refusal is a line in the broker's audit log.
      if (error instanceof Refused && error.status === 403) return;
      timer = window.setTimeout(run, Math.max(intervalMs, Math.min((performance.now() - start) * RESTRAINT, 20_000)));
      if (outcome.status === "fulfilled") draw(outcome.value);
    };
    document.addEventListener("visibilitychange", run, { signal: this.signal });
    run();
    return run;
  }

  leave() {
    this.#leaving.abort();
  }

  /**
   * @param {unknown} source
   * @param {HTMLElement[]} notices
   */
  #report(source, notices) {
    this.#notices.set(source, notices);
    const distinct = new Map([...this.#notices.values()].flat().map((it) => [it.textContent, it.cloneNode(true)]));
    fill(this.#problems, [...distinct.values()]);
  }
}
