// The address holds the list's state: #episodes?status=failed&q=words, or #episode=ID for an open one.
const PAGE_SIZE = 100;
const rows = readData("rows").map((row, position) => ({ ...row, position }));
const [form, list, pager, clear, count] = ["filters", "list", "pager", "clear", "count"].map((id) =>
  document.getElementById(id),
);
const [previous, range, next] = pager.children;
let matching = rows;
let first = 0;

const chosenFilters = () => [...new FormData(form)].filter(([, value]) => value.trim());

function rowView(row) {
  const summary = [
    badge(row.status, row.status.replace("_", " ")),
    element("code", "", row.id),
    element("span", "request", row.request),
    element("span", "why", row.cause, row.facets.flag.map((flag) => badge("flag", flag))),
    element("span", "reward", row.score),
  ];
  return onDemand("episode", summary, () => episodeBody(row));
}

function showPageOf(position) {
  first = position - (position % PAGE_SIZE);
  const shown = matching.slice(first, first + PAGE_SIZE);
  list.replaceChildren(...shown.map((row) => (row.view ??= rowView(row))));
  pager.hidden = matching.length <= PAGE_SIZE;
  previous.disabled = first === 0;
  next.disabled = first + PAGE_SIZE >= matching.length;
  range.textContent = `${number(first + 1)} to ${number(first + shown.length)} of ${number(matching.length)}`;
}

function focusRow(position) {
  const row = matching[position];
  if (!row) return;
  if (!row.view?.isConnected) showPageOf(position);
  row.view.firstChild.focus();
}

function searched(candidates, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  // A whole id finds that task alone: shop_1, and not shop_10 too.
  const named = words.length === 1 && ((row) => row.task.toLowerCase() === words[0]);
  if (named && rows.some(named)) return candidates.filter(named);
  return candidates.filter((row) =>
    words.every((word) => (row.searchable ??= searchableText(row).toLowerCase()).includes(word)),
  );
}

function applyFilters() {
  const chosen = chosenFilters();
  const facets = chosen.filter(([name]) => name !== "q");
  const candidates = rows.filter((row) => facets.every(([name, value]) => row.facets[name].includes(value)));
  matching = searched(candidates, form.elements.q.value);
  count.textContent = `${number(matching.length)} of ${number(rows.length)} match`;
  clear.hidden = chosen.length === 0;
  showPageOf(0);
}

function filtersChanged() {
  applyFilters();
  history.replaceState(null, "", `#episodes?${new URLSearchParams(chosenFilters())}`);
}

function openEpisode(row) {
  if (!matching.includes(row)) {
    form.reset();
    applyFilters();
  }
  showPageOf(matching.indexOf(row));
  row.view.open = true;
  row.view.fill();
  row.view.firstChild.focus({ preventScroll: true });
  row.view.scrollIntoView();
}

function followAddress() {
  const address = location.hash.slice(1);
  const id = new URLSearchParams(address).get("episode");
  if (id !== null) {
    const row = rows.find((each) => each.id === id) ?? rows.find((each) => each.task === id);
    if (row) openEpisode(row);
  } else if (address.startsWith("episodes?")) {
    const wanted = new URLSearchParams(address.slice("episodes?".length));
    for (const field of form.elements) field.value = wanted.get(field.name) ?? "";
    applyFilters();
    count.focus({ preventScroll: true });
    document.getElementById("episodes").scrollIntoView();
  }
}

function moveFocus(step) {
  const current = [...list.children].indexOf(document.activeElement.closest(".episode"));
  focusRow(current < 0 ? first : first + current + step);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const action = { "/": () => form.elements.q.focus(), j: () => moveFocus(1), k: () => moveFocus(-1) }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
form.addEventListener("input", filtersChanged);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  focusRow(0);
});
clear.addEventListener("click", () => {
  form.reset();
  filtersChanged();
  form.elements.q.focus();
});
previous.addEventListener("click", () => focusRow(first - PAGE_SIZE));
next.addEventListener("click", () => focusRow(first + PAGE_SIZE));
// A click on a link to the current address fires no hashchange.
document.addEventListener("click", (event) => event.target.hash === location.hash && followAddress());
addEventListener("hashchange", followAddress);
applyFilters();
followAddress();
