// The URL holds the whole view. Its query is one for /pprof, and its fragment says how the answer is shown.

/** @typedef {"" | "base."} Side  the prefix of a selection's parameters */
/** @typedef {Record<string, string | string[] | null>} Changes  null or "" removes a parameter */

const notFilters = ["type", "from", "to", "seconds"];

/**
 * @param {URLSearchParams} parameters
 * @param {Changes} changes
 */
function changed(parameters, changes) {
  const copy = new URLSearchParams(parameters);
  for (const [key, value] of Object.entries(changes)) {
    copy.delete(key);
    for (const one of value ? [value].flat() : []) copy.append(key, one);
  }
  return copy;
}

export class Place {
  constructor(query = new URLSearchParams(location.search), view = new URLSearchParams(location.hash.slice(1))) {
    this.query = query;
    this.view = view;
  }

  /**
   * @param {Changes} query
   * @param {Changes} view
   */
  with(query, view = {}) {
    return new Place(changed(this.query, query), changed(this.view, view));
  }

  /** @param {string} key */
  shows(key) {
    return this.view.get(key) ?? "";
  }

  get href() {
    const [query, view] = [String(this.query), String(this.view)];
    return location.pathname + (query && `?${query}`) + (view && `#${view}`);
  }

  get compares() {
    return [...this.query.keys()].some((key) => key.startsWith("base."));
  }

  /**
   * One selection by itself. The base has what it does not override.
   * @param {Side} side
   */
  selection(side) {
    const own = new URLSearchParams([...this.query].filter(([key]) => !key.startsWith("base.")));
    const keys = side ? [...this.query.keys()].filter((key) => key.startsWith(side)) : [];
    if (side && (this.query.has("base.from") || this.query.has("base.seconds"))) ["from", "seconds"].forEach((key) => own.delete(key));
    // An empty value drops a filter that the base would inherit.
    return changed(own, Object.fromEntries(keys.map((key) => [key.slice(side.length), this.query.getAll(key).filter(Boolean)])));
  }

  /** @param {Side} side */
  filters(side) {
    return [...this.selection(side)].filter(([key]) => !notFilters.includes(key));
  }

  withoutBase() {
    return new Place(this.selection(""), changed(this.view, { "base.span": null, by: null }));
  }

  /**
   * Changes one selection's range, and leaves the other's as it is.
   * @param {Side} side
   * @param {string} from
   * @param {string} to
   * @param {string[] | null} span  the longer range that its timeline shows
   */
  withRange(side, from, to, span = null) {
    /** @type {Changes} */
    const changes = { [`${side}from`]: from, [`${side}to`]: to === "now" && !side ? null : to, [`${side}seconds`]: null };
    if (!side && this.compares) [changes["base.from"], changes["base.to"], changes["base.seconds"]] = [...this.range("base."), null];
    return this.with(changes, { [`${side}span`]: span });
  }

  /**
   * @param {Side} side
   * @returns {[string, string]}
   */
  range(side) {
    const selection = this.selection(side);
    const [to, seconds] = [selection.get("to") ?? "now", Number(selection.get("seconds") ?? 900)];
    const length = seconds === 900 ? "15m" : `${seconds}s`;
    return [selection.get("from") ?? (isDate(to) ? instant(fixedTime(to) - 1000 * (seconds || 0)) : (to === "now" ? "-" : to) + length), to];
  }
}

/**
 * @param {Place} place
 * @param {boolean} replace  whether the step is too small for the Back button
 */
export function go(place, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", place.href);
  dispatchEvent(new Event("popstate"));
}

/**
 * A glob that matches this text alone.
 * @param {string} text
 */
export const literal = (text) => text.replace(/[*?[]/g, "[$&]");

/**
 * The parameter that filters on an attribute.
 * @param {string} key
 */
export const filterOn = (key) => (notFilters.includes(key) || /^(attr|base|view)\./.test(key) ? `attr.${key}` : key);

/**
 * Reads a date or Unix seconds as milliseconds. Anything else, such as a relative time, is NaN.
 * @param {string} text
 */
export const fixedTime = (text) => (/^\d+(\.\d+)?$/.test(text) ? 1000 * Number(text) : /^\d{4}-\d\d-\d\d[T ]/.test(text) ? Date.parse(text) : NaN);

/** @param {string} text */
export const isDate = (text) => !Number.isNaN(new Date(fixedTime(text)).getTime());

/** @param {number} milliseconds */
export const instant = (milliseconds) => new Date(Math.round(milliseconds / 1000) * 1000).toISOString().replace(".000", "");
