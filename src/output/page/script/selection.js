/* The samples that the chosen event, time and task leave, and their sums. */
import { EVENT_SHIFT, IS_BASE, IS_WAIT } from "./data.js";

/**
 * @typedef {import("./data.js").Profile} Profile
 * @typedef {ReturnType<typeof select>} Selected
 * @typedef {{label: import("./data.js").Label, samples: number, self: number[], total: number[]}} Sum By side.
 */

/**
 * A wait that crosses an end of the time counts with the part inside, as it does for --since and --until.
 * @param {Profile} profile
 * @param {import("./state.js").State} state
 */
function sumRows({ rows, entries }, { event, since, until }) {
  const [from, to] = [Math.round(since * 1e9), Math.round(until * 1e9)];
  const weight = new Float64Array(entries.count);
  const samples = new Float64Array(entries.count);
  const { time, entry: entryOfRow, weight: weightOfRow } = rows;
  for (let row = 0; row < rows.count; row++) {
    if (time[row] > to) continue;
    const entry = entryOfRow[row];
    const kind = entries.kind[entry];
    const part = kind & IS_WAIT ? Math.min(time[row] + weightOfRow[row], to) - Math.max(time[row], from)
      : time[row] >= from ? weightOfRow[row] : 0;
    if (part <= 0 || kind >> EVENT_SHIFT !== event) continue;
    weight[entry] += part;
    samples[entry] += rows.samples[row];
  }
  return { weight, samples };
}

/**
 * @param {Profile} profile
 * @param {import("./state.js").State} state
 */
export function select(profile, state) {
  const { entries, threads } = profile;
  const { weight, samples } = sumRows(profile, state);
  const isChosen = threads.map(({ process }, thread) =>
    state.thread >= 0 ? thread === state.thread : state.process < 0 || process === state.process);
  const chosen = new Int32Array(entries.count);
  const threadWeight = new Float64Array(threads.length);
  const total = { weight: [0, 0], samples: [0, 0], waiting: 0 };
  let count = 0;
  for (let entry = 0; entry < entries.count; entry++) {
    if (!weight[entry]) continue;
    const side = entries.kind[entry] & IS_BASE ? 1 : 0;
    if (!side) threadWeight[entries.thread[entry]] += weight[entry];
    if (!side && !isChosen[entries.thread[entry]]) continue;
    chosen[count++] = entry;
    total.weight[side] += weight[entry];
    total.samples[side] += samples[entry];
    if (!side && entries.kind[entry] & IS_WAIT) total.waiting += weight[entry];
  }
  return { profile, event: profile.events[state.event], entries: chosen.subarray(0, count), weight, samples, threadWeight, total };
}

/**
 * In percent.
 * @param {Selected} selected
 * @param {number[]} weights by side
 * @param {number} side
 */
export function shareOf(selected, weights, side) {
  return 100 * weights[side] / (selected.total.weight[side] || 1);
}

/**
 * In points.
 * @param {Selected} selected
 * @param {number[]} weights by side
 */
export function changeOf(selected, weights) {
  return shareOf(selected, weights, 0) - shareOf(selected, weights, 1);
}

/**
 * @param {import("./data.js").Label[]} labels
 * @param {Float64Array} samples
 * @param {Float64Array} self two for each label, as is the next
 * @param {Float64Array} total
 * @returns {Sum[]}
 */
function listSums(labels, samples, self, total) {
  return labels.flatMap((label, i) => total[2 * i] || total[2 * i + 1]
    ? { label, samples: samples[i], self: [self[2 * i], self[2 * i + 1]], total: [total[2 * i], total[2 * i + 1]] }
    : []);
}

/**
 * The frame whose own time an entry is: the innermost, but for a wait the program's call.
 * @param {Profile} profile
 * @param {number} entry
 */
function ownFrame({ entries, boxes, paths: { frames, starts } }, entry) {
  const innermost = starts[entries.path[entry] + 1] - 2;
  if (!(entries.kind[entry] & IS_WAIT)) return innermost;
  let at = innermost;
  while (frames[at] >= 0 && boxes[frames[at]].kernel) at--;
  return frames[at] >= 0 && !boxes[frames[at]].placeholder ? at : innermost;
}

/** @param {Selected} selected */
export function sumFunctions({ profile, entries: chosen, weight, samples }) {
  const { functions, functionOfBox, entries, paths: { frames, starts } } = profile;
  const [ownSamples, self, total] = [1, 2, 2].map(size => new Float64Array(size * functions.length));
  const countedFor = new Int32Array(functions.length).fill(-1); /* so that recursion counts once */
  for (let i = 0; i < chosen.length;) {
    const path = entries.path[chosen[i]];
    let now = 0;
    let base = 0;
    for (; i < chosen.length && entries.path[chosen[i]] === path; i++) {
      const entry = chosen[i];
      const owner = functionOfBox[frames[ownFrame(profile, entry)]];
      const side = entries.kind[entry] & IS_BASE ? 1 : 0;
      self[2 * owner + side] += weight[entry];
      if (side) {
        base += weight[entry];
      } else {
        now += weight[entry];
        ownSamples[owner] += samples[entry];
      }
    }
    for (let at = starts[path]; frames[at] >= 0; at++) {
      const owner = functionOfBox[frames[at]];
      if (countedFor[owner] === path) continue;
      countedFor[owner] = path;
      total[2 * owner] += now;
      total[2 * owner + 1] += base;
    }
  }
  return listSums(functions, ownSamples, self, total);
}

/** @param {Selected} selected */
export function sumLines({ profile: { lines, entries }, entries: chosen, weight, samples }) {
  const [ownSamples, self] = [1, 2].map(size => new Float64Array(size * lines.length));
  for (const entry of chosen) {
    const side = entries.kind[entry] & IS_BASE ? 1 : 0;
    self[2 * entries.line[entry] + side] += weight[entry];
    if (!side) ownSamples[entries.line[entry]] += samples[entry];
  }
  return listSums(lines, ownSamples, self, self).filter(sum => sum.label.file);
}

/**
 * The weights of the stacks that have a matching frame.
 * @param {Selected} selected
 * @param {boolean[]} matches by function
 */
export function sumMatching({ profile, entries: chosen, weight }, matches) {
  const { entries, paths: { frames, starts } } = profile;
  const isMatch = Uint8Array.from(profile.functionOfBox, owner => Number(matches[owner]));
  const sums = [0, 0];
  for (const entry of chosen) {
    let at = starts[entries.path[entry]];
    while (frames[at] >= 0 && !isMatch[frames[at]]) at++;
    if (frames[at] >= 0) sums[entries.kind[entry] & IS_BASE ? 1 : 0] += weight[entry];
  }
  return sums;
}
