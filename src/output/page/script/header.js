/* What the page says of the whole profile. */
import { CHANGE_PALETTE, PALETTE, hsl, kindOf } from "./colours.js";
import { BASE, IS_WAIT, NEW } from "./data.js";
import { byId, element, note } from "./dom.js";
import { amount, amountChange, samplesText } from "./words.js";

/** @param {import("./data.js").Profile} profile */
function showLegend({ comparing, boxes, entries }) {
  const kinds = new Set(boxes.map(label => kindOf(label)));
  if (entries.kind.some(kind => kind & IS_WAIT)) kinds.add("waiting");
  for (const [kind, colour] of Object.entries(comparing ? CHANGE_PALETTE : PALETTE)) {
    const swatch = element("i");
    swatch.style.background = hsl(colour);
    if (comparing || kinds.has(kind)) byId("legend").append(element("li", {}, swatch, kind));
  }
  if (comparing) byId("legend").append(element("li", {}, "[k] kernel"), element("li", {}, "[i] inlined"));
}

/** @param {import("./data.js").Profile} profile */
function showFindings({ sides }) {
  const panel = byId("findings");
  sides.forEach(({ findings }, side) => {
    for (const [finding, remedy] of findings)
      panel.appendChild(note((side === BASE ? "In the base: " : "") + finding)).append(element("small", {}, remedy));
  });
  if (panel.childElementCount) byId("findings-tab").append(` (${panel.childElementCount})`);
  else panel.append(note("Every frame has a name, and no stack is known to stop short."));
}

/** @param {import("./data.js").Profile} profile */
export function showHeader(profile) {
  const { sides, selection } = profile;
  document.title = byId("title").textContent = sides
    .map(({ inputs }) => inputs.length > 2 ? `${inputs[0]} and ${inputs.length - 1} more` : inputs.join(", ")).join(" against ");
  const leftOut = [
    sides[NEW].isDamaged && "The recording is cut or damaged, so this page has only its intact part.",
    sides[BASE]?.isDamaged && "The base is cut or damaged, so this page has only its intact part.",
    selection && `This page has only the samples that this filter selects: ${selection}`,
  ].filter(Boolean);
  Object.assign(byId("left-out"), { textContent: leftOut.join(" "), hidden: leftOut.length === 0 });
  showLegend(profile);
  showFindings(profile);
}

/** @param {import("./selection.js").Selected} selected */
export function showFacts({ event, total, profile }) {
  /** @param {number} side */
  const size = side => samplesText(total.samples[side]) + (event.time && `, ${amount(event, total.weight[side])} of ${event.time}`);
  byId("facts").textContent = [
    event.name,
    size(NEW),
    event.time === "wall time" && `${amount(event, total.weight[NEW] - total.waiting)} running, ${amount(event, total.waiting)} waiting`,
    profile.comparing && `base: ${size(BASE)}`,
    event.amountsCompare && `change: ${amountChange(event, total.weight[NEW] - total.weight[BASE])}`,
  ].filter(Boolean).join(" \u00b7 ");
}
