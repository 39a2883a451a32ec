// The list's state, and the address that stands for it: #episodes?status=failed&q=words&page=2&episode=ID, or
// #episode=ID with no filter. `open` has the ids of the opened episodes, and the address names the last.
const plainState = () => ({ filters: {}, query: "", folded: false, page: 1, open: [], notice: "" });

function addressOf({ filters, query, folded, page, open }) {
  const episode = open.at(-1);
  const fields = { q: query.trim(), folded: folded && "yes", ...filters, page: !episode && page > 1 && page, episode };
  const given = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  if (!given.size) return "#episodes";
  return episode && given.size === 1 ? `#${given}` : `#episodes?${given}`;
}

// Null for an address that is not about the list. What the run lacks is left out, and named in `notice`.
function stateAt(address, rows) {
  const fields = address.match(/^#(?:episodes\?|(?=episode=))(.*)/s)?.[1];
  if (fields === undefined) return null;
  const state = plainState();
  const notices = [];
  for (const [name, value] of new URLSearchParams(fields)) {
    if (!value) continue;
    if (name === "q") state.query = value;
    else if (name === "folded") state.folded = value === "yes";
    else if (name === "page") state.page = Math.max(Number.parseInt(value, 10) || 1, 1);
    else if (name === "episode") {
      const row = rows.find((each) => each.id === value) ?? rows.find((each) => each.task === value);
      if (row) state.open = [row.id];
      else notices.push(`This run has no episode “${value}”.`);
    } else if (!rows.some((row) => Object.hasOwn(row.facets, name))) {
      notices.push(`This report has no filter “${name}”, so it is left out.`);
    } else if (rows.some((row) => row.facets[name].includes(value))) state.filters[name] = value;
    else notices.push(`This run has no episode with ${name.replaceAll("_", " ")} “${value}”, so that filter is left out.`);
  }
  return { ...state, notice: notices.join(" ") };
}
