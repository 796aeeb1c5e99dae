// The table of functions.
import { make, numberCell, swatch } from "./dom.js";
import { empty } from "./empty.js";
import { callsOf } from "./graphs.js";

const mostRows = 200;

/**
 * @param {import("./place.js").Place} place
 * @param {import("./measure.js").Measure} measure
 */
export function topView(place, measure) {
  const { profile } = measure;
  const [search, sort] = [place.shows("search").toLowerCase(), place.shows("sort") === "total" ? /** @type {const} */ ("total") : /** @type {const} */ ("self")];
  const functions = profile.functions().filter(({ frame }) => frame.name.toLowerCase().includes(search));
  if (!functions.length) return [empty("No function matches", "", [["Clear the search", place.with({}, { search: null })]])];
  functions.sort((a, b) => Math.abs(measure.change(b[sort])) - Math.abs(measure.change(a[sort])) || b.total[0] - a.total[0]);

  const heads = ["Self", "Total"].flatMap((title) => {
    const key = title.toLowerCase();
    const sorter = make("th", { className: "number" }, make("a", { id: `sort-${key}`, href: place.with({}, { sort: key }).href }, profile.compares ? `${title} change` : title));
    if (key === sort) sorter.setAttribute("aria-sort", "descending");
    return [sorter, ...(profile.compares ? ["Baseline", "Selection"] : ["Share"]).map((text) => make("th", { className: "number" }, text))];
  });
  const cells = (/** @type {import("./profile.js").Pair} */ pair) => {
    if (!profile.compares) return [numberCell(measure.write(pair[0])), numberCell(measure.share(pair), "quiet")];
    const change = numberCell(measure.writeChange(pair), measure.change(pair) > 0 ? "bad" : measure.change(pair) < 0 ? "good" : "");
    return [change, numberCell(measure.write(measure.of(pair, 1)), "quiet"), numberCell(measure.write(measure.of(pair, 0)), "quiet")];
  };
  const rows = functions.slice(0, mostRows).map(({ frame, self, total }) => {
    const name = make("a", { href: callsOf(place, frame.name).href, title: [frame.kind, frame.file].filter(Boolean).join(", ") }, frame.name);
    return make("tr", {}, ...cells(self), ...cells(total), make("td", { className: "name" }, swatch(frame.kind), name));
  });
  const remarks = [
    measure.remark,
    functions.length > mostRows && `These are ${mostRows} of ${functions.length} functions. Search to find the others.`,
  ];
  return [
    make("table", { className: "top" }, make("thead", {}, make("tr", {}, ...heads, make("th", {}, "Function"))), make("tbody", {}, ...rows)),
    make("p", { className: "quiet" }, remarks.filter(Boolean).join(" ")),
  ];
}
