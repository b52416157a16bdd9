/* The flame graph, with its root at the top. Only boxes wide enough to see are laid out, and only as far as is scrolled. */
import { MATCH_COLOUR, colourOfChange, colourOfLabel, hsl } from "./colours.js";
import { found, freshContext } from "./dom.js";
import { changeOf } from "./selection.js";
import { fileName, shortName } from "./words.js";

/**
 * @typedef {import("./tree.js").Box} Box
 * @typedef {{box: Box, x: number, width: number}} Placed In fractions of the width, so that a scroll bar can come and go.
 * @typedef {{hover(box: Box | null, event: MouseEvent): void, move(box: Box): void, zoom(box: Box): void,
 *            choose(box: Box): void}} GraphListener
 */

const ROW_HEIGHT = 20;
const ROWS_AHEAD = 4;
const NARROWEST_BOX = 0.5;
const NARROWEST_CAPTION = 28;
const CAPTION_PADDING = 4;
const CAPTION_FONT = '11.5px ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace';
const CAPTION_COLOUR = "#16191d";

export class FlameGraph {
  /** @param {GraphListener} listener */
  constructor(listener) {
    this.listener = listener;
    this.scroller = found("graph", HTMLElement);
    this.canvas = found("flame", HTMLCanvasElement);
    /** @type {import("./tree.js").CallTree | null} */
    this.tree = null;
    /** @type {Placed[][]} */
    this.rows = [];
    /** @type {Box | null} */
    this.focus = null;
    /** @type {Box | null} Where the keyboard is. */
    this.cursor = null;
    /** @type {boolean[] | null} By function. */
    this.matches = null;
    this.chosen = -1;
    this.side = 0;
    this.largestChange = 1;
    this.canvas.addEventListener("mousemove", event => {
      this.canvas.style.cursor = this.boxAt(event) ? "pointer" : "";
      listener.hover(this.boxAt(event), event);
    });
    this.canvas.addEventListener("mouseleave", event => listener.hover(null, event));
    this.canvas.addEventListener("click", event => {
      const box = this.boxAt(event);
      if (box) listener.zoom(box);
    });
    this.scroller.addEventListener("keydown", event => this.handleKey(event));
    for (const name of ["scroll", "focus", "blur"]) this.scroller.addEventListener(name, () => this.draw());
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.scroller);
  }

  /**
   * @param {import("./tree.js").CallTree} tree
   * @param {Box} focus
   * @param {number} side whose weights give the widths
   */
  show(tree, focus, side) {
    if (tree === this.tree && focus === this.focus && side === this.side) return;
    Object.assign(this, { tree, focus, side, cursor: focus, largestChange: 1, rows: [] });
    for (let /** @type {Box | null} */ box = focus; box; box = box.parent) this.rows[box.depth] = [{ box, x: 0, width: 1 }];
    const top = focus.depth * ROW_HEIGHT;
    this.layOutTo(top + innerHeight / 2);
    this.scrollTo(focus);
  }

  /** @param {number} bottom in pixels */
  layOutTo(bottom) {
    const { tree, focus, rows } = this;
    if (!tree || !focus) return;
    const narrowest = NARROWEST_BOX / Math.max(this.scroller.clientWidth, 1);
    while (rows[rows.length - 1].length && rows.length < Math.max(bottom / ROW_HEIGHT, focus.depth) + ROWS_AHEAD) {
      /** @type {Placed[]} */
      const row = [];
      for (let { box: parent, x } of rows[rows.length - 1]) {
        for (const box of tree.childrenOf(parent)) {
          const width = box.weight[this.side] / focus.weight[this.side];
          if (width >= narrowest) row.push({ box, x, width });
          this.largestChange = Math.max(this.largestChange, Math.abs(changeOf(tree.selected, box.weight)));
          x += width;
        }
      }
      rows.push(row);
    }
    const count = rows.length - Number(rows[rows.length - 1].length === 0);
    /** @type {HTMLElement} */ (this.canvas.parentElement).style.height = `${count * ROW_HEIGHT}px`;
  }

  /** @param {Box} box */
  scrollTo(box) {
    const { scroller } = this;
    const top = box.depth * ROW_HEIGHT;
    this.layOutTo(top + scroller.clientHeight);
    if (top < scroller.scrollTop || top + 2 * ROW_HEIGHT > scroller.scrollTop + scroller.clientHeight)
      scroller.scrollTop = top - scroller.clientHeight / 3;
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] ?? [];
    const x = offsetX / this.scroller.clientWidth;
    return row.find(placed => x >= placed.x && x < placed.x + placed.width)?.box ?? null;
  }

  /**
   * @param {Box} cursor
   * @param {string} key
   */
  neighbourOf(cursor, key) {
    const row = this.rows[cursor.depth].map(placed => placed.box);
    if (key === "ArrowUp") return cursor.parent;
    if (key !== "ArrowDown") return row[row.indexOf(cursor) + (key === "ArrowLeft" ? -1 : 1)];
    const children = (this.rows[cursor.depth + 1] ?? []).filter(placed => placed.box.parent === cursor);
    return children.sort((a, b) => b.width - a.width)[0]?.box;
  }

  /** @param {KeyboardEvent} event */
  handleKey(event) {
    const { cursor, focus, listener } = this;
    if (!cursor || !focus || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key.startsWith("Arrow")) {
      this.cursor = this.neighbourOf(cursor, event.key) ?? cursor;
      this.scrollTo(this.cursor);
      listener.move(this.cursor);
      this.draw();
    } else if (event.key === "Enter") {
      listener.zoom(cursor);
    } else if (event.key === "Backspace") {
      listener.zoom(focus.parent ?? focus);
    } else if (event.key === " ") {
      listener.choose(cursor);
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * Where colour shows the change, the caption marks the kind of frame. A name that is too long loses its scopes first.
   * @param {import("./data.js").Label} label
   * @param {number} room in letters
   */
  captionOf(label, room) {
    const marks = this.tree?.selected.profile.comparing ? (label.kernel ? " [k]" : "") + (label.inlined ? " [i]" : "") : "";
    let caption = shortName(label.name) + marks + (label.file && ` ${fileName(label.file)}:${label.line}`);
    while (caption.length > room && /^[^ ]*::/.test(caption)) caption = caption.slice(caption.indexOf("::") + 2);
    return caption.length <= room ? caption : `${caption.slice(0, room - 1)}\u2026`;
  }

  /**
   * The part of a box that is waits has a colour of its own.
   * @param {CanvasRenderingContext2D} context
   * @param {import("./selection.js").Selected} selected
   * @param {Box} box
   * @param {[number, number, number, number]} area
   */
  paint(context, selected, box, [x, y, width, height]) {
    const isMatch = this.matches?.[box.label.owner];
    const { comparing } = selected.profile;
    context.fillStyle = isMatch ? hsl(MATCH_COLOUR)
      : comparing ? colourOfChange(changeOf(selected, box.weight) / this.largestChange) : colourOfLabel(box.label);
    context.fillRect(x, y, width, height);
    if (box.waiting && !isMatch && !comparing && !box.label.placeholder) {
      context.fillStyle = colourOfLabel(box.label, "waiting");
      context.fillRect(x + width, y, -width * box.waiting / box.weight[0], height);
    }
    const isCursor = box === this.cursor && this.scroller.matches(":focus-visible");
    if (isCursor || (this.chosen >= 0 && box.label.owner === this.chosen)) {
      Object.assign(context, { strokeStyle: CAPTION_COLOUR, lineWidth: isCursor ? 3 : 1 });
      context.strokeRect(x + 0.5, y + 0.5, width - 1, height - 1);
    }
  }

  draw() {
    const { tree, focus } = this;
    if (!tree || !focus) return;
    this.layOutTo(this.scroller.scrollTop + this.scroller.clientHeight);
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    Object.assign(this.canvas.style, { width: `${clientWidth}px`, height: `${clientHeight}px` });
    const context = Object.assign(freshContext(this.canvas, clientWidth, clientHeight), { font: CAPTION_FONT, textBaseline: "middle" });
    const letterWidth = context.measureText("m").width;
    const lastRow = Math.min(this.rows.length, (scrollTop + clientHeight) / ROW_HEIGHT);
    for (let row = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT)); row < lastRow; row++) {
      const y = row * ROW_HEIGHT - scrollTop;
      context.globalAlpha = row < focus.depth ? 0.55 : 1;
      for (const placed of this.rows[row]) {
        const [x, width] = [placed.x * clientWidth, placed.width * clientWidth];
        this.paint(context, tree.selected, placed.box, [x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1]);
        if (width < NARROWEST_CAPTION) continue;
        const room = Math.floor((width - 2 * CAPTION_PADDING) / letterWidth);
        context.fillStyle = CAPTION_COLOUR;
        context.fillText(this.captionOf(placed.box.label, room), x + CAPTION_PADDING, y + ROW_HEIGHT / 2, width);
      }
    }
  }
}
