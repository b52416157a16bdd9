/* What a box of the graph says of itself. */
import { BASE, NEW, TRUNCATED } from "./data.js";
import { byId, element } from "./dom.js";
import { changeOf, shareOf } from "./selection.js";
import { amount, amountChange, percent, points, samplesText } from "./words.js";

const TOOLTIP_GAP = 14;

/**
 * @param {import("./selection.js").Selected} selected
 * @param {import("./tree.js").Box} box
 */
export function describeBox(selected, { label, weight, samples, waiting }) {
  const { event, profile } = selected;
  /** @param {number} side */
  const share = side => [percent(shareOf(selected, weight, side)), samplesText(samples[side]),
    event.time && amount(event, weight[side])].filter(Boolean).join(", ");
  const amounts = event.amountsCompare ? `, ${amountChange(event, weight[NEW] - weight[BASE])}` : "";
  const traits = [label.kernel && "kernel", label.inlined && "inlined", label.evidence && `evidence: ${label.evidence}`];
  return [
    label.name,
    share(NEW) + (waiting && event.time !== "waiting" ? `, of which ${amount(event, waiting)} waiting` : ""),
    profile.comparing ? `base: ${share(BASE)}; change: ${points(changeOf(selected, weight))} points${amounts}` : "",
    label.file && `${label.file}:${label.line}`,
    label.object,
    traits.filter(Boolean).join(" \u00b7 "),
    label.reason && `unnamed: ${label.reason}`,
    label.name === TRUNCATED ? "These stacks stop short of their thread's first function." : "",
  ].filter(Boolean);
}

/**
 * @param {string[]} lines none to hide it
 * @param {MouseEvent} event
 */
export function showTooltip(lines, { clientX, clientY }) {
  const tooltip = byId("tooltip");
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map(line => element("div", {}, line)));
  tooltip.style.left = "0";
  /** @type {(wanted: number, size: number, limit: number) => string} */
  const within = (wanted, size, limit) => `${Math.max(0, Math.min(wanted + TOOLTIP_GAP, limit - size - TOOLTIP_GAP))}px`;
  tooltip.style.left = within(clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = within(clientY, tooltip.offsetHeight, innerHeight);
}
