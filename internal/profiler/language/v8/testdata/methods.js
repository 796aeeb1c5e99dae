// Prints, for some real scripts, their text, where their lines start and where their classes' methods are, by TypeScript's parser.
"use strict";
const ts = require(process.argv[2]);

const scripts = Object.entries(process.binding("natives")).filter(([name, text]) => typeof text === "string" && name !== "config" && name !== "configs");
const described = scripts.map(([name, text]) => {
  const file = ts.createSourceFile(`${name}.js`, text, ts.ScriptTarget.Latest);
  /** @type {Record<number, string>} */
  const methods = {};
  (function visit(node) {
    if (ts.isClassLike(node) && node.name) {
      for (const member of node.members) if (member.parameters) methods[member.parameters.pos - 1] = node.name.text;
    }
    ts.forEachChild(node, visit);
  })(file);
  return { name, text, lines: file.getLineStarts(), methods };
});
console.log(JSON.stringify(described));
