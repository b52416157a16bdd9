/* Joins the parts. Each control only changes the state, and render() redoes what depends on the change. */
import { showChosen } from "./chosen.js";
import { NEW, TRUNCATED, readProfile } from "./data.js";
import { byId, element, found } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { showFacts, showHeader } from "./header.js";
import { search } from "./search.js";
import { select, sumFunctions, sumLines } from "./selection.js";
import { readState, writeState } from "./state.js";
import { ShareTable, columnsFor, usualOrder } from "./table.js";
import { Timeline, listTracks } from "./timeline.js";
import { describeBox, showTooltip } from "./tooltip.js";
import { CallTree, zoomOf } from "./tree.js";

/** @typedef {import("./state.js").State} State */

const TABS = ["functions", "lines", "findings"];
const LISTED_TASKS = 1000;

const profile = await readProfile(byId("data").textContent ?? "");
const lists = { event: found("event", HTMLSelectElement), task: found("task", HTMLSelectElement),
  widths: found("widths", HTMLSelectElement), view: found("view", HTMLSelectElement) };
const searchBox = found("search", HTMLInputElement);
let state = soundState(readState());

/**
 * An address can come from another page.
 * @param {State} given
 * @returns {State}
 */
function soundState(given) {
  const chosen = profile.functions[given.chosen] ? given.chosen : -1;
  const views = ["merged", "inverted", ...chosen < 0 ? [] : ["callers", "callees"]];
  const view = views.includes(given.view) ? given.view : "";
  return { ...given, chosen, view, zoom: view === given.view ? given.zoom : "", event: profile.events[given.event] ? given.event : 0,
    widths: profile.sides[given.widths] ? given.widths : 0, tab: TABS.includes(given.tab) ? given.tab : TABS[0] };
}

/**
 * Gives a function that runs `make` again only when one of its arguments has changed.
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} make
 * @returns {(...inputs: Inputs) => Result}
 */
function remembered(make) {
  /** @type {{inputs: Inputs, result: Result} | null} */
  let last = null;
  return (...inputs) => {
    if (!last?.inputs.every((input, i) => input === inputs[i])) last = { inputs, result: make(...inputs) };
    return last.result;
  };
}

/** @param {Partial<State>} changes */
function change(changes, isStep = true) {
  state = soundState({ ...state, ...changes });
  writeState(state, isStep);
  render();
}

/** @param {number} chosen */
function choose(chosen) {
  if (chosen < 0) return;
  change(state.view.startsWith("calle") ? { chosen, zoom: "" } : { chosen });
  byId("chosen").focus({ preventScroll: true });
  byId("chosen").scrollIntoView({ block: "nearest" });
}

const timeline = new Timeline(profile, change);
const tables = { functions: new ShareTable(byId("functions"), choose), lines: new ShareTable(byId("lines"), choose) };
const graph = new FlameGraph({
  hover: (box, event) => showTooltip(box ? describeBox(currentSelection(), box) : [], event),
  move: box => { byId("cursor").textContent = describeBox(currentSelection(), box).slice(0, 3).join(" \u00b7 "); },
  zoom: box => change({ zoom: zoomOf(box), ...box.label.placeholder || state.view.startsWith("calle") ? {} : { chosen: box.label.owner } }),
  choose: box => choose(box.label.owner),
});

const wholeOf = remembered((/** @type {number} */ event) => {
  const whole = select(profile, { ...state, event, since: 0, until: Infinity, process: -1, thread: -1 });
  const tracks = listTracks(profile, whole.threadWeight, () => Infinity);
  lists.task.replaceChildren(element("option", { value: "-1,-1" }, "All processes"), ...tracks.slice(0, LISTED_TASKS).map(
    ({ name, process, thread }) => element("option", { value: `${process},${thread}` }, thread < 0 ? name : `\u2003${name}`)));
  lists.task.hidden = profile.comparing || tracks.length < 2;
  return whole;
});
const selectionFor = remembered((/** @type {number[]} */ ...[event, since, until, process, thread]) => {
  const isWhole = profile.comparing || (!since && until === Infinity && process < 0 && thread < 0);
  const selected = isWhole ? wholeOf(event) : select(profile, state);
  showFacts(selected);
  timeline.show(selected, state);
  return selected;
});
const functionsOf = remembered((/** @type {import("./selection.js").Selected} */ selected) =>
  sumFunctions(selected).filter(sum => sum.label.name !== TRUNCATED).sort(usualOrder(selected)));
const treeOf = remembered((/** @type {ConstructorParameters<typeof CallTree>} */ ...inputs) => new CallTree(...inputs));
const searched = remembered(search);

function currentSelection() {
  return selectionFor(state.event, state.since, state.until, state.process, state.thread);
}

/** @param {import("./selection.js").Selected} selected */
function whyNoLines(selected) {
  const hasLines = profile.lines.some(label => label.file);
  const ranNamedCode = functionsOf(selected).some(sum => sum.samples && !sum.label.placeholder && !sum.label.reason);
  return hasLines || !ranNamedCode ? "No sample here has a line." : "No lines to show. They need debug information.";
}

const showTable = remembered((/** @type {import("./selection.js").Selected} */ selected,
  /** @type {boolean[] | null} */ matches, /** @type {string} */ tab) => {
  for (const name of TABS) {
    byId(`${name}-tab`).setAttribute("aria-selected", String(name === tab));
    byId(name).hidden = name !== tab;
  }
  if (tab !== "functions" && tab !== "lines") return;
  const sums = tab === "lines" ? sumLines(selected).sort(usualOrder(selected)) : functionsOf(selected);
  const emptyText = !selected.entries.length ? "There are no samples here." : sums.length ? "Nothing here matches the search." : whyNoLines(selected);
  tables[tab].show(columnsFor(selected, tab === "lines"), matches ? sums.filter(sum => matches[sum.label.owner]) : sums, emptyText);
});
const showFunction = remembered((/** @type {import("./selection.js").Selected} */ selected, /** @type {number} */ chosen) =>
  showChosen(selected, functionsOf(selected).find(sum => sum.label.owner === chosen), state, wholeOf(state.event).total.weight[NEW],
    changes => changes.chosen === undefined || changes.chosen < 0 ? change(changes) : choose(changes.chosen)));

function showControls() {
  lists.event.selectedIndex = state.event;
  lists.task.value = `${state.process},${state.thread}`;
  lists.widths.selectedIndex = state.widths;
  lists.view.value = state.view;
  for (const option of lists.view.options) option.disabled = option.value.startsWith("calle") && state.chosen < 0;
  if (searchBox.value !== state.search) searchBox.value = state.search;
  found("reset", HTMLButtonElement).disabled = !state.zoom;
  byId("cursor").textContent = "";
  timeline.shade(state.since, state.until);
}

function render() {
  wholeOf(state.event);
  const selected = currentSelection();
  const { matches, message } = searched(selected, state.search, state.widths);
  byId("matched").textContent = message;
  showControls();
  showTable(selected, matches, state.tab);
  showFunction(selected, state.chosen);
  const tree = treeOf(selected, state.view, state.view.startsWith("calle") ? state.chosen : -1);
  Object.assign(graph, { matches, chosen: state.chosen });
  graph.show(tree, tree.find(state.zoom), state.widths);
  graph.draw();
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  if (event.key === "Escape") {
    change({ zoom: "", search: "", chosen: -1 });
  } else if (event.key === "/" && event.target !== searchBox) {
    event.preventDefault();
    searchBox.select();
  }
}

lists.event.append(...profile.events.map(event => element("option", {}, event.name)));
lists.event.hidden = profile.events.length < 2;
lists.widths.hidden = !profile.comparing;
lists.view.options[1].hidden = profile.comparing;
lists.event.onchange = () => change({ event: lists.event.selectedIndex });
lists.widths.onchange = () => change({ widths: lists.widths.selectedIndex });
lists.view.onchange = () => change({ view: lists.view.value, zoom: "" });
lists.task.onchange = () => {
  const [process, thread] = lists.task.value.split(",").map(Number);
  change({ process, thread });
};
searchBox.oninput = () => change({ search: searchBox.value }, !state.search || !searchBox.value);
byId("reset").onclick = () => change({ zoom: "" });
for (const tab of TABS) byId(`${tab}-tab`).onclick = () => change({ tab });
document.addEventListener("keydown", handleKey);
addEventListener("popstate", () => {
  state = soundState(readState());
  render();
});

showHeader(profile);
render();
document.body.removeAttribute("aria-busy");
