// The ranking of targets, or of the values of any other attribute.
import * as api from "../api.js";
import { group } from "../controls.js";
import { empty, make, numberCell } from "../dom.js";
import { duration, level, percent } from "../format.js";
import { isId, nameKey, nameTarget, nameValue, targetKey } from "../names.js";
import { filterOn, go, literal } from "../place.js";
import { instant } from "../time.js";
import { marksLegend, peak, timeline } from "../timeline.js";

/** @typedef {import("../replies.js").Timelines} Timelines */

/** @type {import("../views.js").View} */
export const view = {
  title: "Targets",
  controls: [group],
  async load(place) {
    const key = place.shows("group") || targetKey;
    const timelines = await api.timelines(place.selection(""), key);
    if (!api.matched(timelines)) return null;
    const damage = timelines.damaged ? [`Damaged data was skipped in ${timelines.damaged} of the store's files. The Collector's log names them.`] : [];
    return { notes: [...timelines.notes, ...damage], show: () => table(place, timelines, key) };
  },
};

/**
 * @param {import("../place.js").Place} place
 * @param {Timelines} timelines
 * @param {string} key  what they are grouped by
 */
function table(place, timelines, key) {
  const lines = timelines.groups.filter((line) => line.mean || line.points.some(Boolean));
  if (!lines.length) return [empty("Nothing happened here", ["It was observed, and was idle throughout."])];
  const head = make("tr", {},
    make("th", { className: "name" }, key === targetKey ? "Target" : nameKey(key)),
    timelines.averaged
      ? make("th", { className: "number", title: "Over the time in which each was observed" }, "Mean")
      : make("th", { className: "number", title: "Over all of the range that was observed, also for one that ran in only a part of it" }, "Mean of range"),
    make("th", { className: "number", title: "Of the whole range's total" }, "Share"),
    make("th", { className: "plot" }, "Timeline, each to its own scale ", marksLegend(lines)),
    make("th"));
  const mayBeMore = timelines.omitted > 0 && lines.length === timelines.groups.length;
  return [
    make("table", { className: "targets" }, make("thead", {}, head), make("tbody", {}, ...lines.map((line) => row(place, timelines, key, line)))),
    make("p", { className: "quiet" }, mayBeMore && `${timelines.omitted} smaller ones are left out. Add a filter to see them.`),
  ];
}

/**
 * @param {import("../place.js").Place} place
 * @param {Timelines} timelines
 * @param {string} key
 * @param {import("../replies.js").Line} line
 */
function row(place, timelines, key, line) {
  const { name, detail } = isId(key) && line.value ? nameTarget(line.attributes) : { name: "", detail: "" };
  // No glob matches an attribute that is absent.
  const opened = place.with({ [filterOn(key)]: literal(line.value) }, { view: "flame", zoom: null });
  const label = [line.value ? name || nameValue(key, line.value) : `(no ${key})`, make("small", { title: detail }, detail)];
  const span = [instant(timelines.from), instant(timelines.to)];
  const chart = timeline(timelines, line, peak(line), {
    onRange: (from, to) => go((line.value ? opened : place).withRange("", instant(from), instant(to), span)),
    onClick: () => line.value && go(opened),
  });
  const isBase = place.query.get(`base.${filterOn(key)}`) === literal(line.value);
  const baseline = make("a", { href: place.with({ [`base.${filterOn(key)}`]: literal(line.value) }).href, title: "Then open another, to see how it differs" }, "As baseline");
  const brief = line.seconds > 0 && line.seconds < 0.9 * timelines.all.seconds;
  return make("tr", {},
    make("td", { className: "name" }, ...(line.value ? [make("a", { href: opened.href }, ...label)] : label)),
    make("td", { className: "number" }, level(line.mean, timelines), brief && make("small", {}, `over ${duration(line.seconds)}`)),
    numberCell(percent(line.share), "quiet"),
    make("td", { className: "plot" }, chart),
    make("td", { className: "number" }, isBase ? "Baseline" : line.value && baseline));
}
