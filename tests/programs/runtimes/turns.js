// Makes functions under new names, runs each in its turn, and logs when. Under --expose-gc each is then freed, so that
// later ones are compiled to its address.
const log = [];
let total = 0;
for (let turn = 0; turn < Number(process.argv[2]); turn++) {
  const name = `Turn${100 + turn}`;
  const from = process.hrtime.bigint();
  total += new Function(`
    function ${name}(value) {
      for (let i = 0; i < 2000; i++)
        value = (Math.imul(value, ${1103515245 + turn}) + (value >>> 7)) | 0;
      return value;
    }
    return function ${name}Caller(value) {
      for (let i = 0; i < 12000; i++)
        value = ${name}(value + i | 0);
      return value;
    };`)()(1);
  log.push(`${name} ${from} ${process.hrtime.bigint()}`);
  globalThis.gc?.();
}
console.log(log.join("\n"));
