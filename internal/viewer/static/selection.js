// The panel of one selection: its range, its filters and its timeline.
import * as api from "./api.js";
import { make, offer } from "./dom.js";
import { clock, level, localTime } from "./format.js";
import { filterOn, fixedTime, go, instant, isDate, literal } from "./place.js";
import { nameTarget, targetKey } from "./targets.js";
import { timeline } from "./timeline.js";

/** @typedef {import("./place.js").Place} Place */
/** @typedef {import("./place.js").Side} Side */

/** @type {[string, string][]} */
const presets = [["-1m", "Last minute"], ["-5m", "Last 5 minutes"], ["-15m", "Last 15 minutes"], ["-1h", "Last hour"], ["-6h", "Last 6 hours"], ["-1d", "Last day"], ["-7d", "Last 7 days"]];

/**
 * What a selection's timeline covers, which after a drag is more than its range.
 * @param {Place} place
 * @param {Side} side
 */
export function spanOf(place, side) {
  const [from, to] = place.view.getAll(`${side}span`);
  return (from && to ? place.withRange(side, from, to) : place).selection(side);
}

/**
 * @param {Place} place
 * @param {Side} side
 */
function rangeForm(place, side) {
  const range = place.range(side);
  const preset = make("select", { id: `${side}range`, title: "Range" });
  preset.onchange = () => go(place.withRange(side, preset.value, "now"));
  const isPreset = range[1] === "now" && presets.some(([value]) => value === range[0]);
  offer(preset, presets, isPreset ? range[0] : "Range");
  const [from, to] = ["from", "to"].map((name, i) => make("input", {
    id: side + name, value: isDate(range[i]) ? localTime(fixedTime(range[i])) : range[i], required: true,
    title: `${name}: now, a relative time such as -90m, or a local time such as ${localTime(Date.now())}`,
  }));
  const read = (/** @type {HTMLInputElement} */ input) => (isDate(input.value.trim()) ? instant(fixedTime(input.value.trim())) : input.value.trim());
  const onsubmit = () => (go(place.withRange(side, read(from), read(to))), false);
  return make("form", { className: "row", onsubmit }, preset, from, "to", to, make("button", { hidden: true }));
}

/**
 * @param {Place} place
 * @param {Side} side
 * @param {api.Timelines | null} timelines
 */
function chips(place, side, timelines) {
  return place.filters(side).map(([key, value]) => {
    const others = place.selection(side).getAll(key).filter((other) => other !== value);
    const without = place.with({ [side + key]: side && !others.length && place.query.has(key) ? [""] : others });
    const attributes = timelines?.all.attributes;
    const target = key === targetKey && attributes?.[key] === value ? nameTarget(attributes) : null;
    const remove = make("button", { title: `Remove the filter on ${key}`, onclick: () => go(without) }, "×");
    return make("span", { className: "chip", title: target?.detail ?? "" }, target ? [target.name, target.detail].filter(Boolean).join(" · ") : `${key} = ${value}`, remove);
  });
}

/**
 * @param {Place} place
 * @param {Side} side
 * @param {string[]} keys
 */
function filterForm(place, side, keys) {
  const key = make("select", { id: `${side}key`, className: "key", title: "Attribute" });
  offer(key, [["", "Filter by…"], ...keys.map((name) => /** @type {[string, string]} */ ([name, name]))], "");
  const values = make("datalist", { id: `${side}values` });
  const value = make("input", { id: `${side}value`, placeholder: "value, or a glob", title: "Value", required: true, hidden: true, autocomplete: "off" });
  const add = make("button", { hidden: true }, "Filter");
  value.setAttribute("list", values.id);
  key.onchange = () => {
    value.hidden = add.hidden = !key.value;
    values.replaceChildren();
  };
  value.onfocus = async () => {
    const [selection, wanted] = [spanOf(place, side), key.value];
    selection.delete(filterOn(wanted));
    // Without suggestions, a value can still be typed.
    const found = await api.timelines(selection, wanted).catch(() => null);
    if (key.value !== wanted) return;
    values.replaceChildren(...(found?.groups ?? []).filter((line) => line.value).map((line) => make("option", { value: literal(line.value) })));
  };
  const onsubmit = () => (go(place.with({ [side + filterOn(key.value)]: value.value })), false);
  return make("form", { className: "row", onsubmit }, key, value, values, add);
}

/**
 * @param {Place} place
 * @param {Side} side
 * @param {api.Timelines} timelines
 * @param {number} top
 */
function chart(place, side, timelines, top) {
  const { from, to, step, all } = timelines;
  const span = place.view.getAll(`${side}span`);
  const resting = `0 to ${level(top, timelines)}`;
  const reading = make("span", {}, resting);
  const svg = timeline(timelines, all, top, {
    range: span.length && place.range(side).every(isDate) ? place.range(side).map(fixedTime) : undefined,
    onRange: (first, last) => go(place.withRange(side, instant(first), instant(last), [instant(from), instant(to)])),
    onHover: (time) => {
      const value = time === null ? null : all.points[Math.floor((time - from) / step)];
      reading.textContent = time === null ? resting : `${clock(time, from)}: ${typeof value === "number" ? level(value, timelines) : "no profile"}`;
    },
  });
  const hint = span.length
    ? make("span", {}, make("a", { href: place.with({}, { [`${side}span`]: null }).href }, "Zoom to the range"), " · ", make("a", { href: place.withRange(side, span[0], span[1]).href }, "Clear it"))
    : make("span", {}, "Drag to select a range");
  const ticks = [0, 1, 2, 3, 4].map((i) => make("span", {}, clock(from + ((to - from) * i) / 4, from)));
  return make("div", { className: "chart" }, make("div", { className: "axis" }, reading, hint), svg, make("div", { className: "axis" }, ...ticks));
}

/**
 * @param {Place} place
 * @param {Side} side
 * @param {api.Timelines | null} timelines  null if the server refused them
 * @param {number} top  the same for both sides
 */
export function selectionPanel(place, side, timelines, top) {
  const [from, to] = place.range("");
  const compare = place.with({ "base.from": from, "base.to": to }, { "base.span": place.view.getAll("span") });
  const action = side
    ? make("button", { id: "compare", className: "push", onclick: () => go(place.withoutBase()) }, "Stop comparing")
    : !place.compares && make("button", { id: "compare", className: "push", onclick: () => go(compare) }, "Compare…");
  const title = place.compares && make("strong", {}, side ? "Baseline" : "Selection");
  const filters = [...chips(place, side, timelines), filterForm(place, side, timelines?.keys ?? [])];
  const rows = place.compares ? [[title, rangeForm(place, side)], [...filters, action]] : [[rangeForm(place, side), ...filters, action]];
  return make("section", { className: "selection", id: `${side}selection` },
    ...rows.map((row) => make("div", { className: "row" }, ...row)),
    timelines ? chart(place, side, timelines, top) : undefined);
}
