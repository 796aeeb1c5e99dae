// Says why a graph lacks names, and what to do.
import { percent } from "./format.js";
import { nameTarget, targetKey } from "./names.js";

/** A graph, or one target's part of it, is worth a word from this share on. */
const [mostly, noticeable] = [0.4, 0.1];

/**
 * How much of a graph has no names, and where the largest part of that is. The two sides of a comparison weigh the same.
 * A stack counts whole if its innermost frame outside
 * the kernel has none, and otherwise by the part of its frames that have none.
 * @param {import("./profile.js").Profile} profile
 */
export function unnamedPart({ frames, stacks, starts, values, base, count, total: sides }) {
  const byFrame = new Float64Array(frames.length);
  let total = 0;
  for (let r = 0; r < count; r++) {
    const value = Math.abs(values[r] / (sides[0] || 1)) + Math.abs(base[r] / (sides[1] || 1));
    let leaf = starts[r + 1] - 1;
    while (leaf > starts[r] && frames[stacks[leaf]].kind === "kernel" && !frames[stacks[leaf]].unnamed) leaf--;
    total += value;
    if (frames[stacks[leaf]].unnamed) {
      byFrame[stacks[leaf]] += value;
      continue;
    }
    for (let i = starts[r]; i < leaf; i++) {
      if (frames[stacks[i]].unnamed) byFrame[stacks[i]] += value / (leaf - starts[r] + 1);
    }
  }
  /** @type {Map<string, number>} */
  const byPlace = new Map();
  frames.forEach(({ name, unnamed }, i) => {
    const place = unnamed && name.replace(/\+0x[0-9a-f]+$/, "");
    if (place) byPlace.set(place, (byPlace.get(place) ?? 0) + byFrame[i]);
  });
  const [[where] = [""]] = [...byPlace].sort((a, b) => b[1] - a[1]);
  return { share: byFrame.reduce((sum, value) => sum + value, 0) / (total || 1), where };
}

const remedies = new Map([
  ["[anonymous]", "That is generated code, which has names only if its runtime writes a perf map."],
  ["[kernel]", "The agent cannot read the kernel's symbols. It needs CAP_SYSLOG, and kernel.kptr_restrict below 2."],
  ["[unknown]", "The agent could not read what the process has mapped. It may have ended first."],
  ["[other pid namespace]", "The agent cannot see those processes. Run it in the host's pid namespace."],
]);

/**
 * @param {ReturnType<typeof unnamedPart>} part
 * @param {import("./replies.js").Line[]} targets  those of both sides
 * @param {import("./replies.js").Status} status
 * @returns {string[]}
 */
export function namingNotes(part, targets, status) {
  const large = targets.filter(({ share }) => share >= noticeable);
  const watched = status.targets.filter(({ labels }) => large.some(({ value }) => value === labels[targetKey]));
  const lacks = watched.flatMap(({ labels, runtimes = [] }) => runtimes.flatMap(({ name, lack }) => (lack ? [`${name} in ${nameTarget(labels).name}: ${lack}.`] : [])));
  if (part.share < mostly) return [...new Set(lacks)];

  const errors = watched.flatMap(({ labels, last_error }) => (last_error ? [`The agent says of ${nameTarget(labels).name}: ${last_error}.`] : []));
  const isScraped = large.length > 0 && large.every(({ attributes }) => attributes?.["pprof.endpoint"]);
  const remedy = remedies.get(part.where) ?? (isScraped
    ? "The program served addresses without names, and a scrape cannot add them. Have it symbolize its profiles, or profile it with the perf receiver."
    : "The agent found no symbols for that code. Deploy the file unstripped, install its debug package, or name a server in the perf receiver's debuginfod::servers. New profiles then have names.");
  return [[`${percent(part.share)} of this is code without names, chiefly in ${part.where}.`, remedy, ...new Set([...lacks, ...errors])].join(" ")];
}
