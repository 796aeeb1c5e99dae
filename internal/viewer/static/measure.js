// Makes the two sides of a comparison comparable, and words their values.
import { amount, duration, level, percent } from "./format.js";

/** @typedef {import("./replies.js").Pair} Pair */

export class Measure {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {string} by  "share", "total", or else per second
   */
  constructor(profile, by) {
    const { about, total } = profile;
    this.profile = profile;
    /** What each side's values are multiplied by. */
    this.scale = [1, 1];
    this.write = (/** @type {number} */ value) => amount(value, about.unit);
    /** How the values came about, where that is not plain. */
    this.remark = about.averaged ? "Values are means over the observed time." : "";
    if (profile.compares && by === "share") {
      this.scale = total.map((sum) => 1 / (sum || 1));
      this.write = percent;
    } else if (profile.compares && by !== "total" && !about.averaged && about.seconds.every((seconds) => seconds > 0)) {
      this.scale = about.seconds.map((seconds) => 1 / seconds);
      this.write = (/** @type {number} */ value) => level(value, about);
      const [selection, base] = about.seconds.map(duration);
      this.remark = `Values are means over the baseline's ${base} and the selection's ${selection} of observed time.`;
    }
  }

  /**
   * @param {Pair} pair
   * @param {0 | 1} side
   */
  of(pair, side) {
    return pair[side] * this.scale[side];
  }

  /** @param {Pair} pair */
  change(pair) {
    return this.of(pair, 0) - this.of(pair, 1);
  }

  /** @param {Pair} pair */
  writeChange(pair) {
    return (this.change(pair) > 0 ? "+" : "") + this.write(this.change(pair));
  }

  /** @param {Pair} pair */
  share(pair) {
    return percent(pair[0] / this.profile.total[0]);
  }

  /** @param {Pair} pair */
  describe(pair) {
    if (!this.profile.compares) return `${this.write(pair[0])} (${this.share(pair)})`;
    return `${this.write(this.of(pair, 1))} → ${this.write(this.of(pair, 0))} (${this.writeChange(pair)})`;
  }
}
