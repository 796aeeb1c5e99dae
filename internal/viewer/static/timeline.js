// Draws a line over time, on which a drag selects a range.

/** @typedef {import("./api.js").Line} Line */

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {Line} line */
export const peak = (line) => Math.max(0, ...line.points.map((point) => point ?? 0));

/**
 * @param {{from: number, to: number, step: number}} span
 * @param {Line} line
 * @param {number} top  the value at the upper edge
 * @param {{range?: number[], onRange: (from: number, to: number) => void, onClick?: () => void, onHover?: (time: number | null) => void}} options
 */
export function timeline({ from, to, step }, line, top, { range, onRange, onClick, onHover }) {
  const width = (to - from) / step;
  let [outline, area] = ["", ""];
  line.points.forEach((value, i) => {
    if (value === null) return;
    const y = (100 - (97 * Math.max(0, value)) / (top || 1)).toFixed(1);
    outline += `${typeof line.points[i - 1] === "number" ? "L" : "M"}${i} ${y}h1`;
    area += `M${i} 100V${y}h1V100z`;
  });
  const marker = shape("rect", { class: "range", y: 0, height: 100, width: 0 });
  const mark = (/** @type {number[]} */ [first, last] = [from, from]) => {
    marker.setAttribute("x", String((first - from) / step));
    marker.setAttribute("width", String((last - first) / step));
  };
  mark(range);
  const svg = shape("svg", { class: "timeline", viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", "aria-hidden": "true" });
  svg.append(shape("path", { class: "area", d: area }), shape("path", { class: "line", d: outline }), marker);

  const timeAt = (/** @type {number} */ x) => {
    const box = svg.getBoundingClientRect();
    return from + (to - from) * Math.min(1, Math.max(0, (x - box.left) / box.width));
  };
  /** @type {number | null} */
  let pressedAt = null;
  const dragged = (/** @type {number} */ x) => [timeAt(pressedAt ?? x), timeAt(x)].sort((a, b) => a - b);
  svg.onpointerdown = (event) => {
    if (event.button !== 0) return;
    pressedAt = event.clientX;
    svg.setPointerCapture(event.pointerId);
  };
  svg.onpointermove = (event) => {
    onHover?.(timeAt(event.clientX));
    if (pressedAt !== null) mark(dragged(event.clientX));
  };
  svg.onpointerleave = () => onHover?.(null);
  svg.onpointerup = (event) => {
    if (pressedAt === null) return;
    const [first, last] = dragged(event.clientX);
    if (Math.abs(event.clientX - pressedAt) < 4) onClick?.();
    else onRange(first, Math.max(last, first + 1000));
  };
  svg.addEventListener("lostpointercapture", () => {
    pressedAt = null;
    mark(range);
  });
  return svg;
}
