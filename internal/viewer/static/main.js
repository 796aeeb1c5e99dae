// Shows what the URL says, whenever it changes.
import * as api from "./api.js";
import { byId, make } from "./dom.js";
import { empty, failure, noMatch } from "./empty.js";
import { callsView, drawFlames, flameView } from "./graphs.js";
import { Measure } from "./measure.js";
import { go, Place } from "./place.js";
import { selectionPanel, spanOf } from "./selection.js";
import { targetsView } from "./targets.js";
import { peak } from "./timeline.js";
import { groupOf, showToolbar, stacksQuery, viewOf } from "./toolbar.js";
import { topView } from "./top.js";

const note = (/** @type {string} */ text) => make("p", { className: "note" }, text);

/**
 * Asks for the view's data at once, and gives a function that shows it.
 * @param {Place} place
 * @returns {Promise<(holdings: api.Holding[]) => HTMLElement[]>}
 */
async function load(place) {
  const view = viewOf(place);
  try {
    if (view === "targets") {
      const found = await api.timelines(place.selection(""), groupOf(place));
      const notes = found.damaged ? [note(`Damaged data was skipped in ${found.damaged} of the store's files. The Collector's log names them.`)] : [];
      return (holdings) => [...notes, ...(found.groups.length ? targetsView(place, found, groupOf(place)) : [noMatch(place, holdings)])];
    }
    const profile = await api.profile(stacksQuery(place));
    if (!profile.count) return () => [empty("Nothing happened here", "Profiles match, and every value in them is zero.")];
    const show = view === "flame" ? flameView : view === "top" ? topView : callsView;
    return () => [...profile.about.notes.map(note), ...show(place, new Measure(profile, place.shows("by")))];
  } catch (error) {
    return (holdings) => [failure(place, holdings, error)];
  }
}

/** @param {boolean} busy */
function setBusy(busy) {
  document.querySelector("main")?.setAttribute("aria-busy", String(busy));
  byId("loading", HTMLElement).textContent = busy ? "Loading…" : "";
}

/**
 * Keeps the keyboard where it was, or else takes it to the new content.
 * @param {Element | null} before
 */
function restoreFocus(before) {
  if (!before || before === document.body) return;
  const candidates = [before, document.getElementById(before.id), document.querySelector("#content canvas"), byId("content", HTMLElement)];
  for (const candidate of candidates) {
    if (candidate instanceof HTMLElement) candidate.focus({ preventScroll: true });
    if (candidate === document.activeElement) return;
  }
}

let renders = 0;

async function render() {
  const [place, turn] = [new Place(), ++renders];
  /** @type {import("./place.js").Side[]} */
  const sides = place.compares ? ["base.", ""] : [""];
  setBusy(true);
  const holdings = await api.holdings(sides.flatMap((side) => place.range(side))).catch(() => []);
  if (turn !== renders) return;
  // On the opening page, the selection's timeline comes with the ranking.
  const group = viewOf(place) === "targets" && !place.view.has("span") ? groupOf(place) : "";
  const answers = Promise.all([
    load(place),
    viewOf(place) !== "targets" && api.profile(stacksQuery(place)).then(({ frames }) => frames.some(({ kind }) => kind === "interpreted"), () => false),
    Promise.all(sides.map((side) => api.timelines(spanOf(place, side), side ? "" : group).catch(() => null))),
  ]);
  api.sweep();
  const [content, interpreted, timelines] = await answers;
  if (turn !== renders) return;

  const focused = document.activeElement;
  const top = Math.max(...timelines.map((found) => (found ? peak(found.all) : 0)));
  showToolbar(place, holdings, timelines[sides.length - 1]?.keys ?? [], interpreted);
  byId("selections", HTMLElement).replaceChildren(...sides.map((side, i) => selectionPanel(place, side, timelines[i], top)));
  byId("content", HTMLElement).replaceChildren(...content(holdings));
  drawFlames();
  restoreFocus(focused);
  setBusy(false);
  if (!holdings.length) setTimeout(() => turn === renders && refresh(), 2000);
}

function refresh() {
  api.sweep();
  api.sweep();
  render();
}

addEventListener("popstate", render);
addEventListener("resize", drawFlames);
addEventListener("themechange", drawFlames);
byId("refresh", HTMLElement).onclick = refresh;
// Links to other views are real ones, which open in a new tab too, but need no new page.
addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (link?.pathname !== location.pathname || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(new Place(new URLSearchParams(link.search), new URLSearchParams(link.hash.slice(1))));
});
render();
