/* A track for each process and thread, the busiest first. Dragging over them chooses a time. */
import { EVENT_SHIFT, IS_WAIT } from "./data.js";
import { byId, element, found, freshContext } from "./dom.js";
import { percent } from "./words.js";

/** @typedef {{name: string, process: number, thread: number, weight: number}} Track A process has the thread -1. */

const BINS = 800;
const LANE_HEIGHT = 20;
const TRACKS_AT_ONCE = 24;
const THREADS_AT_ONCE = 6;
const LEAST_DRAG = 3;

/**
 * Each process that has weight, and after it its threads if it has several.
 * @param {import("./data.js").Profile} profile
 * @param {Float64Array} threadWeight
 * @param {(process: number) => number} threadLimit
 */
export function listTracks({ processes, threads }, threadWeight, threadLimit) {
  const groups = processes.map(({ name, id }, process) =>
    ({ name: `${name} ${id}`, process, thread: -1, weight: 0, threads: /** @type {Track[]} */ ([]) }));
  threads.forEach(({ name, id, process }, thread) => {
    const weight = threadWeight[thread];
    groups[process].weight += weight;
    if (weight) groups[process].threads.push({ name: `${name} ${id}`, process, thread, weight });
  });
  /** @type {(a: Track, b: Track) => number} */
  const heavier = (a, b) => b.weight - a.weight;
  return groups.filter(group => group.weight).sort(heavier).flatMap(group =>
    group.threads.length > 1 ? [group, ...group.threads.sort(heavier).slice(0, threadLimit(group.process))] : [group]);
}

export class Timeline {
  /**
   * @param {import("./data.js").Profile} profile
   * @param {(changes: Partial<import("./state.js").State>) => void} change
   */
  constructor(profile, change) {
    this.profile = profile;
    this.change = change;
    this.seconds = profile.rows.endNs / 1e9;
    this.limit = TRACKS_AT_ONCE;
    /** @type {Map<string, HTMLElement>} */
    this.lanes = new Map();
    this.holder = byId("tracks");
    byId("timeline").hidden = profile.comparing || !this.seconds;
    this.inputs = [found("since", HTMLInputElement), found("until", HTMLInputElement)];
    this.inputs[0].placeholder = "0";
    this.inputs[1].placeholder = this.seconds.toFixed(3);
    for (const input of this.inputs)
      input.onchange = () => change({ since: Number(this.inputs[0].value), until: Number(this.inputs[1].value || Infinity) });
    byId("whole-time").onclick = () => change({ since: 0, until: Infinity });
    this.holder.onpointerdown = event => this.drag(event);
    if (this.seconds) this.showAxis();
  }

  showAxis() {
    const power = 10 ** Math.floor(Math.log10(this.seconds / 4));
    const step = power * ([5, 2].find(factor => power * factor <= this.seconds / 4) ?? 1);
    for (let time = 0; time < 0.93 * this.seconds; time += step) {
      const mark = byId("axis").appendChild(element("span", {}, `${Number(time.toPrecision(6))} s`));
      mark.style.left = `${100 * time / this.seconds}%`;
    }
  }

  /**
   * @param {number} since
   * @param {number} until
   */
  shade(since, until) {
    const { style } = this.holder;
    style.setProperty("--before", `${100 * Math.min(since / this.seconds, 1)}%`);
    style.setProperty("--after", `${100 * Math.max(1 - until / this.seconds, 0)}%`);
    style.setProperty("--edge", since || until < Infinity ? "1px" : "0");
  }

  /** @param {PointerEvent} start */
  drag(start) {
    const lane = start.target instanceof Element && start.target.closest(".lane");
    if (!lane || start.button) return;
    const { left, width } = lane.getBoundingClientRect();
    const digits = Math.min(6, Math.max(0, Math.ceil(-Math.log10(this.seconds / width))));
    /** @param {PointerEvent} event */
    const timeAt = event => Number((Math.max(0, event.clientX - left) / width * this.seconds).toFixed(digits));
    /** @param {PointerEvent} event */
    const rangeTo = event => Math.abs(event.clientX - start.clientX) < LEAST_DRAG ? { since: 0, until: Infinity }
      : { since: Math.min(timeAt(start), timeAt(event)), until: Math.max(timeAt(start), timeAt(event)) };
    this.holder.setPointerCapture(start.pointerId);
    this.holder.onpointermove = event => this.shade(rangeTo(event).since, rangeTo(event).until);
    this.holder.onpointerup = this.holder.onpointercancel = event => {
      this.holder.onpointermove = this.holder.onpointerup = this.holder.onpointercancel = null;
      this.change(event.type === "pointerup" ? rangeTo(event) : {});
    };
  }

  /**
   * For each track, the weights in each bin: those of running, and then those of waiting.
   * @param {Track[]} tracks
   * @param {number} event
   */
  bin(tracks, event) {
    const { rows, entries, threads } = this.profile;
    const bins = tracks.map(() => new Float64Array(2 * BINS));
    /** @type {Float64Array[][]} */
    const binsOfThread = threads.map(() => []);
    tracks.forEach((track, i) => threads.forEach(({ process }, thread) => {
      if (track.thread < 0 ? process === track.process : thread === track.thread) binsOfThread[thread].push(bins[i]);
    }));
    const binNs = (rows.endNs + 1) / BINS;
    for (let row = 0; row < rows.count; row++) {
      const kind = entries.kind[rows.entry[row]];
      if (kind >> EVENT_SHIFT !== event) continue;
      const [start, weight] = [rows.time[row], rows.weight[row]];
      for (const sums of binsOfThread[entries.thread[rows.entry[row]]]) {
        if (!(kind & IS_WAIT)) sums[Math.floor(start / binNs)] += weight;
        else for (let bin = Math.floor(start / binNs); bin * binNs < start + weight; bin++)
          sums[BINS + bin] += Math.min(start + weight, (bin + 1) * binNs) - Math.max(start, bin * binNs);
      }
    }
    return bins;
  }

  /** @param {Float64Array} bins */
  drawLane(bins) {
    const canvas = element("canvas");
    const context = freshContext(canvas, BINS, LANE_HEIGHT);
    const style = getComputedStyle(this.holder);
    const tallest = bins.slice(0, BINS).reduce((most, weight, bin) => Math.max(most, weight + bins[BINS + bin]), 1);
    for (const waits of [1, 0]) {
      context.fillStyle = style.getPropertyValue(waits ? "--waiting" : "--running");
      for (let bin = 0; bin < BINS; bin++) {
        const height = (LANE_HEIGHT - 2) * (bins[bin] + waits * bins[BINS + bin]) / tallest;
        if (bins[waits * BINS + bin]) context.fillRect(bin, LANE_HEIGHT, 1, -Math.max(height, 1));
      }
    }
    return element("div", { className: "lane" }, canvas);
  }

  /**
   * A lane does not depend on what is chosen, so it is drawn once.
   * @param {Track[]} tracks
   * @param {number} event
   */
  lanesOf(tracks, event) {
    const { lanes } = this;
    /** @param {Track} track */
    const keyOf = track => [event, track.process, track.thread].join();
    const missing = tracks.filter(track => !lanes.has(keyOf(track)));
    if (missing.length) this.bin(missing, event).forEach((bins, i) => lanes.set(keyOf(missing[i]), this.drawLane(bins)));
    return tracks.map(track => lanes.get(keyOf(track)) ?? "");
  }

  /**
   * @param {import("./selection.js").Selected} selected
   * @param {import("./state.js").State} state
   */
  show(selected, state) {
    if (byId("timeline").hidden) return;
    this.inputs[0].value = state.since ? String(state.since) : "";
    this.inputs[1].value = state.until < Infinity ? String(state.until) : "";
    found("whole-time", HTMLButtonElement).disabled = !state.since && state.until === Infinity;
    const isAlone = this.profile.processes.length === 1;
    const all = listTracks(this.profile, selected.threadWeight, process => isAlone || process === state.process ? Infinity : THREADS_AT_ONCE);
    const tracks = all.slice(0, this.limit);
    const whole = selected.threadWeight.reduce((sum, weight) => sum + weight, 0);
    const lanes = this.lanesOf(tracks, state.event);
    const focused = this.holder.contains(document.activeElement) && document.activeElement?.id;
    const onclick = () => {
      this.limit *= 4;
      this.show(selected, state);
    };
    this.holder.replaceChildren(...tracks.map(({ name, process, thread, weight }, i) => {
      const isChosen = process === state.process && thread === state.thread;
      const choose = () => this.change(isChosen ? { process: -1, thread: -1 } : { process, thread });
      const button = element("button", { id: `track${process},${thread}`, className: thread < 0 ? "" : "thread", title: name, onclick: choose }, name);
      button.setAttribute("aria-pressed", String(isChosen));
      return element("div", { className: "track" }, button, element("span", {}, percent(100 * weight / whole)), lanes[i]);
    }), element("button", { id: "more-tracks", className: "more", onclick, hidden: all.length <= this.limit }, `Show more of the ${all.length} tracks`));
    if (focused) document.getElementById(focused)?.focus();
  }
}
