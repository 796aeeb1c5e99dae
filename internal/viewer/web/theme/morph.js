// Changes a part of the page to match a newer copy, and leaves alone what the reader is using.

/**
 * An element is known by its tag and data-key, and a text by the element before it.
 * @param {Node | null} node
 * @returns {string}
 */
function keyOf(node) {
  if (node instanceof HTMLElement) return `${node.tagName} ${node.dataset.key ?? ""}`;
  return node ? `after ${keyOf(node.previousSibling)}` : "";
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return Boolean(selection && !selection.isCollapsed && selection.containsNode(node, true));
}

/**
 * Moving an element would end its selection and focus, or take it from under the reader's eye or pointer.
 * @param {Element} element
 */
const isInUse = (element) => isSelected(element) || element.matches(":hover, :focus-within") || element.querySelector("details[open]") !== null;

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function copyAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

/**
 * Pairs each of the fresh children with the first shown one that has its key, and removes the shown ones left over.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {[ChildNode | undefined, ChildNode][]}
 */
function pairChildren(shown, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const child of shown.childNodes) {
    const same = unpaired.get(keyOf(child)) ?? [];
    same.push(child);
    unpaired.set(keyOf(child), same);
  }
  /** @type {[ChildNode | undefined, ChildNode][]} */
  const pairs = [...fresh.childNodes].map((child) => [unpaired.get(keyOf(child))?.shift(), child]);
  for (const child of [...unpaired.values()].flat()) child.remove();
  return pairs;
}

/**
 * Makes one node like another, whose children it may take. Selected text stays as it is, details stay open,
 * and the rows of a table that is in use keep their order.
 * @param {Node} shown
 * @param {Node} fresh
 */
export function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (!isSelected(shown)) shown.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(shown, fresh);
  const keepOrder = shown instanceof HTMLTableSectionElement && isInUse(shown);
  const pairs = pairChildren(shown, fresh);
  let next = shown.firstChild;
  for (const [old, child] of pairs) {
    if (old) morph(old, child);
    if (keepOrder) {
      if (!old) shown.append(child);
    } else if (old && old === next) {
      next = old.nextSibling;
    } else {
      shown.insertBefore(old ?? child, next);
    }
  }
}
