// The controls that are always on the page.
import { pinned } from "./api.js";
import { byId, make, offer } from "./dom.js";
import { typeOf } from "./empty.js";
import { go, Place } from "./place.js";
import { targetKey } from "./targets.js";

const views = { targets: "Targets", flame: "Flame graph", top: "Top functions", calls: "Callers and callees" };
const [type, group, split, by] = ["type", "group", "split", "by"].map((id) => byId(id, HTMLSelectElement));
const [search, inverted, fold] = ["search", "inverted", "fold"].map((id) => byId(id, HTMLInputElement));

type.onchange = () => go(new Place().with({ type: type.value }, { zoom: null }));
group.onchange = () => go(new Place().with({}, { group: group.value }));
split.onchange = () => go(new Place().with({}, { split: split.value, zoom: null }));
by.onchange = () => go(new Place().with({}, { by: by.value }));
inverted.onchange = () => go(new Place().with({}, { inverted: inverted.checked ? "1" : null, zoom: null }));
fold.onchange = () => go(new Place().with({}, { fold: fold.checked ? "1" : null, zoom: null }));
search.oninput = () => go(new Place().with({}, { search: search.value }), true);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !(event.target instanceof HTMLInputElement) && !search.hidden) {
    event.preventDefault();
    search.focus();
  }
});

/** @param {Place} place */
export const viewOf = (place) => (Object.hasOwn(views, place.shows("view")) ? place.shows("view") : "targets");

/** @param {Place} place */
export const groupOf = (place) => place.shows("group") || targetKey;

/**
 * The query for stacks. Only the flame graph has attributes among its frames.
 * @param {Place} place
 */
export const stacksQuery = (place) => place.with({ "view.split": viewOf(place) === "flame" ? place.shows("split") : null, "view.fold": place.shows("fold") }).query;

/**
 * @param {Place} place
 * @param {import("./api.js").Holding[]} holdings
 * @param {string[]} keys
 * @param {boolean} interpreted  whether the view has such frames
 */
export function showToolbar(place, holdings, keys, interpreted) {
  const view = viewOf(place);
  const pair = (/** @type {string} */ text) => /** @type {[string, string]} */ ([text, text]);
  const isUnique = (/** @type {string} */ name) => name && holdings.filter((holding) => holding.name === name).length === 1;
  offer(type, holdings.map(({ name, unit }) => pair(isUnique(name) && typeOf(place) !== `${name}/${unit}` ? name : `${name}/${unit}`)), typeOf(place));
  offer(group, [["", "target"], ...keys.filter((key) => key !== targetKey).map(pair)], place.shows("group"));
  offer(split, [["", "nothing"], ...keys.map(pair)], place.shows("split"));
  by.value = place.shows("by");
  inverted.checked = Boolean(place.shows("inverted"));
  fold.checked = Boolean(place.shows("fold"));
  byId("fold-label", HTMLElement).hidden = !interpreted;
  const current = new Place().shows("search");
  if (search.value !== current) search.value = current;

  byId("tabs", HTMLElement).replaceChildren(...Object.entries(views).map(([name, title]) => {
    const tab = make("a", { id: `tab-${name}`, href: place.with({}, { view: name }).href }, title);
    if (name === view) tab.setAttribute("aria-current", "page");
    return tab;
  }));
  for (const control of document.querySelectorAll("[data-views]")) {
    if (control instanceof HTMLElement) control.hidden = !control.dataset.views?.split(" ").includes(view);
  }
  byId("by-label", HTMLElement).hidden = !place.compares || view === "targets";
  byId("pprof", HTMLAnchorElement).href = `pprof?${pinned(place.query)}`;
  byId("folded", HTMLAnchorElement).href = `folded?${pinned(stacksQuery(place))}`;
  document.title = `${typeOf(place)} · ${views[/** @type {keyof views} */ (view)]} · otelcol-perf`;
}
