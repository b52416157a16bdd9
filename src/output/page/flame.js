"use strict";
/* The flame graph, with its root at the top. Only boxes wide enough to see are laid out, and only rows in view drawn. */

const ROW_HEIGHT = 20;
const NARROWEST_BOX = 0.3;
const NARROWEST_CAPTION = 28;
const CAPTION_PADDING = 4;
const CAPTION_FONT = '11.5px ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace';
const CAPTION_COLOUR = "#16191d";

/* Hue, saturation and lightness. */
const PALETTE = {
  function: [32, 92, 69],
  inlined: [50, 88, 76],
  kernel: [165, 48, 66],
  "kernel, inlined": [150, 48, 80],
  unnamed: [220, 6, 72],
  truncated: [355, 80, 78],
  thread: [218, 32, 86],
};
const CHANGE_PALETTE = { grew: [4, 88, 66], unchanged: [220, 0, 90], shrank: [214, 88, 66] };
const MATCH_COLOUR = [288, 85, 78];

function hsl([hue, saturation, lightness]) {
  return `hsl(${hue} ${saturation}% ${lightness}%)`;
}

function kindOf(label) {
  if (label.placeholder) return label.name === "[truncated]" ? "truncated" : "thread";
  if (label.reason) return "unnamed";
  if (label.kernel) return label.inlined ? "kernel, inlined" : "kernel";
  return label.inlined ? "inlined" : "function";
}

/* A name always gets the same shade of its kind's colour, which tells neighbours apart. */
function colourOfLabel(label) {
  let hash = 0;
  for (let i = 0; i < Math.min(label.name.length, 64); i++) hash = (hash * 31 + label.name.charCodeAt(i)) % 1009;
  const [hue, saturation, lightness] = PALETTE[kindOf(label)];
  const shade = label.placeholder ? 0 : hash % 11 - 5;
  return hsl([hue + shade, saturation, lightness + shade / 2]);
}

/* `amount` runs from -1 to 1. */
function colourOfChange(amount) {
  const [hue, saturation, lightness] = amount > 0 ? CHANGE_PALETTE.grew : CHANGE_PALETTE.shrank;
  const palest = CHANGE_PALETTE.unchanged[2];
  const strength = Math.sqrt(Math.abs(amount));
  return hsl([hue, saturation * Math.min(1, 2 * strength), palest - (palest - lightness) * strength]);
}

class FlameGraph {
  /* `onHover` gets a node, or -1, and the mouse event. */
  constructor(scroller, profile, { onHover, onZoom }) {
    Object.assign(this, { scroller, profile, onZoom, matches: null, rows: [] });
    this.canvas = scroller.querySelector("canvas");
    this.canvas.addEventListener("mousemove", event => {
      const node = this.nodeAt(event);
      this.canvas.style.cursor = node < 0 ? "" : "pointer";
      onHover(node, event);
    });
    this.canvas.addEventListener("mouseleave", event => onHover(-1, event));
    this.canvas.addEventListener("click", event => {
      if (this.nodeAt(event) >= 0) this.zoom(this.nodeAt(event));
    });
    scroller.addEventListener("scroll", () => this.draw());
    window.addEventListener("resize", () => this.layOut());
  }

  show(tree, side) {
    Object.assign(this, { tree, side, largestChange: 1 });
    for (let node = 0; this.profile.comparing && node < tree.count; node++)
      this.largestChange = Math.max(this.largestChange, Math.abs(changeOf(tree, node)));
    this.zoom(0);
  }

  zoom(node) {
    this.focus = node;
    this.layOut();
    this.onZoom(node);
  }

  /* `matches` has a flag for each label, or is null. */
  highlight(matches) {
    this.matches = matches;
    this.draw();
  }

  /* Positions are fractions of the width, so that a scroll bar can come and go. */
  layOut() {
    const { depth, parent, end } = this.tree;
    const weight = this.tree.weight[this.side];
    const narrowest = NARROWEST_BOX / Math.max(this.scroller.clientWidth, 1);
    this.rows = [];
    for (let node = this.focus; node > 0;) {
      node = parent[node];
      this.rows[depth[node]] = [{ node, x: 0, width: 1 }];
    }
    const pending = [{ node: this.focus, x: 0, width: 1 }];
    for (const box of pending) {
      (this.rows[depth[box.node]] ??= []).push(box);
      for (let node = box.node + 1, x = box.x; node < end[box.node]; node = end[node]) {
        const width = weight[node] / weight[this.focus];
        if (width >= narrowest) pending.push({ node, x, width });
        x += width;
      }
    }
    this.canvas.parentElement.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.draw();
  }

  nodeAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] ?? [];
    const x = offsetX / this.scroller.clientWidth;
    return row.find(box => x >= box.x && x < box.x + box.width)?.node ?? -1;
  }

  colourOf(node) {
    const number = this.tree.label[node];
    const label = this.profile.labels[number];
    if (this.matches?.[number]) return hsl(MATCH_COLOUR);
    if (this.profile.comparing) return colourOfChange(changeOf(this.tree, node) / this.largestChange);
    return label.colour ??= colourOfLabel(label);
  }

  /* Where colour shows the change, the caption marks the kind of frame. */
  captionOf(node, room) {
    const label = this.profile.labels[this.tree.label[node]];
    const marks = this.profile.comparing ? (label.kernel ? " [k]" : "") + (label.inlined ? " [i]" : "") : "";
    const caption = label.name + marks + (label.place && ` ${label.place.split("/").pop()}`);
    return caption.length <= room ? caption : `${caption.slice(0, room - 1)}\u2026`;
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    Object.assign(this.canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: CAPTION_FONT, textBaseline: "middle" });
    const letterWidth = context.measureText("m").width;
    const lastRow = Math.min(this.rows.length, (scrollTop + clientHeight) / ROW_HEIGHT);
    for (let row = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT)); row < lastRow; row++) {
      const y = row * ROW_HEIGHT - scrollTop;
      context.globalAlpha = row < this.tree.depth[this.focus] ? 0.55 : 1;
      for (const box of this.rows[row]) {
        const [x, width] = [box.x * clientWidth, box.width * clientWidth];
        context.fillStyle = this.colourOf(box.node);
        context.fillRect(x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
        if (width < NARROWEST_CAPTION) continue;
        const room = Math.floor((width - 2 * CAPTION_PADDING) / letterWidth);
        context.fillStyle = CAPTION_COLOUR;
        context.fillText(this.captionOf(box.node, room), x + CAPTION_PADDING, y + ROW_HEIGHT / 2, width);
      }
    }
  }
}
