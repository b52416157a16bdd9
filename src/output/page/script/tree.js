/*
 * The selected stacks, merged in one direction. A box knows the entries that pass through it and where in their paths
 * it is, and finds its children only when they are asked for. So the cost follows what can be seen.
 */
import { IS_BASE, IS_WAIT } from "./data.js";

/**
 * @typedef {import("./data.js").Label} Label
 * @typedef {import("./selection.js").Selected} Selected
 *
 * @typedef {object} Box
 * @property {string} key It tells a box from its siblings, whatever is selected.
 * @property {Label} label
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number[]} weight by side, as is the next
 * @property {number[]} samples
 * @property {number} waiting
 * @property {Int32Array} items pairs of an entry and the place of this box's frame
 * @property {Box[] | null} children
 */

/**
 * @param {string} name
 * @returns {Label}
 */
function placeholderLabel(name) {
  return { name, object: "", file: "", line: 0, evidence: "", reason: "", kernel: false, inlined: false, placeholder: true, owner: -1 };
}

export class CallTree {
  /**
   * @param {Selected} selected
   * @param {string} view as the page's list of graphs has them
   * @param {number} subject the function, for callers and callees
   */
  constructor(selected, view, subject) {
    const { profile } = selected;
    this.selected = selected;
    this.step = view === "inverted" || view === "callers" ? -1 : 1;
    this.isOfFunction = view === "callers" || view === "callees";
    this.labels = this.isOfFunction ? profile.functions : profile.boxes;
    this.slots = new Int32Array(Math.max(this.labels.length, profile.threads.length)).fill(-1);
    const label = this.isOfFunction ? profile.functions[subject] : placeholderLabel("all");
    /** @type {Box} */
    this.root = this.makeBox("", label, null, this.rootItems(subject));
    /* Two builds of a program often differ in name, and two runs always in their pids. */
    if (this.step > 0 && !this.isOfFunction && !profile.comparing) this.root.children = this.splitByTask(view === "merged");
  }

  /** @param {number} subject */
  rootItems(subject) {
    const { entries, functionOfBox, paths: { frames, starts } } = this.selected.profile;
    const items = new Int32Array(2 * this.selected.entries.length);
    let count = 0;
    for (const entry of this.selected.entries) {
      const path = entries.path[entry];
      let at = this.step > 0 ? starts[path] - 1 : starts[path + 1] - 1;
      if (this.isOfFunction) {
        do at += this.step; while (frames[at] >= 0 && functionOfBox[frames[at]] !== subject);
        if (frames[at] < 0) continue;
      }
      items[count++] = entry;
      items[count++] = at;
    }
    return items.subarray(0, count);
  }

  /**
   * @param {string} key
   * @param {Label} label
   * @param {Box | null} parent
   * @param {Int32Array} items
   * @returns {Box}
   */
  makeBox(key, label, parent, items) {
    const { weight: weights, samples: counts, profile: { entries: { kind } } } = this.selected;
    let now = 0, base = 0, nowSamples = 0, baseSamples = 0, waiting = 0;
    for (let i = 0; i < items.length; i += 2) {
      const entry = items[i];
      if (kind[entry] & IS_BASE) {
        base += weights[entry];
        baseSamples += counts[entry];
      } else {
        now += weights[entry];
        nowSamples += counts[entry];
        if (kind[entry] & IS_WAIT) waiting += weights[entry];
      }
    }
    const depth = parent ? parent.depth + 1 : 0;
    return { key, label, parent, depth, weight: [now, base], samples: [nowSamples, baseSamples], waiting, items, children: null };
  }

  /**
   * Gives a box for each key, by name.
   * @param {Box} parent
   * @param {Int32Array} items
   * @param {Int32Array} keys of each item: an index into the labels, or -1 to leave it out
   * @param {Label[]} labels
   */
  split(parent, items, keys, labels) {
    const { slots } = this;
    /** @type {number[][]} */
    const [seen, ends] = [[], []];
    for (let i = 0; i < keys.length; i++) {
      const key = keys[i];
      if (key < 0) continue;
      if (slots[key] < 0) {
        slots[key] = seen.push(key) - 1;
        ends.push(0);
      }
      ends[slots[key]] += 2;
    }
    let size = 0;
    const next = ends.map(count => (size += count) - count);
    const sorted = new Int32Array(size);
    for (let i = 0; i < keys.length; i++) {
      if (keys[i] < 0) continue;
      const at = (next[slots[keys[i]]] += 2) - 2;
      sorted[at] = items[2 * i];
      sorted[at + 1] = items[2 * i + 1];
    }
    const boxes = seen.map((key, i) => {
      slots[key] = -1;
      return this.makeBox(String(key), labels[key], parent, sorted.subarray(next[i] - ends[i], next[i]));
    });
    return boxes.sort(({ label: a }, { label: b }) => a.name < b.name ? -1 : a.name > b.name ? 1 : a.line - b.line);
  }

  /** @param {boolean} mergesByName */
  splitByTask(mergesByName) {
    const { threads, processes, entries } = this.selected.profile;
    const names = threads.map(({ name, process }) => mergesByName ? name : `${name} ${processes[process].id}`);
    const numbers = new Map([...new Set(names)].map((name, i) => [name, i]));
    const keyOfThread = names.map(name => numbers.get(name) ?? -1);
    const keys = this.selected.entries.map(entry => keyOfThread[entries.thread[entry]]);
    return this.split(this.root, this.root.items, keys, [...numbers.keys()].map(placeholderLabel));
  }

  /**
   * Around one function, a function that calls itself stands once.
   * @param {Box} box
   */
  childrenOf(box) {
    if (box.children) return box.children;
    const { step, isOfFunction, selected: { profile: { functionOfBox, paths: { frames } } } } = this;
    const items = box.items.slice();
    const keys = new Int32Array(items.length / 2);
    for (let i = 0; i < keys.length; i++) {
      let at = items[2 * i + 1] + step;
      while (isOfFunction && frames[at] >= 0 && functionOfBox[frames[at]] === box.label.owner) at += step;
      items[2 * i + 1] = at;
      keys[i] = isOfFunction && frames[at] >= 0 ? functionOfBox[frames[at]] : frames[at];
    }
    return box.children = this.split(box, items, keys, this.labels);
  }

  /**
   * The deepest box that the selection still has on the way to one.
   * @param {string} zoom
   */
  find(zoom) {
    let box = this.root;
    for (const key of zoom ? zoom.split(".") : []) {
      const child = this.childrenOf(box).find(candidate => candidate.key === key);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

/** @param {Box} box */
export function zoomOf(box) {
  const keys = [];
  for (let at = box; at.parent; at = at.parent) keys.push(at.key);
  return keys.reverse().join(".");
}
