// Work that goes through the interpreter, built-in functions, regular expressions, inline caches and the collector.
const util = require("util");
const assert = require("assert");
let total = 0;
for (let round = 0; round < Number(process.argv[2]); round++) {
  const rows = Array.from({ length: 200 }, (_, i) => ({ [`key${i % 17}`]: i, url: new URL(`http://host/${round}?q=${i}`).href }));
  const text = util.inspect(rows, { maxArrayLength: null });
  const counts = new Map();
  for (const [word] of text.matchAll(/[a-z]+\d*/g))
    counts.set(word, (counts.get(word) ?? 0) + 1);
  assert.deepStrictEqual(JSON.parse(JSON.stringify(rows)), rows);
  total += [...counts].sort((a, b) => a[1] - b[1]).length;
}
console.log(total);
