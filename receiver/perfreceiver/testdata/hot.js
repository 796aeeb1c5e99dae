// Warms up, prints "waiting", reads a byte, and spends 3 s of CPU in hot. Its callers are recursive, so that none is inlined.
const fs = require("fs");

function hot(depth, n) {
  if (depth) return hot(depth - 1, n) + 1;
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}
function middle(depth, n) {
  return depth ? middle(depth - 1, n) + 1 : hot(8, n) + 1;
}
function outer(seconds) {
  for (const end = process.cpuUsage().user + seconds * 1e6; process.cpuUsage().user < end; ) middle(8, 2e6);
}

for (let i = 0; i < 200; i++) outer(0.003);
// Node holds back the last 2 MiB of a jitdump, so more code has to follow.
const filler = process.execArgv.includes("--perf-prof") ? Array.from({ length: 1500 }, (_, i) => new Function(`return ${i}`)) : [];
filler.forEach((f) => f());
fs.writeSync(1, "waiting\n");
fs.readSync(0, Buffer.alloc(1));
for (const end = process.cpuUsage().user + 3e6; process.cpuUsage().user < end; ) outer(0.01);
