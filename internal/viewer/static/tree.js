// Merges stacks into a tree, but only as far as it is looked at: of a large profile, most is too narrow to draw.

/** @typedef {import("./replies.js").Pair} Pair */
/**
 * @typedef {object} Branch
 * @property {number} frame  -1 for the root
 * @property {Branch | null} parent
 * @property {number} depth
 * @property {number[]} rows
 * @property {number} weight  its width, which in a comparison covers both sides
 * @property {Pair} total
 * @property {Branch[]} [children]
 */

/**
 * @param {number} frame
 * @param {Branch | null} parent
 * @returns {Branch}
 */
const newBranch = (frame, parent) => ({ frame, parent, depth: parent ? parent.depth + 1 : 0, rows: [], weight: 0, total: [0, 0] });

export class Tree {
  /**
   * @param {import("./measure.js").Measure} measure
   * @param {1 | -1} direction  toward callees, or toward callers
   * @param {Int32Array} [origins]  where each row begins, or -1 to leave it out; by default at its end
   */
  constructor(measure, direction, origins) {
    const { profile } = measure;
    this.measure = measure;
    this.profile = profile;
    this.direction = direction;
    this.origins = origins ?? (direction > 0 ? profile.starts : profile.starts.subarray(1).map((end) => end - 1));
    this.root = newBranch(-1, null);
    for (let r = 0; r < profile.count; r++) {
      if (this.origins[r] >= 0) this.#add(this.root, r);
    }
  }

  /**
   * @param {Branch} branch
   * @param {number} row
   */
  #add(branch, row) {
    const [value, base] = [this.profile.values[row], this.profile.base[row]];
    branch.rows.push(row);
    branch.total[0] += value;
    branch.total[1] += base;
    branch.weight += Math.abs(value * this.measure.scale[0]) + Math.abs(base * this.measure.scale[1]);
  }

  /**
   * The heaviest come first.
   * @param {Branch} branch
   */
  children(branch) {
    if (branch.children) return branch.children;
    const { stacks, starts } = this.profile;
    /** @type {Map<number, Branch>} */
    const byFrame = new Map();
    for (const row of branch.rows) {
      const position = this.origins[row] + this.direction * branch.depth;
      if (position < starts[row] || position >= starts[row + 1]) continue;
      let child = byFrame.get(stacks[position]);
      if (!child) byFrame.set(stacks[position], (child = newBranch(stacks[position], branch)));
      this.#add(child, row);
    }
    branch.rows = [];
    return (branch.children = [...byFrame.values()].sort((a, b) => b.weight - a.weight));
  }

  /**
   * The part of a branch that is in none of its children.
   * @param {Branch} branch
   * @returns {Pair}
   */
  rest(branch) {
    return this.children(branch).reduce((rest, child) => [rest[0] - child.total[0], rest[1] - child.total[1]], branch.total);
  }

  /** @param {Branch} branch */
  name(branch) {
    return this.profile.labels[branch.frame] ?? "all";
  }

  /**
   * @param {Branch} branch
   * @returns {string[]}
   */
  path(branch) {
    return branch.parent ? [...this.path(branch.parent), this.name(branch)] : [];
  }

  /**
   * Follows a path for as long as it exists.
   * @param {string[]} path
   */
  follow(path) {
    let branch = this.root;
    for (const name of path) {
      const frames = this.profile.lookUp(name);
      const child = this.children(branch).find((candidate) => frames.includes(candidate.frame));
      if (!child) break;
      branch = child;
    }
    return branch;
  }
}
