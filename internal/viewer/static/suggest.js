// Finds what a mistyped text may have meant.

const longest = 100;

/**
 * The number of letters to add, remove, change or swap.
 * @param {string} a
 * @param {string} b
 */
export function distance(a, b) {
  const rows = [[...Array(b.length + 1).keys()]];
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      row[j] = Math.min(rows[i - 1][j] + 1, row[j - 1] + 1, rows[i - 1][j - 1] + Number(a[i - 1] !== b[j - 1]), swapped ? rows[i - 2][j - 2] + 1 : Infinity);
    }
    rows.push(row);
  }
  return rows[a.length][b.length];
}

/**
 * The candidates that are like a text or hold it, nearest first.
 * @param {string} typed
 * @param {string[]} candidates
 */
export function nearMatches(typed, candidates) {
  const wanted = typed.toLowerCase().replace(/[*?]/g, "").slice(0, longest);
  const tolerance = Math.max(1, Math.floor(wanted.length / 3));
  const scored = candidates.map((candidate) => {
    const text = candidate.toLowerCase().slice(0, longest);
    const holds = Math.min(text.length, wanted.length) >= 2 && (text.includes(wanted) || wanted.includes(text));
    const startsAlike = wanted.length >= 5 && distance(wanted, text.slice(0, wanted.length)) <= 1;
    return { candidate, score: Math.min(distance(wanted, text), holds || startsAlike ? tolerance : Infinity) };
  });
  return scored.filter(({ score }) => score <= tolerance).sort((a, b) => a.score - b.score).map(({ candidate }) => candidate);
}
