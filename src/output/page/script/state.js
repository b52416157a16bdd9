/* All that the reader has chosen. It lives in the address, so that Back, a reload and a copied link show the same. */

const DEFAULT_STATE = {
  event: 0,
  since: 0, /* seconds from the start */
  until: Infinity,
  process: -1,
  thread: -1,
  widths: 0,
  view: "",
  zoom: "", /* the keys of the boxes from the top down, joined by dots */
  search: "",
  chosen: -1, /* a function */
  tab: "functions",
};

/** @typedef {typeof DEFAULT_STATE} State */

/** @returns {State} */
export function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  return /** @type {State} */ (Object.fromEntries(Object.entries(DEFAULT_STATE).map(([key, usual]) => {
    const text = given.get(key);
    const value = typeof usual === "number" ? Number(text) : text;
    return [key, text === null || Number.isNaN(value) ? usual : value];
  })));
}

/**
 * @param {State} state
 * @param {boolean} isStep Back comes here, as it need not for each letter of a search.
 */
export function writeState(state, isStep) {
  const usual = new Map(Object.entries(DEFAULT_STATE));
  const changed = Object.entries(state).filter(([key, value]) => value !== usual.get(key));
  const hash = new URLSearchParams(changed.map(([key, value]) => [key, String(value)])).toString();
  if (hash !== location.hash.slice(1)) history[isStep ? "pushState" : "replaceState"](null, "", `#${hash}`);
}
