// Finds the rows that hold every word and quoted phrase of a query, in the row, in its filters' values or in the opened episode.
const lowerChunks = [];
const WORD_OR_PHRASE = /["“]([^"“”]+)["”](?!\S)|['‘]([^'‘’]+)['’](?!\S)|\S+/g;

const plain = (words) => words.toLowerCase().replace(/\s+/g, " ");

// A lone quote is dropped, so the list does not go blank while a phrase is typed.
function wordsOf(query) {
  const found = [...plain(query).matchAll(WORD_OR_PHRASE)];
  return found.map(([word, double, single]) => (double ?? single ?? word.replace(/^["“'‘]+|["”'’]+$/g, "")).trim()).filter(Boolean);
}

function rowText(row) {
  const { shown, folded } = episodeText(row.position);
  const inRow = [row.id, row.status.replace("_", " "), row.request, row.cause, row.score];
  return { shown: plain([...inRow, ...Object.values(row.facets).flat(), shown].join(" ")), folded };
}

// `shown` are the rows that match as they are drawn. `folded` are the others that match with their folded prompts
// and look-ups. A chunk ends in white space, so only a phrase can span two.
function searchRows(rows, query) {
  const words = wordsOf(query);
  if (!words.length) return { shown: rows, folded: [] };
  // A whole id finds that task alone: shop_1, and not shop_10 too.
  const named = rows.filter((row) => words.length === 1 && [row.task, row.id].some((id) => id.toLowerCase() === words[0]));
  if (named.length) return { shown: named, folded: [] };
  const holders = new Map(words.flatMap((word) => word.split(" ")).map((word) => [word, []]));
  const holds = (chunk, word) =>
    (holders.get(word)[chunk] ??= (lowerChunks[chunk] ??= details().chunks[chunk].toLowerCase()).includes(word));
  const inFolds = (chunks, word) =>
    word.split(" ").every((each) => chunks.some((chunk) => holds(chunk, each))) &&
    (!word.includes(" ") || plain(text(chunks)).includes(word));
  const found = { shown: [], folded: [] };
  for (const row of rows) {
    row.text ??= rowText(row);
    const missing = words.filter((word) => !row.text.shown.includes(word));
    if (!missing.length) found.shown.push(row);
    else if (missing.every((word) => inFolds(row.text.folded, word))) found.folded.push(row);
  }
  return found;
}
