// A table that sorts, filters and pages. Only one page of rows is ever in the document.

import { fill, h } from "../dom.js";
import { count } from "../format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => import("../dom.js").Child | import("../dom.js").Child[]} cell
 * @property {(row: Row) => string | number | null | undefined} [sort]
 * @property {string} [kind] Its class. A `number` stands on the right, and sorts largest first.
 */

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

/** @template Row */
export class Table {
  /** @type {Row[]} */
  #rows = [];
  /** @type {{column: Column<Row>, sign: number} | undefined} */
  #order;
  #page = 0;
  #options;
  #headings;
  #body = h("tbody");
  #range = h("span");
  #previous = h("button", { type: "button", click: () => this.#turn(-1) }, "Previous");
  #next = h("button", { type: "button", click: () => this.#turn(1) }, "Next");
  #pager = h("div", { class: "pager", hidden: true }, this.#range, this.#previous, this.#next);
  #note = h("p", { class: "empty" }, h("span", { class: "loading" }, "Loading…"));

  /**
   * @param {object} options
   * @param {string} options.name In the plural.
   * @param {Column<Row>[]} options.columns
   * @param {string} [options.empty]
   * @param {(row: Row) => string} [options.text] What `search` looks in.
   * @param {number} [options.pageRows]
   */
  constructor(options) {
    this.#options = options;
    const label = `Filter ${options.name.toLowerCase()}`;
    const input = () => this.#turn(-this.#page);
    this.search = h("input", { type: "search", placeholder: label, "aria-label": label, input });
    this.#headings = options.columns.map((column) => {
      const click = () => this.#sortBy(column);
      const title = column.sort ? h("button", { type: "button", click }, column.title) : column.title;
      return h("th", { scope: "col", class: column.kind }, title);
    });
    const table = h("table", { "aria-label": options.name }, h("thead", {}, h("tr", {}, this.#headings)), this.#body);
    this.element = h("div", {}, h("div", { class: "scroll" }, table), this.#note, this.#pager);
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows;
    this.#draw();
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#page += pages;
    this.#draw();
  }

  /** @param {Column<Row>} column */
  #sortBy(column) {
    const sign = this.#order?.column === column ? -this.#order.sign : column.kind === "number" ? -1 : 1;
    this.#order = { column, sign };
    this.#headings.forEach((heading, index) => {
      heading.ariaSort = this.#options.columns[index] !== column ? null : sign > 0 ? "ascending" : "descending";
    });
    this.#turn(-this.#page);
  }

  #chosen() {
    const { text } = this.#options;
    const wanted = this.search.value.trim().toLowerCase();
    const rows = this.#rows.filter((row) => !text || text(row).toLowerCase().includes(wanted));
    const [key, sign] = [this.#order?.column.sort, this.#order?.sign ?? 1];
    if (!key) return rows;
    return rows.sort((left, right) => {
      const [a, b] = [key(left) ?? -1, key(right) ?? -1];
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(`${a}`, `${b}`));
    });
  }

  #draw() {
    const { columns, name, empty, pageRows = PAGE_ROWS } = this.#options;
    const rows = this.#chosen();
    const lastPage = Math.max(Math.ceil(rows.length / pageRows) - 1, 0);
    this.#page = Math.min(Math.max(this.#page, 0), lastPage);
    const start = this.#page * pageRows;
    const shown = rows.slice(start, start + pageRows);
    const cells = (/** @type {Row} */ row) => columns.map((it) => h("td", { class: it.kind }, it.cell(row)));
    fill(
      this.#body,
      shown.map((row) => h("tr", {}, cells(row))),
    );
    this.#note.hidden = rows.length > 0;
    this.#note.textContent = this.#rows.length ? "Nothing matches the filter." : (empty ?? `No ${name.toLowerCase()}.`);
    this.#pager.hidden = lastPage === 0;
    this.#range.textContent = `${count(start + 1)}–${count(start + shown.length)} of ${count(rows.length)}`;
    // A button that is truly disabled would drop the focus.
    this.#previous.ariaDisabled = String(this.#page === 0);
    this.#next.ariaDisabled = String(this.#page === lastPage);
  }
}

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} value
 * @param {(value: number | null | undefined) => string} [format]
 * @returns {Column<Row>}
 */
export const numbers = (title, value, format = count) => ({
  title,
  kind: "number",
  sort: value,
  cell: (row) => format(value(row)),
});
