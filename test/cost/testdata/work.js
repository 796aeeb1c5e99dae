// Adds numbers twenty calls deep, and writes a byte for each unit of work.
"use strict";
const fs = require("fs");

function work() {
  let total = 0;
  for (let i = 0; i < 2000000; i++) total = (total * 31 + i) | 0;
  return total;
}

/** @param {number} depth @returns {number} */
function descend(depth) {
  return depth ? descend(depth - 1) + 1 : work();
}

while (fs.writeSync(1, ".")) descend(11);
