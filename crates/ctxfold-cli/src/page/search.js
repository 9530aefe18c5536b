// Searching all the messages.

/** For each message, the index of the first fold that stands for it. */
const foldOf = [];
folds.forEach((fold, at) => {
  while (foldOf.length < fold.folded) foldOf.push(at);
});

// What people type for the marks that models and editors write.
const ALIKE = ["'\u2018\u2019\u02bc", '"\u201c\u201d\u201e', "-\u2010\u2011\u2013\u2014\u2212"];

/** Each way that `character` may be written: itself or one like it, and those as escapes in JSON. */
function spellings(character) {
  const hex = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const alike = ALIKE.find((group) => group.includes(character)) ?? character;
  const cased = [...alike].flatMap((one) => [one, one.toLowerCase(), one.toUpperCase()]);
  return new Set(cased.flatMap((one) => [one, JSON.stringify(one).slice(1, -1), one.split("").map(hex).join("")]));
}

/** Finds `query` in any letter case and spelling, with any white space between its words. */
function patternFor(query) {
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const any = (character) => `(?:${[...spellings(character)].map(literal).join("|")})`;
  const words = query.split(/\s+/).map((word) => [...word].map(any).join(""));
  return new RegExp(words.join("(?:\\s|\\\\[nt])+"), "giu");
}

function search() {
  const query = byId("search").value.trim();
  const pattern = query ? patternFor(query) : undefined;
  const has = ({ text }) => !pattern || text.search(pattern) >= 0;
  const tagged = (number) => numbered(number, number <= foldOf.length && `fold ${foldOf[number - 1] + 1}`);
  // Folds name a message as #87, so that finds the message itself first.
  const asked = Number(/^#(\d+)$/.exec(query)?.[1]);
  const items = report.messages.flatMap((message, at) => (has(message) && at + 1 !== asked ? tagged(at + 1) : []));
  if (byId("by-size").checked) items.sort((a, b) => b.tokens - a.tokens);
  if (report.messages[asked - 1]) items.unshift(tagged(asked));
  const all = counted(report.messages.length, "message");
  byId("found").textContent = pattern ? `${grouped(items.length)} of ${all}` : all;
  items.unshift(...fixedPart().filter(has));
  fillList(byId("results"), items, { pattern, whenEmpty: pattern ? "No message has this text." : "None yet." });
}

function startSearch() {
  const focus = (event) => {
    event.preventDefault();
    byId("messages").scrollIntoView();
    byId("search").focus();
  };
  byId("to-search").addEventListener("click", focus);
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== byId("search") && !event.ctrlKey && !event.metaKey) focus(event);
  });
  byId("search").addEventListener("input", search);
  byId("by-size").addEventListener("change", search);
  search();
}
