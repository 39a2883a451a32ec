// Draws an opened episode from the page's `details`, which EpisodeDetails writes.
// Most of the file is transcripts, so they are parsed only once an episode is opened or searched.
let parsedDetails;
const details = () => (parsedDetails ??= readData("details"));
const text = (numbers = []) => numbers.map((chunk) => details().chunks[chunk]).join("");

const LONGEST_UNFOLDED = 600;
const LONGEST_UNFOLDED_PROMPT = 130;
const MOST_UNFOLDED_LINES = 8;

// An episode is first described as a tree of parts. Drawing and searching read the same tree, so whatever is
// shown can be found. A part with `draw` makes its own element, and its children are only searched.
const part = (tag, className, ...children) => ({ tag, className, children: children.flat(2).filter(Boolean) });
const drawnBy = (draw, ...children) => ({ draw, children });

function drawn(each) {
  if (typeof each === "string") return each;
  return each.draw ? each.draw() : element(each.tag, each.className, each.children.map(drawn));
}

// `position` is the episode's place in `details`. `link` is an element to end the first line, if any.
function episodeBody({ position }, link) {
  return drawn(episodeParts(details().episodes[position], link && [" · ", drawnBy(() => link)]));
}

// `shown` is the episode's text. `folded` numbers the chunks of its folded prompts and look-ups.
function episodeText(position) {
  const shown = [];
  const folded = [];
  const read = (each) => {
    if (typeof each === "string") return shown.push(each);
    if (each.chunks) folded.push(each.chunks);
    each.children.forEach(read);
  };
  read(episodeParts(details().episodes[position]));
  return { shown: shown.join("\n"), folded: folded.flat() };
}

function episodeParts(episode, link) {
  const conclusion = [part("strong", "", episode.conclusion), " ", text(episode.explanation)];
  return part(
    "div",
    "body",
    part("p", "muted", episode.facts.join(" · "), link),
    episode.conclusion && part("p", `conclusion ${episode.disputed ? "flag" : episode.status}`, conclusion),
    episode.warnings.map((warning) => part("p", "alert", text(warning))),
    episode.guard && guardTurns(episode.guard, episode.status),
    episode.phases.map((phase, index) => phaseView(phase, index + 1, episode)),
    text(episode.gold) && turn("gold", part("pre", "", text(episode.gold))),
    text(episode.traceback) && turn("traceback", part("pre", "", text(episode.traceback))),
  );
}

function phaseView(phase, ordinal, episode) {
  const result = part("span", `badge ${phase.tone}`, phase.result);
  return part(
    "div",
    "phase",
    part("h3", "", `Phase ${ordinal} `, part("small", "", `${phase.category} `), result),
    turn("user", speech("user", phase.request)),
    text(phase.missed) && turn("not asked", part("p", "alert missed", text(phase.missed))),
    phase.turns.map((step) => stepTurns(step, episode)),
  );
}

function stepTurns(step, episode) {
  if (step.tool === "prompt") {
    const short = lengthOf(step.result) <= LONGEST_UNFOLDED_PROMPT;
    return turn("prompt", short ? aside(text(step.result).trim()) : foldedLookUp(step.result));
  }
  if (step.tool === "model") return text(step.result).trim() && turn("model", thought(text(step.result)));
  const name = drawnBy(() => step.tool.replaceAll("_", " "), step.tool);
  const label = [name, spending(step, episode)];
  if (step.tool === "ask_user" && !step.refused) {
    const reply = turn("user", speech("user", step.result), leakAlert(step.leaks));
    const remark = step.remark && part("small", "remark", text(step.remark));
    return [turn(label, speech("agent", step.given), remark), reply];
  }
  const given = text(step.given);
  return turn(label, given && callView(step.tool, given), stepResult(step));
}

function callView(tool, given) {
  if (tool.endsWith("_sql")) return drawnBy(() => sqlBlock(given), given);
  return tool === "submit_rows" ? part("pre", "", given) : part("p", "speech agent", given);
}

function stepResult(step) {
  if (step.verdict) return verdictView(step.verdict);
  if (step.refused) return part("p", "alert", text(step.result));
  if (step.look_up && (lengthOf(step.result) > LONGEST_UNFOLDED || isLong(text(step.result)))) {
    return foldedLookUp(step.result);
  }
  return output(text(step.result));
}

function spending(step, { budget, unit }) {
  if (!step.cost) return [];
  if (budget === null) return [part("small", "", `cost ${step.cost}`)];
  const left = step.left ?? 0;
  const meter = () => Object.assign(element("meter"), { max: budget, value: left, ariaLabel: `${unit} left` });
  return [part("small", "", `${left} of ${budget} ${unit} left`), drawnBy(meter)];
}

function verdictView(verdict) {
  const word = part("strong", "", verdict.passed ? "Passed. " : "Failed. ");
  return part(
    "div",
    `verdict ${verdict.passed ? "passed" : "failed"}`,
    part("p", "", word, text(verdict.explanation), verdict.cause && [" ", part("code", "muted", verdict.cause)]),
    text(verdict.error) && part("pre", "", text(verdict.error)),
    verdict.broken && part("p", "alert", "The task's own gold or test is broken."),
    text(verdict.other) && part("p", "alert", text(verdict.other)),
    text(verdict.recheck) && part("p", verdict.disputed ? "alert" : "muted", text(verdict.recheck)),
    text(verdict.gold) && part("pre", "", text(verdict.gold)),
  );
}

function guardTurns(guard, status) {
  const rating = part("p", "", part("strong", "", `Rated ${guard.rating}. `), text(guard.reasoning));
  const reply = text(guard.reply) || guard.rating ? speech("user", guard.reply) : aside("No reply.");
  const meaning = part("p", "muted", guard.meaning);
  return [
    turn("question", speech("agent", guard.question)),
    guard.action && turn("classifier", aside(guard.action)),
    turn("simulator", reply, leakAlert(guard.leaks)),
    turn("judge", guard.rating ? part("div", `verdict ${status}`, rating, meaning) : aside("No rating.")),
  ];
}

const turn = (label, ...content) => part("div", "turn", part("header", "", label), part("div", "", ...content));
const speech = (speaker, numbers) => part("p", `speech ${speaker}`, text(numbers));
const aside = (words) => part("p", "speech thought", words);
const leakAlert = (leaks) => leaks?.length && part("p", "alert", `Possible leak: ${leaks.join(", ")}`);
const lengthOf = (numbers = []) => numbers.reduce((sum, chunk) => sum + details().chunks[chunk].length, 0);
const isLong = (words) => words.length > LONGEST_UNFOLDED || words.split("\n").length > MOST_UNFOLDED_LINES;
const thought = (words) => (isLong(words) ? folded(words) : aside(words));
const output = (words) => words && (isLong(words) ? folded(words) : part("pre", "", words));

function foldTitle(start, length) {
  return `${start.trimStart().slice(0, 400).replace(/\s+/g, " ").slice(0, 70)}… (${number(length)} characters)`;
}

function folded(words) {
  const title = foldTitle(words, words.length);
  return drawnBy(() => onDemand("fold", title, () => element("pre", "", words)), title, words);
}

// These hold the schema, so they are searched only on request: every episode would match a column's name.
function foldedLookUp(chunks = []) {
  const title = foldTitle(text(chunks.slice(0, 2)), lengthOf(chunks));
  return { ...drawnBy(() => onDemand("fold", title, () => element("pre", "", text(chunks))), title), chunks };
}
