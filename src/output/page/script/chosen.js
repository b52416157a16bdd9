/* The chosen function: its whole name, who calls it, what it calls, and its code. */
import { NEW } from "./data.js";
import { byId, element } from "./dom.js";
import { listingsOf } from "./listing.js";
import { shareOf } from "./selection.js";
import { FUNCTION_COLUMN, ShareTable, changeColumns, shareColumn } from "./table.js";
import { CallTree } from "./tree.js";
import { percent } from "./words.js";

const RELATIVES_AT_ONCE = 8;

/**
 * @param {import("./selection.js").Selected} selected
 * @param {"callers" | "callees"} view
 * @param {number} subject
 * @param {(changes: Partial<import("./state.js").State>) => void} change
 */
function relatives(selected, view, subject, change) {
  const tree = new CallTree(selected, view, subject);
  const sums = tree.childrenOf(tree.root).map(({ label, weight }) => ({ label, samples: 0, self: weight, total: weight }));
  const holder = element("div", { id: view });
  new ShareTable(holder, chosen => change({ chosen }), RELATIVES_AT_ONCE).show(
    [shareColumn(selected, "Share", "total"), ...changeColumns(selected, "total"), FUNCTION_COLUMN],
    sums.sort((a, b) => b.total[NEW] - a.total[NEW]), "None.");
  const onclick = () => {
    change({ view, zoom: "" });
    byId("graph").focus();
  };
  const title = element("h3", {}, view === "callers" ? "Callers " : "Callees ", element("button", { onclick }, "Show as a graph"));
  return element("div", {}, title, holder);
}

/**
 * @param {import("./selection.js").Selected} selected
 * @param {import("./selection.js").Sum | undefined} sum none if the selection does not have the function
 * @param {import("./state.js").State} state
 * @param {number} wholeWeight of the event, with nothing left out
 * @param {(changes: Partial<import("./state.js").State>) => void} change
 */
export function showChosen(selected, sum, { chosen, event }, wholeWeight, change) {
  const panel = byId("chosen");
  const label = selected.profile.functions[chosen];
  panel.hidden = !label;
  if (!label) return;
  const name = element("h2", {}, label.name);
  const copy = () => {
    getSelection()?.selectAllChildren(name);
    document.execCommand("copy"); /* the clipboard's own interface is for secure sites alone */
  };
  const shares = sum ? `${percent(shareOf(selected, sum.self, NEW))} self, ${percent(shareOf(selected, sum.total, NEW))} total`
    : "no samples in what is chosen";
  const facts = [shares, label.object, label.evidence && `evidence: ${label.evidence}`, label.reason && `unnamed: ${label.reason}`];
  const listings = selected.profile.code.filter(code => code.event === event && code.name === label.name && code.object === label.object)
    .flatMap(code => listingsOf(code, wholeWeight));
  const isNarrowed = selected.total.weight[NEW] !== wholeWeight;
  panel.replaceChildren(
    element("div", { className: "controls" }, name, element("button", { onclick: copy }, "Copy name"),
      element("button", { onclick: () => change({ chosen: -1 }) }, "Close")),
    element("p", { className: "faint" }, facts.filter(Boolean).join(" \u00b7 ")),
    element("div", { className: "relatives" }, relatives(selected, "callers", chosen, change), relatives(selected, "callees", chosen, change)),
    element("p", { className: "faint", hidden: listings.length === 0 || !isNarrowed }, "The shares below are of the whole recording."),
    ...listings);
}
