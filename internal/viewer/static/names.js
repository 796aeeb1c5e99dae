// Gives people names where the URL and the store have ids.

/** @typedef {import("./replies.js").Attributes} Attributes */

export const targetKey = "service.instance.id";

/** @type {Map<string, string>} the attributes whose values nobody can read, and what each stands for */
const idKeys = new Map([[targetKey, "target"], ["container.id", "container"], ["k8s.pod.uid", "pod"]]);
const mostRemembered = 10000;
/** @type {Map<string, Attributes>} */
const known = new Map();

/** @param {string} key */
export const isId = (key) => idKeys.has(key);

/** @param {string} key */
export const nameKey = (key) => idKeys.get(key) ?? key;

/**
 * Notes what an id stands for.
 * @param {string} key
 * @param {string} value
 * @param {Attributes | null} attributes
 */
export function remember(key, value, attributes) {
  if (!isId(key) || !value || !attributes) return;
  known.delete(`${key}=${value}`);
  known.set(`${key}=${value}`, attributes);
  if (known.size > mostRemembered) known.delete(known.keys().next().value);
}

/**
 * A target's name, and what tells it from others of that name.
 * @param {Attributes | null} attributes
 */
export function nameTarget(attributes) {
  const a = attributes ?? {};
  const pod = a["k8s.pod.name"] && [a["k8s.namespace.name"], a["k8s.pod.name"], a["k8s.container.name"]].filter(Boolean).join("/");
  const where = pod || a["container.name"] || a["pprof.endpoint"] || a["cgroup.path"]?.replace(/([0-9a-f]{12})[0-9a-f]{52}/g, "$1") || a["host.name"];
  const name = a["service.name"] || where || "";
  return { name, detail: [a["service.version"], where !== name && where].filter(Boolean).join(" · ") };
}

/** @param {Attributes | null} attributes */
export const titleOf = (attributes) => Object.values(nameTarget(attributes)).filter(Boolean).join(" · ");

/**
 * An attribute's value as people should see it.
 * @param {string} key
 * @param {string} value
 */
export function nameValue(key, value) {
  const attributes = known.get(`${key}=${value}`);
  if (attributes && titleOf(attributes)) return titleOf(attributes);
  // Other producers may give their instances names.
  return isId(key) && /^[0-9a-f-]{32,}$/.test(value) ? `unknown ${nameKey(key)} ${value.slice(0, 4)}…` : value;
}
