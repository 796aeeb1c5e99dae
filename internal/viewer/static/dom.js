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
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} choices
 * @param {string} chosen
 */
export function offer(select, choices, chosen) {
  const all = choices.some(([value]) => value === chosen) ? choices : [[chosen, chosen], ...choices];
  select.replaceChildren(...all.map(([value, text]) => new Option(text, value, false, value === chosen)));
}

/** @param {string} kind */
export const swatch = (kind) => make("span", { className: `swatch ${kind}` });

/**
 * @param {string} text
 * @param {string} [className]
 */
export const numberCell = (text, className = "") => make("td", { className: `number ${className}` }, text);
