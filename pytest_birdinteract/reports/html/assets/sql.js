const SQL_KEYWORDS = new Set(
  `add after all alter and any array as asc before begin between by cascade case cast check column commit conflict
  constraint create cross declare default delete desc distinct do drop each else elsif end except execute exists
  explain false fetch filter first for foreign from full function group having if ilike in index inner insert
  intersect interval into is join key language last lateral left like limit loop materialized not null nulls offset on
  or order outer over partition pragma primary procedure recursive references rename replace return returning
  returns right rollback row rows select set table temp temporary then trigger true truncate union unique update
  using values view when where window with within`.split(/\s+/),
);
const SQL_TOKEN =
  /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<string>'[^']*'?)|"[^"]*"?|(?<number>\d+(?:\.\d+)?)|(?<word>[\p{L}_][\p{L}\d_$]*)|[^]/gu;
const LONGEST_HIGHLIGHTED = 50000;

function tokenKind(match) {
  const { word } = match.groups;
  if (!word) return ["comment", "string", "number"].find((kind) => match.groups[kind]);
  if (SQL_KEYWORDS.has(word.toLowerCase())) return "keyword";
  return match.input[match.index + word.length] === "(" ? "function" : null;
}

function sqlBlock(sql) {
  if (sql.length > LONGEST_HIGHLIGHTED) return element("pre", "sql", sql);
  const block = element("pre", "sql");
  for (const match of sql.matchAll(SQL_TOKEN)) {
    const kind = tokenKind(match);
    block.append(kind ? element("span", `sql-${kind}`, match[0]) : match[0]);
  }
  block.normalize();
  return block;
}
