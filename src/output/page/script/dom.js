/* Making elements. Text from the profile reaches the page only as text nodes, attributes and fillText. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function found(id, kind) {
  const existing = document.getElementById(id);
  if (!(existing instanceof kind)) throw new Error(`the page lacks ${id}`);
  return existing;
}

/** @param {string} id */
export function byId(id) {
  return found(id, HTMLElement);
}

/** @param {string} text */
export function note(text) {
  return element("p", { className: "note" }, text);
}

/**
 * Sizes a canvas for the screen's density, which also clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
