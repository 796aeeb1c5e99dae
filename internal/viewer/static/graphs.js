// The views that are flame graphs: the whole profile, and the callers and callees of one function.
import { make, swatch } from "./dom.js";
import { empty } from "./empty.js";
import { Flame } from "./flame.js";
import { go, Place } from "./place.js";
import { Tree } from "./tree.js";

/** @typedef {import("./measure.js").Measure} Measure */

/** @type {Map<string, {flame: Flame, madeFor: string}>} by id; a zoom or a search keeps the tree and the keys' position */
const flames = new Map();

/** Draws the graphs that are on the page. */
export function drawFlames() {
  for (const [id, { flame }] of flames) {
    if (flame.element.isConnected) flame.draw();
    else flames.delete(id);
  }
}

/**
 * @param {string} id  also the name of its zoom in the URL
 * @param {Place} place
 * @param {Measure} measure
 * @param {() => Tree} plant
 */
function flameOf(id, place, measure, plant) {
  const madeFor = JSON.stringify(["by", "inverted", "function"].map((key) => place.shows(key)));
  const old = flames.get(id);
  const flame = old?.madeFor === madeFor && old.flame.tree.profile === measure.profile ? old.flame : new Flame(plant(), id);
  flames.set(id, { flame, madeFor });
  flame.zoom = flame.tree.follow(place.view.getAll(id));
  flame.matches = place.shows("search") ? measure.profile.matching(place.shows("search")) : null;
  flame.onZoom = (path) => go(new Place().with({}, { [id]: path }));
  flame.onCalls = (name) => go(callsOf(new Place(), name));
  return flame.element;
}

/**
 * @param {Place} place
 * @param {string} name
 */
export const callsOf = (place, name) => place.with({}, { view: "calls", function: name, callers: null, callees: null, search: null });

/**
 * @param {Place} place
 * @param {Measure} measure
 */
function legend(place, measure) {
  const { profile } = measure;
  const kinds = ["native", "kernel", "interpreted"].filter((kind) => profile.frames.some((frame) => frame.kind === kind));
  const entries = profile.compares ? [["grew", "more than the baseline"], ["shrank", "less"]] : kinds.map((kind) => [kind, kind]);
  if (place.shows("search")) {
    const matches = profile.matching(place.shows("search"));
    const count = matches.filter(Boolean).length;
    entries.push(["match", count ? `${count} matching: ${measure.describe(profile.find(matches).total)}` : "no function matches"]);
  }
  const remarks = [profile.compares && "Widths cover both selections.", measure.remark].filter(Boolean);
  return make("div", { className: "legend row" }, ...entries.map(([kind, text]) => make("span", {}, swatch(kind), text)), make("span", { className: "quiet" }, remarks.join(" ")));
}

/**
 * @param {Place} place
 * @param {Measure} measure
 */
export function flameView(place, measure) {
  return [legend(place, measure), flameOf("zoom", place, measure, () => new Tree(measure, place.shows("inverted") ? -1 : 1))];
}

/**
 * @param {Place} place
 * @param {Measure} measure
 */
export function callsView(place, measure) {
  const name = place.shows("function");
  const wanted = measure.profile.frames.map((frame) => frame.name === name);
  if (!wanted.includes(true)) {
    return [empty(name ? `${name} is not in this selection` : "Choose a function", "", [["Pick one from the top functions", place.with({}, { view: "top" })]])];
  }
  const { positions } = measure.profile.find(wanted);
  return [
    legend(place, measure),
    make("h2", { className: "name" }, `Callers of ${name}`),
    flameOf("callers", place, measure, () => new Tree(measure, -1, positions)),
    make("h2", { className: "name" }, `Callees of ${name}`),
    flameOf("callees", place, measure, () => new Tree(measure, 1, positions)),
  ];
}
