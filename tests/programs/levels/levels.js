// Ordinary work below a known chain of calls: level0 calls level1, and so on, by the route that ends in its name.
function words(n) { return Array.from({ length: n }, (_, i) => `w${(i * 7919) % 1009}`); }
function level3a(n) {
    const counts = new Map();
    for (const word of words(n)) counts.set(word, (counts.get(word) || 0) + 1);
    return [...counts].sort((x, y) => x[1] - y[1]).length;
}
function level3b(n) {
    const text = JSON.stringify(words(n).map((word, i) => ({ word, i })));
    return JSON.parse(text).length + text.replace(/w(\d+)1/g, "$1").length;
}
function level2a(n) { return level3a(n) + 1; }
function level2b(n) { return level3b(n) + 1; }
function level1a(n) { return level2a(n) + 1; }
function level1b(n) { return level2b(n >> 2) + 1; }
function level0(n) { return level1a(n) + level1b(n); }

let total = 0;
while (process.cpuUsage().user < process.argv[2] * 1000) total += level0(400);
console.log(process.pid, total);
