"use strict";
/* A sortable table of functions or lines. It renders a page of rows at a time. */

const ROWS_AT_ONCE = 100;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function percent(share) {
  return `${share.toFixed(2)}%`;
}

function signedPercent(change) {
  return (change < 0 ? "" : "+") + percent(change);
}

function shareColumn(title, key) {
  const decorate = (cell, share) => cell.style.setProperty("--share", `${share}%`);
  return { title, style: "number", value: row => row[key], format: percent, decorate };
}

function changeColumn(title, key) {
  const decorate = (cell, change) => Math.abs(change) >= 0.005 && cell.classList.add(change > 0 ? "worse" : "better");
  return { title, style: "number", value: row => row[key], format: signedPercent, decorate };
}

function columnsFor(comparing, withPlace) {
  const fileName = path => path.split("/").pop();
  return [
    shareColumn("Self", "self"),
    comparing && changeColumn("Change", "selfChange"),
    shareColumn("Total", "total"),
    comparing && changeColumn("Change", "totalChange"),
    { title: "Samples", style: "number", value: row => row.samples, format: count => count.toLocaleString("en") },
    { title: "Function", style: "code", value: ({ label }) => label.name + (label.inlined ? " (inlined)" : "") },
    withPlace && {
      title: "Line", style: "code", value: row => row.label.place, format: path => path.split("/").slice(-3).join("/"),
    },
    { title: "Object", style: "object", value: row => row.label.object, format: fileName },
    { title: "Evidence", style: "evidence", value: ({ label }) => label.evidence || label.reason },
  ].filter(Boolean);
}

class ShareTable {
  /* Until a heading is clicked, the rows keep the order that `top` gives them. */
  constructor(container, columns, { emptyText, onPick }) {
    Object.assign(this, { container, columns, emptyText, onPick, sortedBy: null, descending: true });
  }

  show(rows) {
    this.rows = [...rows];
    this.limit = ROWS_AT_ONCE;
    const { sortedBy, descending } = this;
    const order = (a, b) => (a > b) - (a < b);
    if (sortedBy) this.rows.sort((a, b) => order(sortedBy.value(a), sortedBy.value(b)) * (descending ? -1 : 1));
    this.render();
  }

  sortBy(column) {
    this.descending = column === this.sortedBy ? !this.descending : column.style === "number";
    this.sortedBy = column;
    this.show(this.rows);
    this.container.querySelector("th[aria-sort] button").focus();
  }

  heading(column) {
    const button = element("button", { onclick: () => this.sortBy(column) }, column.title);
    const heading = element("th", { className: column.style }, button);
    if (column === this.sortedBy) heading.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    return heading;
  }

  line(row) {
    return element("tr", { onclick: () => this.onPick(row.label) }, ...this.columns.map(column => {
      const value = column.value(row);
      const cell = element("td", { className: column.style }, column.format ? column.format(value) : value);
      if (column.style !== "number") cell.title = value;
      column.decorate?.(cell, value);
      return cell;
    }));
  }

  render() {
    if (this.rows.length === 0) {
      this.container.replaceChildren(element("p", { className: "note" }, this.emptyText));
      return;
    }
    const head = element("thead", {}, element("tr", {}, ...this.columns.map(column => this.heading(column))));
    const body = element("tbody");
    for (const row of this.rows.slice(0, this.limit)) body.append(this.line(row));
    const showMore = () => {
      this.limit *= 4;
      this.render();
    };
    const more = element("button", { className: "more", onclick: showMore, hidden: this.rows.length <= this.limit },
      `Show more of the ${this.rows.length.toLocaleString("en")} rows`);
    this.container.replaceChildren(element("table", {}, head, body), more);
  }
}
