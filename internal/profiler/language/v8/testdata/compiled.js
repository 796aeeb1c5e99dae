// Compiles a method with another function inlined, prints what V8 knows of it, and waits. It needs --allow-natives-syntax.
function inlined(x) {
  return Math.imul(x, 31) + 1;
}
class Cart {
  total(n) {
    let sum = 0;
    for (let i = 0; i < n; i++) sum = inlined(sum) | 0;
    return sum;
  }
}
const { total } = Cart.prototype;
const hasMaglev = Number(process.versions.node.split(".")[0]) >= 24;
eval("%PrepareFunctionForOptimization(total); %PrepareFunctionForOptimization(inlined)");
total(3);
eval(hasMaglev ? "%OptimizeMaglevOnNextCall(total)" : "%OptimizeFunctionOnNextCall(total)");
total(3);
eval("%DebugPrint(total)");
console.log("waiting");
require("fs").readSync(0, Buffer.alloc(1));
