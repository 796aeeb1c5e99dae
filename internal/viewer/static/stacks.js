// Loads what every view of stacks needs.
import * as api from "./api.js";
import { empty } from "./dom.js";
import { Measure } from "./measure.js";
import { targetKey } from "./names.js";
import { namingNotes, unnamedPart } from "./unnamed.js";

/** @type {WeakMap<import("./profile.js").Profile, ReturnType<typeof unnamedPart>>} so that a zoom need not read every stack again */
const unnamedParts = new WeakMap();

/**
 * @param {import("./place.js").Place} place
 * @param {(measure: Measure) => Promise<() => HTMLElement[]>} prepare  loads anything else that the view needs
 * @param {string} split
 * @returns {Promise<import("./views.js").Content>}
 */
export async function loadStacks(place, prepare, split = "") {
  const [profile, status] = await Promise.all([api.profile(place.stacksQuery(split)), api.status(place)]);
  const { notes } = profile.about;
  if (!profile.count) return { notes, show: () => [empty("Nothing happened here", ["It was observed, and was idle throughout."])] };
  const part = unnamedParts.get(profile) ?? unnamedPart(profile);
  unnamedParts.set(profile, part);
  const mayLack = part.share > 0 || status.targets.some(({ runtimes }) => runtimes?.some(({ lack }) => lack));
  const targets = await Promise.all((mayLack ? place.sides : []).map((side) => api.timelines(place.selection(side), targetKey).then(({ groups }) => groups, () => [])));
  return { profile, notes: [...notes, ...namingNotes(part, targets.flat(), status)], show: await prepare(new Measure(profile, place.shows("by"))) };
}
