// The list of episodes. It is drawn from `state`, of which each entry of the browser's history keeps a copy.
const PAGE_SIZE = 100;
const rows = readData("rows").map((row, position) => ({ ...row, position }));
const [form, list, pager, clear, count, unfold, notice] = "filters list pager clear count unfold notice"
  .split(" ")
  .map((id) => document.getElementById(id));
const [previous, range, next] = pager.children;
const menus = [...form.querySelectorAll("select")];
const labels = new Map([...form.querySelectorAll("option")].map((option) => [option, option.textContent]));
let state = plainState();
let matching = rows;
let lastSearch = {};
let typing = false;

function rowView(row) {
  const summary = [
    badge(row.status, row.status.replace("_", " ")),
    element("code", "", row.id),
    element("span", "request", row.request),
    element("span", "why", row.cause, row.facets.flag.flatMap((flag) => [" ", badge("flag", flag)])),
    element("span", "reward", row.score),
  ];
  const link = element("a", "", "link to this episode");
  link.href = addressOf({ ...plainState(), open: [row.id] });
  const view = onDemand("episode", summary, () => episodeBody(row, link));
  view.firstChild.addEventListener("click", (event) => {
    event.preventDefault();
    const others = state.open.filter((id) => id !== row.id);
    change({ open: view.open ? others : [...others, row.id] });
  });
  return view;
}

// `except` names a filter to leave out.
function filtered(candidates, except) {
  const chosen = Object.entries(state.filters).filter(([name]) => name !== except);
  return candidates.filter((row) => chosen.every(([name, value]) => row.facets[name]?.includes(value)));
}

function searched() {
  if (lastSearch.query !== state.query) lastSearch = { query: state.query, ...searchRows(rows, state.query) };
  const { shown, folded } = lastSearch;
  return state.folded ? [...shown, ...folded].sort((one, other) => one.position - other.position) : shown;
}

// An option's count is what the list would hold if it were chosen.
function drawMenu(menu, found) {
  const candidates = filtered(found, menu.name);
  const counts = new Map([["", candidates.length]]);
  for (const value of candidates.flatMap((row) => row.facets[menu.name])) counts.set(value, (counts.get(value) ?? 0) + 1);
  for (const option of menu.options) {
    option.textContent = `${labels.get(option)} (${number(counts.get(option.value) ?? 0)})`;
  }
  menu.value = state.filters[menu.name] ?? "";
}

function drawPage() {
  state.page = Math.min(state.page, Math.max(Math.ceil(matching.length / PAGE_SIZE), 1));
  const first = (state.page - 1) * PAGE_SIZE;
  const shown = matching.slice(first, first + PAGE_SIZE);
  const views = shown.map((row) => (row.view ??= rowView(row)));
  // Putting the same rows in again would lose the focus.
  if (views.length !== list.childElementCount || views.some((view, index) => view !== list.children[index])) {
    list.replaceChildren(...views);
  }
  for (const { id, view } of shown) {
    view.open = state.open.includes(id);
    if (view.open) view.fill();
  }
  pager.hidden = matching.length <= PAGE_SIZE;
  previous.disabled = first === 0;
  next.disabled = first + PAGE_SIZE >= matching.length;
  range.textContent = `${number(first + 1)} to ${number(first + shown.length)} of ${number(matching.length)}`;
}

function draw() {
  const found = searched();
  matching = filtered(found);
  if (form.elements.q.value !== state.query) form.elements.q.value = state.query;
  for (const menu of menus) drawMenu(menu, found);
  count.textContent = `${number(matching.length)} of ${number(rows.length)} match`;
  const inFolds = filtered(lastSearch.folded).length;
  unfold.hidden = !inFolds && !state.folded;
  unfold.firstChild.checked = state.folded;
  unfold.lastChild.textContent = `look in folded prompts and look-ups too (${number(inFolds)} more)`;
  clear.hidden = !state.query && !Object.keys(state.filters).length;
  notice.hidden = !state.notice;
  notice.textContent = state.notice;
  drawPage();
}

// Each change is a step that Back undoes, except that the keys of one search make one step.
function change(changes, { typed = false } = {}) {
  state = { ...state, notice: "", ...changes };
  // The entry comes first, so that the one before it keeps its scroll position even if the list gets shorter.
  history[typed && typing ? "replaceState" : "pushState"](state, "", addressOf(state));
  typing = typed;
  draw();
}

const narrow = (changes, options) => change({ ...changes, page: 1, open: [] }, options);
const pageOf = (position) => Math.floor(position / PAGE_SIZE) + 1;

function focusRow(position) {
  if (!matching[position]) return;
  if (pageOf(position) !== state.page) change({ page: pageOf(position), open: [] });
  matching[position].view.firstChild.focus();
}

function followLink(wanted) {
  state = wanted;
  const row = rows.find((each) => each.id === wanted.open[0]);
  if (row && !filtered(searched()).includes(row)) {
    const said = `${wanted.notice} The link's filters hide “${row.id}”, so they are left out.`;
    state = { ...plainState(), open: wanted.open, notice: said.trim() };
  }
  if (row) state.page = pageOf(filtered(searched()).indexOf(row));
  draw();
  (row ? row.view.firstChild : count).focus({ preventScroll: true });
  (row && !state.notice ? row.view : document.getElementById("episodes")).scrollIntoView();
}

// On a return to an entry, the browser itself restores the scroll position. A link to a section leaves the list.
function followHistory(stored) {
  typing = false;
  const wanted = !stored && stateAt(location.hash, rows);
  if (wanted) followLink(wanted);
  else {
    state = stored ?? state;
    draw();
  }
  history.replaceState(state, "", location.hash === "#episodes" && !stored ? addressOf(state) : undefined);
}

function moveFocus(step) {
  const current = [...list.children].indexOf(document.activeElement.closest(".episode"));
  focusRow((state.page - 1) * PAGE_SIZE + (current < 0 ? 0 : current + step));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("[type=search], select")) return;
  const action = { "/": () => form.elements.q.focus(), j: () => moveFocus(1), k: () => moveFocus(-1) }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
form.addEventListener("input", ({ target: { name, value } }) => {
  if (name === "q") return narrow({ query: value }, { typed: true });
  const chosen = Object.entries({ ...state.filters, [name]: value }).filter(([, each]) => each);
  narrow({ filters: Object.fromEntries(chosen) });
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  focusRow(0);
});
unfold.addEventListener("input", (event) => narrow({ folded: event.target.checked }));
clear.addEventListener("click", () => {
  change(plainState());
  form.elements.q.focus();
});
previous.addEventListener("click", () => focusRow((state.page - 2) * PAGE_SIZE));
next.addEventListener("click", () => focusRow(state.page * PAGE_SIZE));
// A click on a link to the current address makes no new entry.
document.addEventListener("click", (event) => event.target.hash === location.hash && followHistory(null));
addEventListener("popstate", (event) => followHistory(event.state));
// The file may have been written again since its entry was stored, so a reload reads the address.
followHistory(performance.getEntriesByType("navigation")[0]?.type === "back_forward" ? history.state : null);
