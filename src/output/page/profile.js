"use strict";
/* Reads the data that html.c writes. Text from it reaches the page only through textContent and fillText. */

const NEW = 0;
const BASE = 1;
const LABEL_FIELDS = 7;
const LABEL_KERNEL = 1;
const LABEL_INLINED = 2;
const LABEL_PLACEHOLDER = 4;

function readLabel(strings, [name, object, file, line, flags, evidence, reason]) {
  return {
    name: strings[name],
    object: strings[object],
    place: strings[file] ? `${strings[file]}:${line}` : "",
    evidence: strings[evidence],
    reason: strings[reason],
    kernel: Boolean(flags & LABEL_KERNEL),
    inlined: Boolean(flags & LABEL_INLINED),
    placeholder: Boolean(flags & LABEL_PLACEHOLDER),
  };
}

function readRow(strings, fields) {
  const [samples, self, total, baseSelf, baseTotal] = fields.slice(LABEL_FIELDS);
  const label = readLabel(strings, fields);
  return { label, samples, self, total, selfChange: self - baseSelf, totalChange: total - baseTotal };
}

/*
 * `nodes` is flat and in preorder: depth, label, and for each side the samples and weight that end there.
 * The tree is typed arrays, so that millions of nodes load at once. Node 0 is the whole; the descendants of node n
 * are those from n + 1 up to end[n].
 */
function readTree(nodes, sideCount, wholeLabel) {
  const stride = 2 + 2 * sideCount;
  const count = nodes.length / stride + 1;
  const perSide = () => Array.from({ length: sideCount }, () => new Float64Array(count));
  const [depth, label, parent, end] = Array.from({ length: 4 }, () => new Int32Array(count));
  const tree = { count, depth, label, parent, end, samples: perSide(), weight: perSide() };
  const lastAtDepth = [0];
  label[0] = wholeLabel;
  for (let node = 1, at = 0; node < count; node++, at += stride) {
    depth[node] = nodes[at] + 1;
    label[node] = nodes[at + 1];
    parent[node] = lastAtDepth[nodes[at]];
    lastAtDepth[depth[node]] = node;
    for (let side = 0; side < sideCount; side++) {
      tree.samples[side][node] = nodes[at + 2 + 2 * side];
      tree.weight[side][node] = nodes[at + 3 + 2 * side];
    }
  }
  end[0] = count;
  for (let node = count - 1; node > 0; node--) {
    end[node] ||= node + 1;
    end[parent[node]] ||= end[node];
    for (let side = 0; side < sideCount; side++) {
      tree.samples[side][parent[node]] += tree.samples[side][node];
      tree.weight[side][parent[node]] += tree.weight[side][node];
    }
  }
  return tree;
}

function readProfile(json) {
  const { sides, events, labels, strings } = JSON.parse(json);
  const whole = { name: "all", object: "", place: "", placeholder: true };
  const readRows = rows => rows.map(row => readRow(strings, row));
  if (events.length === 0) events.push({ name: "", nodes: [], functions: [], lines: [] });
  return {
    sides,
    comparing: sides.length > 1,
    labels: [...labels.map(label => readLabel(strings, label)), whole],
    events: events.map(event => ({
      name: event.name,
      tree: readTree(event.nodes, sides.length, labels.length),
      functions: readRows(event.functions),
      lines: readRows(event.lines),
    })),
  };
}

/* In percent of the whole. */
function shareOf(tree, node, side) {
  return 100 * tree.weight[side][node] / (tree.weight[side][0] || 1);
}

function changeOf(tree, node) {
  return shareOf(tree, node, NEW) - shareOf(tree, node, BASE);
}

/* The share of the stacks that have a matching frame; each counts once. */
function matchedShare(tree, side, matches) {
  let share = 0;
  for (let node = 1; node < tree.count;) {
    if (matches[tree.label[node]]) {
      share += shareOf(tree, node, side);
      node = tree.end[node];
    } else {
      node++;
    }
  }
  return share;
}
