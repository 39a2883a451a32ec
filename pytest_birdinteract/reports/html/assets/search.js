// Finds the rows that hold every word of a query, in the row, in its filters' values or in the opened episode.
const lowerChunks = [];

function rowText(row) {
  const { shown, folded } = episodeText(row.position);
  const inRow = [row.id, row.status.replace("_", " "), row.request, row.cause, row.score];
  return { shown: [...inRow, ...Object.values(row.facets).flat(), shown].join("\n").toLowerCase(), folded };
}

// `shown` are the rows that match as they are drawn. `folded` are the others that match with their folded prompts
// and look-ups. A chunk ends in white space, so no word spans two.
function searchRows(rows, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return { shown: rows, folded: [] };
  // A whole id finds that task alone: shop_1, and not shop_10 too.
  const named = rows.filter((row) => words.length === 1 && [row.task, row.id].some((id) => id.toLowerCase() === words[0]));
  if (named.length) return { shown: named, folded: [] };
  const holders = new Map(words.map((word) => [word, []]));
  const holds = (chunk, word) =>
    (holders.get(word)[chunk] ??= (lowerChunks[chunk] ??= details().chunks[chunk].toLowerCase()).includes(word));
  const found = { shown: [], folded: [] };
  for (const row of rows) {
    row.text ??= rowText(row);
    const missing = words.filter((word) => !row.text.shown.includes(word));
    if (!missing.length) found.shown.push(row);
    else if (missing.every((word) => row.text.folded.some((chunk) => holds(chunk, word)))) found.folded.push(row);
  }
  return found;
}
