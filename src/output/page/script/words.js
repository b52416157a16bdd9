/* Numbers and names as the page spells them. */

/** @param {number} share in percent */
export function percent(share) {
  return `${share.toFixed(2)}%`;
}

/**
 * @param {number} change
 * @param {string} text its size
 */
function signed(change, text) {
  return (change < 0 && /[1-9]/.test(text) ? "-" : "+") + text;
}

/** @param {number} change of a share */
export function points(change) {
  return signed(change, Math.abs(change).toFixed(2));
}

/** @param {number} count */
export function samplesText(count) {
  return `${count.toLocaleString("en")} sample${count === 1 ? "" : "s"}`;
}

/**
 * @param {import("./data.js").SampledEvent} event
 * @param {number} weight
 */
export function amount(event, weight) {
  return event.time ? `${(weight / 1e9).toFixed(3)} s` : Math.round(weight).toLocaleString("en");
}

/**
 * @param {import("./data.js").SampledEvent} event
 * @param {number} change of a weight
 */
export function amountChange(event, change) {
  return signed(change, amount(event, Math.abs(change)));
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

const KEPT_WHOLE = /\(anonymous namespace\)|operator ?(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?)|->/y;

/**
 * A C++ or Rust name without its template arguments, parameters and return type. Other names stay as they are.
 * @param {string} name
 */
export function shortName(name) {
  if (name.startsWith("[") || !/::|\w<|\)( const)?$/.test(name)) return name;
  let short = "";
  let depth = 0;
  for (let at = 0; at < name.length; at++) {
    KEPT_WHOLE.lastIndex = at;
    const part = KEPT_WHOLE.exec(name)?.[0] ?? name[at];
    at += part.length - 1;
    /* Rust's <Type as Trait>::method and Go's (*Type).method have their subject in the brackets. */
    const opens = (part === "<" || part === "(") && (depth > 0 || /[\w>)=\]}]$/.test(short) || short.endsWith("::"));
    if (opens && depth++ === 0) short += part === "<" ? "<\u2026>" : "";
    else if (depth > 0 && (part === ">" || part === ")")) depth--;
    else if (depth === 0) short += part;
  }
  if (depth > 0) return name;
  const hasReturnType = /^(?!<)[^[]*? (?=[\w:~]+(?:<\u2026>[\w:~]*)+(?: const)?$)/;
  return short.replace(hasReturnType, "").replace(/ const$/, "");
}
