// Holds stacks in flat arrays, and answers questions about their functions.

/** @typedef {import("./replies.js").Pair} Pair */

export class Profile {
  /** @param {import("./replies.js").Stacks} stacks */
  constructor({ rows, ...about }) {
    this.about = about;
    this.frames = about.frames;
    /** What people and URLs call each frame. The server makes the same. */
    this.labels = this.frames.map(({ name, qualifier }) => (qualifier ? `${name} (${qualifier})` : name));
    this.compares = about.seconds.length > 1;
    let [count, size] = [0, 0];
    for (let i = 0; i < rows.length; i += 4 + rows[i + 3] - rows[i + 2]) {
      count++;
      size += rows[i + 3];
    }
    this.count = count;
    /** Row r has the frames from starts[r] up to starts[r + 1], outermost first. */
    this.stacks = new Int32Array(size);
    this.starts = new Int32Array(count + 1);
    this.values = new Float64Array(count);
    this.base = new Float64Array(count);
    /** @type {Pair} */
    this.total = [0, 0];
    for (let i = 0, r = 0; r < count; r++) {
      this.total[0] += this.values[r] = rows[i++];
      this.total[1] += this.base[r] = rows[i++];
      const [start, shared, depth] = [this.starts[r], rows[i++], rows[i++]];
      if (shared) this.stacks.copyWithin(start, this.starts[r - 1], this.starts[r - 1] + shared);
      for (let d = shared; d < depth; d++) this.stacks[start + d] = rows[i++];
      this.starts[r + 1] = start + depth;
    }
  }

  /** Each function's own value, and that of the stacks it is in, where recursion counts once. */
  functions() {
    const all = this.frames.map((frame, index) => ({ frame, index, self: /** @type {Pair} */ ([0, 0]), total: /** @type {Pair} */ ([0, 0]), row: -1 }));
    for (let r = 0; r < this.count; r++) {
      for (let i = this.starts[r]; i < this.starts[r + 1]; i++) {
        const entry = all[this.stacks[i]];
        if (entry.row !== r) this.#add(entry.total, r);
        if (i + 1 === this.starts[r + 1]) this.#add(entry.self, r);
        entry.row = r;
      }
    }
    return all.filter((entry) => entry.row >= 0);
  }

  /**
   * @param {Pair} pair
   * @param {number} row
   */
  #add(pair, row) {
    pair[0] += this.values[row];
    pair[1] += this.base[row];
  }

  /**
   * Finds each row's outermost frame that is wanted, as a position in stacks, or -1.
   * @param {boolean[]} wanted  by frame
   */
  find(wanted) {
    const positions = new Int32Array(this.count).fill(-1);
    /** @type {Pair} */
    const total = [0, 0];
    for (let r = 0; r < this.count; r++) {
      let i = this.starts[r];
      while (i < this.starts[r + 1] && !wanted[this.stacks[i]]) i++;
      if (i < this.starts[r + 1]) {
        positions[r] = i;
        this.#add(total, r);
      }
    }
    return { positions, total };
  }

  /**
   * Finds the frames that a label from another selection may mean. A function has a qualifier only beside its namesakes.
   * @param {string} label
   */
  lookUp(label) {
    const where = (/** @type {(frame: import("./replies.js").Frame, index: number) => boolean} */ test) => [...this.frames.keys()].filter((i) => test(this.frames[i], i));
    const exact = where((_, i) => this.labels[i] === label);
    if (exact.length) return exact;
    return where(({ name, kind, file, binary }) => {
      if (!label.startsWith(`${name} (`) || !label.endsWith(")")) return name === label;
      const qualifier = label.slice(name.length + 2, -1);
      return [kind, file, binary].some((text) => text === qualifier || text?.endsWith(`/${qualifier}`));
    });
  }

  /**
   * Says of each frame whether its name or its file holds a text or matches it as a regular expression, in any case.
   * Both count, since names are full of such signs as ( and *.
   * @param {string} text
   */
  matching(text) {
    const [lower, pattern] = [text.toLowerCase(), asPattern(text)];
    const matches = (/** @type {string | undefined} */ candidate) => Boolean(candidate && (candidate.toLowerCase().includes(lower) || pattern?.test(candidate)));
    return this.frames.map(({ name, qualifier, file, binary, kind }, i) =>
      matches(kind === "attribute" ? this.labels[i] : name) || matches(file ?? binary?.replace(/.*\//, "")) || (Boolean(qualifier) && this.labels[i].toLowerCase() === lower));
  }
}

/**
 * Gives null for one that is not valid. A last | is left out, or "operator|" would match everything.
 * @param {string} text
 */
function asPattern(text) {
  try {
    return new RegExp(text.replace(/(.)\|+$/, "$1"), "i");
  } catch {
    return null;
  }
}
