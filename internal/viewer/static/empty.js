// Says why there is nothing to show, and offers ways on.
import { Refusal } from "./api.js";
import { make } from "./dom.js";
import { localTime } from "./format.js";
import { fixedTime, instant, Place } from "./place.js";

/**
 * @param {string} title
 * @param {string} text
 * @param {[string, Place][]} ways
 */
export function empty(title, text, ways = []) {
  return make("div", { className: "empty" },
    make("h2", { className: "name" }, title),
    make(text.includes("\n") ? "pre" : "p", { className: "quiet" }, text),
    make("div", { className: "row" }, ...ways.map(([label, place]) => make("a", { href: place.href }, label))));
}

/** @param {Place} place */
export const typeOf = (place) => place.query.get("type") ?? "cpu";

/**
 * @param {Place} place
 * @param {import("./api.js").Holding[]} holdings
 * @param {string} text  the server's account, if there is one
 */
export function noMatch(place, holdings, text = "") {
  if (!holdings.length) return empty("No profiles yet", "The first arrive one collection interval after the start, and this page will show them. The status page says how the receivers are doing.");
  const held = holdings.find(({ name, unit }) => [name, `${name}/${unit}`].includes(typeOf(place)));
  if (!held) return empty(`The store has no ${typeOf(place)} profiles`, "It has these:", holdings.slice(0, 20).map(({ name, unit }) => [name, place.with({ type: `${name}/${unit}` })]));
  const side = text.startsWith("the base") ? "base." : "";
  const [from, to] = place.range(side).map(fixedTime);
  /** @type {[string, Place][]} */
  const ways = [["Show all that time", place.withRange(side, instant(held.start - 1000), instant(held.end + 1000))]];
  if (to - from < 60e3) {
    ways.unshift(["Widen the range, since a profile counts where it ends", place.withRange(side, instant(from), instant(to + 15e3), place.view.getAll(`${side}span`))]);
  }
  if (place.filters(side).length) ways.push(["Remove the filters", place.with(Object.fromEntries(place.filters(side).map(([key]) => [side + key, side ? [""] : null])))]);
  if (place.compares) ways.push(["Stop comparing", place.withoutBase()]);
  const range = `The store has ${held.name} profiles from ${localTime(held.start)} to ${localTime(held.end)}.`;
  const values = text.split("\n").filter((line) => /^(Values|Attributes) /.test(line));
  return empty(side ? "Nothing matches the baseline" : "Nothing matches", [range, ...values].join("\n"), ways);
}

/**
 * @param {Place} place
 * @param {import("./api.js").Holding[]} holdings
 * @param {unknown} error
 */
export function failure(place, holdings, error) {
  if (!(error instanceof Refusal)) return empty("The agent does not answer", `${error}. Check that it runs, or that the port-forward does, and press Refresh.`);
  if (error.status === 404) return noMatch(place, holdings, error.message);
  return empty("The agent refused this query", error.message.trim(), [["Start again", new Place(new URLSearchParams(), new URLSearchParams())]]);
}
