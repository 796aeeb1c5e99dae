// Makes elements. Text is only ever given to the DOM as text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string | false | undefined)} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) {
    if (child) element.append(child);
  }
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return element;
}

/**
 * Gives a select its choices, as pairs of value and text. The chosen value is always among them.
 * Choices that are the same stay in place, so that an open list stays open.
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} choices
 * @param {string} chosen
 */
export function offer(select, choices, chosen) {
  const all = choices.some(([value]) => value === chosen) ? choices : [[chosen, chosen], ...choices];
  if (JSON.stringify(all) !== JSON.stringify([...select.options].map((option) => [option.value, option.textContent]))) {
    select.replaceChildren(...all.map(([value, text]) => new Option(text, value)));
  }
  if (select.value !== chosen) select.value = chosen;
}

/** @param {string} kind */
export const swatch = (kind) => make("span", { className: `swatch ${kind}` });

/**
 * @param {string} text
 * @param {string} [className]
 */
export const numberCell = (text, className = "") => make("td", { className: `number ${className}` }, text);

/** @param {...(Node | string | false)} children */
export const note = (...children) => make("p", { className: "note" }, ...children);

/** @typedef {[string, import("./place.js").Place]} Way  a link's text, and where it leads */

/** @param {Way[]} ways */
export const links = (ways) => ways.map(([text, place]) => make("a", { href: place.href }, text));

/**
 * Stands in for a view that has nothing to show.
 * @param {string} title
 * @param {(string | HTMLElement)[]} paragraphs
 * @param {Way[]} ways
 */
export function empty(title, paragraphs, ways = []) {
  return make("div", { className: "empty" },
    make("h2", {}, title),
    ...paragraphs.map((paragraph) => (typeof paragraph === "string" ? make("p", { className: "quiet" }, paragraph) : paragraph)),
    make("div", { className: "row" }, ...links(ways)));
}
