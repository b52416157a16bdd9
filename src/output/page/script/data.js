/* Reads what html.c, code.c and samples.c write. */

/**
 * @typedef {object} Label A box of the graph, a function or a line.
 * @property {string} name
 * @property {string} object
 * @property {string} file
 * @property {number} line
 * @property {string} evidence
 * @property {string} reason
 * @property {boolean} kernel
 * @property {boolean} inlined
 * @property {boolean} placeholder It is no code.
 * @property {number} owner The number of its function.
 *
 * @typedef {{name: string, time: string, amountsCompare: boolean, isOfWholeRuns: boolean}} SampledEvent
 * @typedef {{inputs: string[], isDamaged: boolean, findings: [string, string][]}} Side
 * @typedef {{name: string, id: number, process: number}} Task
 * @typedef {{path: string, remark: string, lines: [number, number, number, string][]}} SourceFile
 * @typedef {[number, number, number, string, string, string, string]} Instruction
 * @typedef {{name: string, object: string, event: number, remark: string, files: SourceFile[],
 *            instructions: Instruction[]}} Code
 * @typedef {Awaited<ReturnType<typeof readProfile>>} Profile
 */

export const NEW = 0;
export const BASE = 1;
export const TRUNCATED = "[truncated]";
/* The bits of an entry's kind. Its event is above them. */
export const IS_WAIT = 1;
export const IS_BASE = 2;
export const EVENT_SHIFT = 2;

/**
 * @param {string[]} strings
 * @param {number[]} fields
 * @returns {Label}
 */
function readLabel(strings, [name, object, file, line, flags, evidence, reason, owner]) {
  return {
    name: strings[name],
    object: strings[object],
    file: strings[file],
    line,
    evidence: strings[evidence],
    reason: strings[reason],
    kernel: Boolean(flags & 1),
    inlined: Boolean(flags & 2),
    placeholder: Boolean(flags & 4),
    owner,
  };
}

/** @param {string} text */
function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

/** @param {Uint8Array} bytes */
async function gunzip(bytes) {
  const stream = /** @type {ReadableStream<Uint8Array>} */ (new Response(bytes).body);
  return new Uint8Array(await new Response(stream.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer());
}

class ColumnReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /**
   * @template {Int32Array | Float64Array} Column
   * @param {Column} column
   */
  fill(column, isSigned = false) {
    const { bytes } = this;
    let { at } = this;
    for (let i = 0; i < column.length; i++) {
      let value = 0;
      let scale = 1;
      let byte = 128;
      for (; byte & 128; scale *= 128) {
        byte = bytes[at++];
        value += (byte & 127) * scale;
      }
      column[i] = isSigned && byte & 64 ? value - scale : value;
    }
    this.at = at;
    return column;
  }

  /** @param {number} count */
  integers(count) {
    return this.fill(new Int32Array(count));
  }
}

/**
 * All paths in one array, from the root, each with -1 before and after it.
 * @param {ColumnReader} reader
 * @param {number} count
 */
function readPaths(reader, count) {
  const [shared, added] = [reader.integers(count), reader.integers(count)];
  const addedBoxes = reader.integers(added.reduce((sum, length) => sum + length, 0));
  const frames = new Int32Array(shared.reduce((sum, length) => sum + length, addedBoxes.length + count + 1));
  const starts = new Int32Array(count + 1);
  frames[0] = -1;
  starts[0] = 1;
  for (let path = 0, next = 0; path < count; path++) {
    let at = starts[path];
    if (shared[path]) frames.copyWithin(at, starts[path - 1], starts[path - 1] + shared[path]);
    at += shared[path];
    for (const end = next + added[path]; next < end;) frames[at++] = addedBoxes[next++];
    frames[at] = -1;
    starts[path + 1] = at + 1;
  }
  return { frames, starts };
}

/**
 * Sorted by path, so that a pass over them goes through memory in order. `place` is where each has gone.
 * @param {ColumnReader} reader
 * @param {number} count
 * @param {number} pathCount
 */
function readEntries(reader, count, pathCount) {
  const columns = Array.from({ length: 4 }, () => reader.integers(count));
  const next = new Int32Array(pathCount + 1);
  for (const path of columns[2]) next[path + 1]++;
  for (let path = 0; path < pathCount; path++) next[path + 1] += next[path];
  const place = columns[2].map(path => next[path]++);
  const [kind, thread, path, line] = columns.map(column => {
    const sorted = new Int32Array(count);
    for (let i = 0; i < count; i++) sorted[place[i]] = column[i];
    return sorted;
  });
  return { count, kind, thread, path, line, place };
}

/**
 * @param {ColumnReader} reader
 * @param {number} count
 * @param {ReturnType<typeof readEntries>} entries
 * @param {number} tickNs
 */
function readRows(reader, count, entries, tickNs) {
  const time = reader.fill(new Float64Array(count), true);
  const entry = reader.integers(count);
  const samples = reader.integers(count);
  const weight = reader.fill(new Float64Array(count), true);
  const lastWeights = [0, 0];
  let endNs = 0;
  for (let row = 0, tick = 0, unseen = 0; row < count; row++) {
    time[row] = (tick += time[row]) * tickNs;
    entry[row] = entries.place[entry[row] ? entry[row] - 1 : unseen++];
    const isWait = entries.kind[entry[row]] & IS_WAIT;
    weight[row] = lastWeights[isWait] += weight[row];
    endNs = Math.max(endNs, time[row] + (isWait ? weight[row] : 0));
  }
  return { count, time, entry, samples, weight, endNs };
}

/** @param {string} json */
export async function readProfile(json) {
  const data = JSON.parse(json);
  /** @type {string[]} */
  const strings = data.strings;
  /** @type {(list: number[][]) => Label[]} A line at which no stack ends is a zero. */
  const readLabels = list => list.map(fields => fields && readLabel(strings, fields));
  /** @type {(list: number[][]) => Task[]} */
  const readTasks = list => list.map(([name, id, process], i) =>
    ({ name: strings[name] || "[unknown]", id, process: process ?? i }));
  const bytes = decodeBase64(data.columns);
  const reader = new ColumnReader(data.isPacked ? await gunzip(bytes) : bytes);
  const paths = readPaths(reader, data.pathCount);
  const entries = readEntries(reader, data.entryCount, data.pathCount);
  const boxes = readLabels(data.boxes);
  return {
    sides: /** @type {Side[]} */ (data.sides),
    comparing: data.sides.length > 1,
    selection: /** @type {string} */ (data.selection),
    events: /** @type {SampledEvent[]} */ (data.events.length ? data.events : [{ name: "", time: "" }]),
    code: /** @type {Code[]} */ (data.code),
    processes: readTasks(data.processes),
    threads: readTasks(data.threads),
    boxes,
    functionOfBox: Int32Array.from(boxes, box => box.owner),
    functions: readLabels(data.functions),
    lines: readLabels(data.lines),
    paths,
    entries,
    rows: readRows(reader, data.rowCount, entries, data.tickNs),
  };
}
