// The ranking of targets, or of the values of any other attribute.
import { make, numberCell } from "./dom.js";
import { level, percent } from "./format.js";
import { filterOn, go, instant, literal } from "./place.js";
import { peak, timeline } from "./timeline.js";

export const targetKey = "service.instance.id";

/**
 * A target's name, and what tells it from others of that name.
 * @param {Record<string, string> | null} attributes
 */
export function nameTarget(attributes) {
  const a = attributes ?? {};
  const pod = a["k8s.pod.name"] && [a["k8s.namespace.name"], a["k8s.pod.name"], a["k8s.container.name"]].filter(Boolean).join("/");
  const where = pod || a["container.name"] || a["cgroup.path"] || a["pprof.endpoint"] || a["host.name"];
  return { name: a["service.name"] ?? "", detail: [a["service.version"], where].filter(Boolean).join(" · ") };
}

/**
 * @param {import("./place.js").Place} place
 * @param {import("./api.js").Timelines} timelines
 * @param {string} key  what they are grouped by
 */
export function targetsView(place, timelines, key) {
  const rows = timelines.groups.map((line) => {
    const { name, detail } = key === targetKey ? nameTarget(line.attributes) : { name: "", detail: "" };
    // No glob matches an attribute that is absent.
    const opened = place.with({ [filterOn(key)]: literal(line.value) }, { view: "flame", zoom: null });
    const label = [line.value ? name || line.value : `(no ${key})`, make("small", { title: detail }, detail)];
    const span = [instant(timelines.from), instant(timelines.to)];
    const chart = timeline(timelines, line, peak(line), {
      onRange: (from, to) => go((line.value ? opened : place).withRange("", instant(from), instant(to), span)),
      onClick: () => line.value && go(opened),
    });
    const isBase = place.query.get(`base.${filterOn(key)}`) === literal(line.value);
    const baseline = make("a", { href: place.with({ [`base.${filterOn(key)}`]: literal(line.value) }).href, title: "Then open another, to see how it differs" }, "As baseline");
    return make("tr", {},
      make("td", { className: "name" }, ...(line.value ? [make("a", { href: opened.href }, ...label)] : label)),
      numberCell(level(line.mean, timelines)),
      numberCell(percent(line.mean / timelines.all.mean), "quiet"),
      make("td", {}, chart),
      make("td", { className: "number" }, isBase ? "Baseline" : line.value && baseline));
  });
  const head = make("tr", {},
    make("th", {}, key === targetKey ? "Target" : key),
    make("th", { className: "number", title: "Over the whole range, also for one that ran in only a part of it" }, "Mean of range"),
    make("th", { className: "number" }, "Share"),
    make("th", {}, "Timeline, each to its own scale"),
    make("th"));
  return [
    make("table", { className: "targets" }, make("thead", {}, head), make("tbody", {}, ...rows)),
    make("p", { className: "quiet" }, timelines.omitted > 0 && `${timelines.omitted} smaller ones are left out. Add a filter to see them.`),
  ];
}
