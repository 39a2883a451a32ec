// Lists the tasks won and lost. Each opens to what changed, and to both runs' episodes side by side.
const FIRST_SHOWN = 10;
const comparisons = readData("moves");

function moveView(move, names, kind) {
  const cause = move.cause && (kind === "won" ? `was: ${move.cause}` : move.cause);
  const summary = [
    badge(kind === "won" ? "passed" : "failed", kind),
    element("code", "", move.name),
    element("span", "request", move.request),
    element("span", "why", cause, move.mark && badge("flag", move.mark)),
    element("span", "reward", move.scores),
  ];
  return onDemand("episode move", summary, () => moveBody(move, names));
}

function moveBody(move, names) {
  const notes = move.notes.flatMap(([label, words]) => [element("dt", "", label), element("dd", "", words)]);
  const sql = move.sql.map(([label, words]) => element("div", "", element("h4", "", label), sqlBlock(words)));
  const sides = move.tries.map((tries, side) => sideView(`${side ? "Run" : "Baseline"}: ${names[side]}`, tries));
  return element(
    "div",
    "",
    element("div", "body change", element("dl", "facts", notes), sql.length && element("div", "sides", sql)),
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

for (const list of document.querySelectorAll(".moved")) {
  const { comparison, kind } = list.dataset;
  const { names, [kind]: moves } = comparisons[comparison];
  const views = (some) => some.map((move) => moveView(move, names, kind));
  list.append(...views(moves.slice(0, FIRST_SHOWN)));
  if (moves.length <= FIRST_SHOWN) continue;
  const more = element("button", "more", `Show the other ${number(moves.length - FIRST_SHOWN)}`);
  more.addEventListener("click", () => {
    const rest = views(moves.slice(FIRST_SHOWN));
    more.replaceWith(...rest);
    rest[0].firstChild.focus();
  });
  list.append(more);
}
