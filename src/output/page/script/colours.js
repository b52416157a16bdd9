/* What the graph's colours mean. */
import { TRUNCATED } from "./data.js";

/** @type {Record<string, number[]>} Hue, saturation and lightness. */
export const PALETTE = {
  function: [32, 92, 69],
  inlined: [50, 88, 76],
  kernel: [165, 48, 66],
  "kernel, inlined": [150, 48, 80],
  python: [92, 55, 72],
  waiting: [213, 80, 76],
  unnamed: [220, 6, 72],
  truncated: [355, 80, 78],
  "not code": [218, 20, 88],
};
export const CHANGE_PALETTE = { grew: [4, 88, 66], unchanged: [220, 0, 90], shrank: [214, 88, 66] };
export const MATCH_COLOUR = [288, 85, 78];

/** @param {number[]} colour */
export function hsl([hue, saturation, lightness]) {
  return `hsl(${hue} ${saturation}% ${lightness}%)`;
}

/**
 * @param {import("./data.js").Label} label
 * @returns {string}
 */
export function kindOf(label) {
  if (label.placeholder) return label.name === TRUNCATED ? "truncated" : "not code";
  if (label.reason) return "unnamed";
  if (label.object === "[python]") return "python";
  if (label.kernel) return label.inlined ? "kernel, inlined" : "kernel";
  return label.inlined ? "inlined" : "function";
}

/**
 * A name always gets the same shade of its kind's colour, which tells neighbours apart.
 * @param {import("./data.js").Label} label
 */
export function colourOfLabel(label, kind = kindOf(label)) {
  let hash = 0;
  for (let i = 0; i < Math.min(label.name.length, 64); i++) hash = (hash * 31 + label.name.charCodeAt(i)) % 1009;
  const [hue, saturation, lightness] = PALETTE[kind];
  const shade = label.placeholder ? 0 : hash % 11 - 5;
  return hsl([hue + shade, saturation, lightness + shade / 2]);
}

/** @param {number} size from -1 to 1 */
export function colourOfChange(size) {
  const [hue, saturation, lightness] = size > 0 ? CHANGE_PALETTE.grew : CHANGE_PALETTE.shrank;
  const palest = CHANGE_PALETTE.unchanged[2];
  const strength = Math.sqrt(Math.min(Math.abs(size), 1));
  return hsl([hue, saturation * Math.min(1, 2 * strength), palest - (palest - lightness) * strength]);
}
