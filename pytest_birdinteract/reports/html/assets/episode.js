// Most of the file is transcripts, so they are parsed only once an episode is opened or searched.
let parsedDetails;
const details = () => (parsedDetails ??= readData("details"));
const text = (numbers = []) => numbers.map((chunk) => details().chunks[chunk]).join("");

const LONGEST_UNFOLDED = 600;
const MOST_UNFOLDED_LINES = 8;

function episodeBody(row) {
  const episode = details().episodes[row.position];
  const link = element("a", "", "link to this episode");
  link.href = `#${new URLSearchParams({ episode: row.id })}`;
  if (!episode) return element("div", "body", element("p", "muted", "Not played. It counts as 0. · ", link));
  return element(
    "div",
    "body",
    element("p", "muted", `${episode.facts.join(" · ")} · `, link),
    text(episode.explanation) && element("p", `conclusion ${row.status}`, text(episode.explanation)),
    episode.warnings.map((warning) => element("p", "alert", text(warning))),
    episode.guard && guardTurns(episode.guard, row.status),
    episode.phases.map((phase, index) => phaseView(phase, index + 1, episode.budget)),
    text(episode.traceback) && turn("traceback", element("pre", "", text(episode.traceback))),
  );
}

function phaseView(phase, ordinal, budget) {
  const result = phase.passed ? badge("passed", `passed, reward ${phase.reward}`) : badge("failed", "not passed");
  return element(
    "div",
    "phase",
    element("h3", "", `Phase ${ordinal} `, element("small", "", `${phase.category} `), result),
    turn("user", speech("user", phase.request)),
    phase.turns.flatMap((step) => stepTurns(step, budget)),
  );
}

function stepTurns(step, budget) {
  const result = text(step.result);
  if (step.tool === "prompt") return turn("prompt", folded(result));
  if (step.tool === "model") return result.trim() && turn("model", thought(result));
  const label = [step.tool.replaceAll("_", " "), spending(step, budget)].flat();
  if (step.tool === "ask_user" && !step.refused) {
    const reply = turn("user", speech("user", step.result), leakAlert(step.leaks));
    return [turn(label, speech("agent", step.given)), reply];
  }
  const given = text(step.given);
  return turn(
    label,
    given && (step.tool.endsWith("_sql") ? sqlBlock(given) : element("p", "speech agent", given)),
    step.verdict ? verdictView(step.verdict) : step.refused ? element("p", "alert", result) : output(result),
  );
}

function spending(step, budget) {
  if (!step.cost) return [];
  const left = step.left ?? 0;
  const meter = Object.assign(element("meter"), { max: budget, value: left });
  meter.setAttribute("aria-label", `${details().unit} left`);
  return [element("small", "", `${left} of ${budget} ${details().unit} left`), meter];
}

function verdictView(verdict) {
  const word = element("strong", "", verdict.passed ? "Passed. " : "Failed. ");
  return element(
    "div",
    `verdict ${verdict.passed ? "passed" : "failed"}`,
    element("p", "", word, text(verdict.explanation)),
    text(verdict.error) && element("pre", "", text(verdict.error)),
    verdict.broken && element("p", "alert", "The task's own gold or test is broken."),
    text(verdict.other) && element("p", "alert", text(verdict.other)),
    text(verdict.recheck) && element("p", verdict.disputed ? "alert" : "muted", text(verdict.recheck)),
    text(verdict.gold) && element("pre", "", text(verdict.gold)),
  );
}

function guardTurns(guard, status) {
  const rating = element("p", "", element("strong", "", `Rated ${guard.rating}. `), text(guard.reasoning));
  return [
    turn("question", speech("agent", guard.question)),
    guard.action && turn("classifier", element("p", "speech thought", guard.action)),
    turn("simulator", speech("user", guard.reply), leakAlert(guard.leaks)),
    turn("judge", element("div", `verdict ${status}`, rating)),
  ];
}

const turn = (label, ...content) => element("div", "turn", element("header", "", label), element("div", "", ...content));
const speech = (speaker, numbers) => element("p", `speech ${speaker}`, text(numbers));
const leakAlert = (leaks) => leaks?.length && element("p", "alert", `Possible leak: ${leaks.join(", ")}`);
const isLong = (words) => words.length > LONGEST_UNFOLDED || words.split("\n").length > MOST_UNFOLDED_LINES;
const thought = (words) => (isLong(words) ? folded(words) : element("p", "speech thought", words));
const output = (words) => words && (isLong(words) ? folded(words) : element("pre", "", words));

function folded(words) {
  const start = words.trim().replace(/\s+/g, " ").slice(0, 70);
  const summary = `${start}… (${number(words.length)} characters)`;
  return onDemand("fold", summary, () => element("pre", "", words));
}

// Prompts and look-ups are left out: they hold the schema, so every episode would match a column's name.
function searchableText(row) {
  const episode = details().episodes[row.position];
  if (!episode) return row.id;
  const steps = episode.phases.flatMap((phase) => phase.turns);
  const parts = [
    ...[episode.explanation, episode.traceback, ...episode.warnings],
    ...[episode.guard?.question, episode.guard?.reply, episode.guard?.reasoning],
    ...episode.phases.map((phase) => phase.request),
    ...steps.flatMap((step) => [step.given, step.verdict?.explanation, step.verdict?.error, step.verdict?.recheck]),
    ...steps.filter((step) => ["ask_user", "model"].includes(step.tool)).map((step) => step.result),
  ];
  return [row.id, row.cause, ...parts.map((part) => text(part))].join("\n");
}
