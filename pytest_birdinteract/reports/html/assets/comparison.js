// Lists the tasks won and lost. Each opens to what changed, and to both runs' episodes side by side.
// The address names the task that was opened last: #task=NAME, with &run=2 and so on after the first comparison.
const FIRST_SHOWN = 10;
const comparisons = readData("moves");

const addressOf = (task, comparison) => `#${new URLSearchParams({ task, ...(comparison && { run: comparison + 1 }) })}`;

function moveView(move, names, kind, address) {
  const cause = move.cause && (kind === "won" ? `was: ${move.cause}` : move.cause);
  const summary = [
    badge(kind === "won" ? "passed" : "failed", kind),
    element("code", "", move.name),
    element("span", "request", move.request),
    element("span", "why", cause, move.mark && badge("flag", move.mark)),
    element("span", "reward", move.scores),
  ];
  const view = onDemand("episode move", summary, () => moveBody(move, names, address));
  view.dataset.address = address;
  view.firstChild.addEventListener("click", () => {
    if (!view.open) history.replaceState(null, "", address);
    else if (location.hash === address) history.replaceState(null, "", `#${view.closest("section").id}`);
  });
  return view;
}

function moveBody(move, names, address) {
  const link = element("p", "muted", Object.assign(element("a", "", "link to this task"), { href: address }));
  const notes = move.notes.flatMap(([label, words]) => [element("dt", "", label), element("dd", "", words)]);
  const sql = move.sql.map(([label, words]) => element("div", "", element("h4", "", label), sqlBlock(words)));
  const sides = move.tries.map((tries, side) => sideView(`${side ? "Run" : "Baseline"}: ${names[side]}`, tries));
  return element(
    "div",
    "",
    element("div", "body change", link, element("dl", "facts", notes), sql.length && element("div", "sides", sql)),
    element("div", "sides transcripts", sides),
  );
}

function sideView(title, tries) {
  const options = tries.map((each) => new Option(each.label, each.position, each.shown, each.shown));
  const menu = Object.assign(element("select", "", options), { ariaLabel: `Episode of ${title}` });
  const body = () => episodeBody({ position: Number(menu.value) });
  const side = element("div", "side", element("header", "", element("h4", "", title), tries.length > 1 && menu), body());
  menu.addEventListener("change", () => side.lastChild.replaceWith(body()));
  return side;
}

function followLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const task = fields.get("task");
  const address = addressOf(task, Number(fields.get("run") ?? 1) - 1);
  const [list, views] = [...lists].find(([, each]) => each.some((view) => view.dataset.address === address)) ?? [];
  const notice = document.getElementById("notice");
  notice.hidden = task === null || Boolean(list);
  notice.textContent = notice.hidden ? "" : `“${task}” is not among the tasks that were won or lost.`;
  if (!notice.hidden) notice.scrollIntoView();
  if (task === null || !list) return;
  const view = views.find((each) => each.dataset.address === address);
  if (!view.isConnected) list.replaceChildren(...views);
  view.open = true;
  view.fill();
  view.firstChild.focus({ preventScroll: true });
  view.scrollIntoView();
}

const lists = new Map();
for (const list of document.querySelectorAll(".moved")) {
  const { comparison, kind } = list.dataset;
  const { names, [kind]: moves } = comparisons[comparison];
  const views = moves.map((move) => moveView(move, names, kind, addressOf(move.name, Number(comparison))));
  lists.set(list, views);
  list.append(...views.slice(0, FIRST_SHOWN));
  if (moves.length <= FIRST_SHOWN) continue;
  const more = element("button", "more", `Show the other ${number(moves.length - FIRST_SHOWN)}`);
  more.addEventListener("click", () => {
    more.replaceWith(...views.slice(FIRST_SHOWN));
    views[FIRST_SHOWN].firstChild.focus();
  });
  list.append(more);
}
addEventListener("hashchange", followLink);
followLink();
