/* A sortable table of functions or lines. It renders a page of rows at a time. */
import { BASE, NEW } from "./data.js";
import { element, note } from "./dom.js";
import { changeOf, shareOf } from "./selection.js";
import { amountChange, fileName, percent, points, shortName } from "./words.js";

/**
 * @typedef {import("./selection.js").Sum} Sum
 * @typedef {import("./selection.js").Selected} Selected
 * @typedef {{title: string, style: string, value(sum: Sum): number | string, fill(cell: HTMLElement, sum: Sum): void}} Column
 */

const ROWS_AT_ONCE = 100;

/**
 * @param {HTMLElement} cell
 * @param {number} share
 */
export function fillShare(cell, share) {
  cell.textContent = percent(share);
  cell.style.setProperty("--share", `${share}%`);
}

/**
 * @param {Selected} selected
 * @param {string} title
 * @param {"self" | "total"} key
 * @returns {Column}
 */
export function shareColumn(selected, title, key, style = "") {
  /** @param {Sum} sum */
  const value = sum => shareOf(selected, sum[key], NEW);
  return { title, style: `number ${style}`, value, fill: (cell, sum) => fillShare(cell, value(sum)) };
}

/**
 * The change of a share in points, and that of the amount where the two sides have amounts of one thing.
 * @param {Selected} selected
 * @param {"self" | "total"} key
 * @returns {Column[]}
 */
export function changeColumns(selected, key, style = "") {
  const { event, profile } = selected;
  /** @type {(title: string, value: (sum: Sum) => number, spell: (change: number) => string, more: string) => Column} */
  const column = (title, value, spell, more) => ({
    title, style: `number ${style} ${more}`, value,
    fill(cell, sum) {
      cell.textContent = spell(value(sum));
      if (/[1-9]/.test(cell.textContent)) cell.classList.add(value(sum) > 0 ? "worse" : "better");
    },
  });
  const inPoints = column("\u0394 points", sum => changeOf(selected, sum[key]), points, "");
  const inAmount = column(event.time ? "\u0394 time" : "\u0394 events", sum => sum[key][NEW] - sum[key][BASE],
    change => amountChange(event, change), "lesser");
  return !profile.comparing ? [] : event.amountsCompare ? [inPoints, inAmount] : [inPoints];
}

/**
 * @param {string} title
 * @param {string} style
 * @param {(label: import("./data.js").Label) => string} whole
 * @param {(label: import("./data.js").Label) => Node | string} shown
 * @returns {Column}
 */
function textColumn(title, style, whole, shown = whole) {
  return {
    title, style, value: sum => whole(sum.label),
    fill(cell, { label }) {
      cell.title = whole(label);
      cell.append(shown(label));
    },
  };
}

export const FUNCTION_COLUMN = textColumn("Function", "code", label => label.name,
  label => shortName(label.name) + (label.inlined ? " (inlined)" : ""));

/**
 * @param {Selected} selected
 * @param {boolean} isOfLines
 * @returns {Column[]}
 */
export function columnsFor(selected, isOfLines) {
  const totalStyle = selected.profile.comparing ? "lesser" : "";
  return [
    shareColumn(selected, "Self", "self"),
    ...changeColumns(selected, "self"),
    ...isOfLines ? [] : [shareColumn(selected, "Total", "total", totalStyle), ...changeColumns(selected, "total", "minor")],
    { title: "Samples", style: "number lesser", value: sum => sum.samples, fill: (cell, sum) => cell.append(sum.samples.toLocaleString("en")) },
    FUNCTION_COLUMN,
    ...isOfLines ? [textColumn("Line", "place", label => `${label.file}:${label.line}`, label =>
      element("span", {}, element("span", {}, fileName(label.file)), `:${label.line}`))] : [],
    textColumn("Object", "object", label => label.object, label => fileName(label.object)),
    textColumn("Evidence", "evidence", label => label.evidence || label.reason),
  ];
}

/**
 * The order that `top` gives: by share, or in a comparison by growth.
 * @param {Selected} selected
 * @returns {(a: Sum, b: Sum) => number}
 */
export function usualOrder(selected) {
  /** @param {number[]} weights */
  const change = weights => changeOf(selected, weights);
  /** @param {number[]} weights */
  const added = weights => selected.event.isOfWholeRuns ? 100 * (weights[NEW] - weights[BASE]) / Math.max(...selected.total.weight) : 0;
  /** @param {Sum} sum */
  const growth = ({ self, total }) => change(self) + change(total) + added(total) + added(self) / 4;
  return (a, b) => (selected.profile.comparing && growth(b) - growth(a)) ||
    change(b.self) - change(a.self) || change(b.total) - change(a.total) || (a.label.name < b.label.name ? -1 : 1);
}

export class ShareTable {
  /**
   * @param {HTMLElement} container
   * @param {(owner: number) => void} onPick
   */
  constructor(container, onPick, firstRows = ROWS_AT_ONCE) {
    this.container = container;
    this.onPick = onPick;
    this.firstRows = firstRows;
    this.limit = firstRows;
    this.sortedBy = -1;
    this.descending = true;
    /** @type {Column[]} */
    this.columns = [];
    /** @type {Sum[]} */
    this.sums = [];
  }

  /**
   * Until a heading is clicked, the rows keep their order.
   * @param {Column[]} columns
   * @param {Sum[]} sums
   * @param {string} emptyText
   */
  show(columns, sums, emptyText) {
    Object.assign(this, { columns, sums, limit: this.firstRows });
    if (sums.length) this.render();
    else this.container.replaceChildren(note(emptyText));
  }

  /** @param {number} index */
  heading(index) {
    const column = this.columns[index];
    const onclick = () => {
      this.descending = index === this.sortedBy ? !this.descending : column.style.startsWith("number");
      this.sortedBy = index;
      this.render();
      this.container.querySelectorAll("th")[index].querySelector("button")?.focus();
    };
    const heading = element("th", { className: column.style }, element("button", { onclick }, column.title));
    if (index === this.sortedBy) heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    return heading;
  }

  /**
   * Tab reaches the first row, and the arrow keys the others.
   * @param {Sum} sum
   * @param {number} index
   */
  line(sum, index) {
    const line = element("tr", { tabIndex: index ? -1 : 0, onclick: () => this.onPick(sum.label.owner) });
    line.onkeydown = event => {
      const next = event.key === "ArrowDown" ? line.nextElementSibling : event.key === "ArrowUp" && line.previousElementSibling;
      if (next instanceof HTMLElement) next.focus();
      else if (event.key === "Enter" || event.key === " ") line.click();
      else return;
      event.preventDefault();
    };
    for (const column of this.columns) column.fill(line.appendChild(element("td", { className: column.style })), sum);
    return line;
  }

  sorted() {
    const column = this.columns[this.sortedBy];
    if (!column) return this.sums;
    const sign = this.descending ? -1 : 1;
    const keyed = this.sums.map(sum => ({ sum, key: column.value(sum) }));
    return keyed.sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : 0).map(({ sum }) => sum);
  }

  render() {
    const head = element("thead", {}, element("tr", {}, ...this.columns.map((_, index) => this.heading(index))));
    const body = element("tbody");
    this.sorted().slice(0, this.limit).forEach((sum, index) => body.append(this.line(sum, index)));
    const onclick = () => {
      const shown = this.limit;
      this.limit *= 4;
      this.render();
      this.container.querySelectorAll("tr")[shown + 1].focus();
    };
    const more = element("button", { className: "more", onclick, hidden: this.sums.length <= this.limit },
      `Show more of the ${this.sums.length.toLocaleString("en")} rows`);
    this.container.replaceChildren(element("table", {}, head, body), more);
  }
}
