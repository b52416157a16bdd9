/* A hot function's source and instructions, with their shares of the whole profile. */
import { element } from "./dom.js";
import { fillShare } from "./table.js";
import { shortName } from "./words.js";

/**
 * @param {number} whole the event's weight
 * @param {number[]} weights self and total
 * @param {string[]} texts
 */
function listingLine(whole, weights, texts) {
  const cells = weights.map(weight => {
    const cell = element("td", { className: "number" });
    if (weights[1]) fillShare(cell, 100 * weight / whole);
    return cell;
  });
  const last = texts.length - 1;
  return element("tr", {}, ...cells, ...texts.map((text, i) => element("td", { className: i < last ? "number faint" : "" }, text)));
}

/**
 * @param {string} title
 * @param {string} remark
 * @param {string[]} headings
 * @param {() => HTMLElement[]} makeLines called when it is first opened
 * @param {boolean} open
 */
function listing(title, remark, headings, makeLines, open) {
  const body = element("tbody");
  const head = element("tr", {}, ...["Self", "Total", ...headings].map(text => element("th", { className: text && "number" }, text)));
  const details = element("details", { open }, element("summary", {}, title), element("p", { className: "faint" }, remark),
    element("div", { className: "listing", tabIndex: 0 }, element("table", {}, element("thead", {}, head), body)));
  const fill = () => {
    if (details.open && !body.firstChild) for (const line of makeLines()) body.append(line);
  };
  details.ontoggle = fill;
  fill();
  return details;
}

/**
 * @param {import("./data.js").Code} code
 * @param {number} whole
 */
export function listingsOf(code, whole) {
  const sources = code.files.map(({ path, remark, lines }, i) => listing(`Source: ${path}`, remark, ["Line", ""],
    () => lines.map(([self, total, number, text]) => listingLine(whole, [self, total], [String(number), text])), i === 0));
  const makeInstructions = () => code.instructions.map(([self, total, line, address, text, target, inlined]) =>
    listingLine(whole, [self, total], [line ? String(line) : "", address.slice("0x".length),
      text + (target && `  <${shortName(target)}>`) + (inlined && `  ; in ${shortName(inlined)}`)]));
  return code.instructions.length === 0 ? sources
    : [...sources, listing("Instructions", code.remark, ["Line", "Address", ""], makeInstructions, sources.length === 0)];
}
