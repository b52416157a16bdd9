/* Searching the names of frames. Threads and markers are no frames. */
import { shareOf, sumMatching } from "./selection.js";
import { percent } from "./words.js";

/**
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
function matcherFor(query) {
  const pattern = /^\/(.+)\/$/.exec(query);
  const expression = pattern && new RegExp(pattern[1]);
  const text = query.toLowerCase();
  return name => expression ? expression.test(name) : name.toLowerCase().includes(text);
}

/**
 * The matches are by function, and null where nothing is searched for.
 * @param {import("./selection.js").Selected} selected
 * @param {string} query
 * @param {number} side
 * @returns {{matches: boolean[] | null, message: string}}
 */
export function search(selected, query, side) {
  if (!query) return { matches: null, message: "" };
  let matcher = matcherFor("");
  try {
    matcher = matcherFor(query);
  } catch (error) {
    return { matches: null, message: error instanceof Error ? error.message : String(error) };
  }
  const matches = selected.profile.functions.map(label => !label.placeholder && matcher(label.name));
  const weights = sumMatching(selected, matches);
  return { matches, message: weights.some(Boolean) ? `${percent(shareOf(selected, weights, side))} matched` : "No frame matches" };
}
