"use strict";
/* Joins the graph, the tables and the controls. */

const TOOLTIP_GAP = 14;

const byId = id => document.getElementById(id);
const profile = readProfile(byId("data").textContent);
const currentEvent = () => profile.events[byId("event").selectedIndex];
const currentSide = () => byId("widths").selectedIndex;

function samplesText(count) {
  return `${count.toLocaleString("en")} sample${count === 1 ? "" : "s"}`;
}

function describeNode(tree, node) {
  const label = profile.labels[tree.label[node]];
  const share = side => `${percent(shareOf(tree, node, side))}, ${samplesText(tree.samples[side][node])}`;
  const traits = [label.kernel && "kernel", label.inlined && "inlined", label.evidence && `evidence: ${label.evidence}`];
  return [
    label.name,
    share(NEW),
    profile.comparing && `base: ${share(BASE)}; change: ${signedPercent(changeOf(tree, node))}`,
    label.place,
    label.object,
    traits.filter(Boolean).join(" \u00b7 "),
    label.reason && `unnamed: ${label.reason}`,
    kindOf(label) === "truncated" && "These stacks stop short of their thread's first function.",
  ].filter(Boolean);
}

function showTooltip(node, { clientX, clientY }) {
  const tooltip = byId("tooltip");
  tooltip.hidden = node < 0;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...describeNode(currentEvent().tree, node).map(line => element("div", {}, line)));
  tooltip.style.left = "0";
  const within = (wanted, size, limit) => `${Math.max(0, Math.min(wanted + TOOLTIP_GAP, limit - size - TOOLTIP_GAP))}px`;
  tooltip.style.left = within(clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = within(clientY, tooltip.offsetHeight, innerHeight);
}

/* Null for an empty search. A pattern that does not compile is taken as plain text. */
function matcherFor(query) {
  if (!query) return null;
  const pattern = /^\/(.+)\/$/.exec(query);
  try {
    const expression = pattern && new RegExp(pattern[1]);
    if (expression) return label => expression.test(label.name);
  } catch {}
  const text = query.toLowerCase();
  return label => label.name.toLowerCase().includes(text);
}

function search() {
  const matcher = matcherFor(byId("search").value);
  const matches = matcher && profile.labels.map(matcher);
  const event = currentEvent();
  graph.highlight(matches);
  byId("matched").textContent = matches ? `${percent(matchedShare(event.tree, currentSide(), matches))} matched` : "";
  for (const [name, table] of Object.entries(tables))
    table.show(matcher ? event[name].filter(row => matcher(row.label)) : event[name]);
}

function searchFor(query) {
  byId("search").value = query;
  search();
}

function pick(label) {
  const query = `/^${label.name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$/`;
  searchFor(byId("search").value === query ? "" : query);
}

function showEvent() {
  const { name, tree } = currentEvent();
  const seconds = profile.sides[NEW].nanoseconds / 1e9;
  byId("facts").textContent = [
    name,
    samplesText(tree.samples[NEW][0]),
    seconds && `${seconds.toFixed(2)} s`,
    profile.comparing && `base: ${samplesText(tree.samples[BASE][0])}`,
  ].filter(Boolean).join(" \u00b7 ");
  graph.show(tree, currentSide());
  search();
}

function showTitle() {
  const name = ({ inputs }) => inputs.length > 2 ? `${inputs[0]} and ${inputs.length - 1} more` : inputs.join(", ");
  document.title = byId("title").textContent = profile.sides.map(name).join(" against ");
}

function showLegend() {
  for (const [kind, colour] of Object.entries(profile.comparing ? CHANGE_PALETTE : PALETTE)) {
    const swatch = element("i");
    swatch.style.background = hsl(colour);
    byId("legend").append(element("li", {}, swatch, kind));
  }
  if (profile.comparing) byId("legend").append(element("li", {}, "[k] kernel"), element("li", {}, "[i] inlined"));
}

function showFindings() {
  const panel = byId("findings");
  profile.sides.forEach(({ findings }, side) => {
    for (const [finding, remedy] of findings) {
      const prefix = side === BASE ? "In the base: " : "";
      panel.append(element("p", { className: "note" }, prefix + finding, element("small", {}, remedy)));
    }
  });
  if (panel.childElementCount) byId("findings-tab").append(` (${panel.childElementCount})`);
  else panel.append(element("p", { className: "note" }, "Every frame has a name, and no stack is known to stop short."));
}

function selectTab(chosen) {
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === chosen);
    byId(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}

function handleKey(event) {
  if (event.key === "Escape") {
    graph.zoom(0);
    searchFor("");
  } else if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").select();
  }
}

const graph = new FlameGraph(byId("graph"), profile, {
  onHover: showTooltip,
  onZoom: node => { byId("reset").disabled = node === 0; },
});
const tables = {
  functions: new ShareTable(byId("functions"), columnsFor(profile.comparing, false),
    { emptyText: "No functions to show.", onPick: pick }),
  lines: new ShareTable(byId("lines"), columnsFor(profile.comparing, true),
    { emptyText: "No lines to show. They need debug information.", onPick: pick }),
};

for (const event of profile.events) byId("event").append(element("option", {}, event.name));
byId("event").hidden = profile.events.length < 2;
byId("widths").hidden = !profile.comparing;
byId("event").onchange = byId("widths").onchange = showEvent;
byId("search").oninput = search;
byId("reset").onclick = () => graph.zoom(0);
for (const tab of document.querySelectorAll("[role=tab]")) tab.onclick = () => selectTab(tab);
document.addEventListener("keydown", handleKey);

showTitle();
showLegend();
showFindings();
selectTab(byId("functions-tab"));
showEvent();
graph.draw(); /* again, since the tables may have brought a scroll bar */
