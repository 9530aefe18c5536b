// Choosing a fold, and searching.

let chosenFold = 0;

/** For each message, the index of the first fold that stands for it. */
const foldOf = [];
folds.forEach((fold, at) => {
  while (foldOf.length < fold.folded) foldOf.push(at);
});

function seenItem(seen, at) {
  if (seen.as === "kept") return numbered(seen.number, "kept");
  if (seen.as !== "fold") return { ...seen, tag: seen.as };
  const after = folds[at].view.length - 1 - folds[at].view.indexOf(seen);
  const about = after > 0 ? `followed by ${counted(after, "message")}` : "";
  return { ...seen, label: `Text of fold ${at + 1}`, about, isOpen: true };
}

/** The fold text before it, and each message that this fold is the first to fold or that it clips. */
function replacedBy(at) {
  const [fold, earlier] = [folds[at], folds[at - 1]];
  const note = earlier?.view.find((seen) => seen.as === "fold");
  const items = note ? [{ ...seenItem(note, at - 1), about: "", isOpen: false }] : [];
  for (let number = (earlier?.folded ?? 0) + 1; number <= fold.folded; number++) {
    items.push(numbered(number));
  }
  const clipped = fold.view.filter((seen) => seen.as === "clipped");
  return items.concat(clipped.map((seen) => numbered(seen.number, "before clipping")));
}

function chooseFold(at) {
  chosenFold = at;
  const fold = folds[at];
  const choices = byId("fold-choices");
  const choice = choices.children[at];
  choice.control.checked = true;
  choices.scrollLeft = choice.offsetLeft - choices.clientWidth / 2;

  const when = fold.point < report.steps ? `before step ${grouped(fold.point + 1)}` : "at the end";
  byId("fold-facts").textContent =
    `Fold ${at + 1}, ${when}, takes the context from ${grouped(fold.tokens_before)} to ` +
    `${counted(fold.tokens_after, "token")}.` +
    (fold.folded > 1 ? ` It stands for messages 1 to ${grouped(fold.folded)}.` : "") +
    (fold.handle ? ` Its handle is ${visible(fold.handle)}.` : "");
  const panes = { seen: fold.view.map((seen) => seenItem(seen, at)), replaced: replacedBy(at) };
  for (const [id, items] of Object.entries(panes)) {
    const tokens = counted(sum(items.map((item) => item.tokens)), "token");
    byId(`${id}-size`).textContent = `${counted(items.length, "message")}, ${tokens}`;
    fillList(byId(id), items, { whenEmpty: "Nothing." });
  }
}

function startFolds() {
  byId("folds").hidden = false;
  if (report.is_simulated) {
    byId("seen-title").textContent = "What the model would see";
    byId("replaced-title").textContent = "What it would replace";
  }
  const choose = (at) => {
    chooseFold(at);
    cursor = folds[at].point;
    drawCharts();
  };
  folds.forEach((_, at) => {
    const radio = Object.assign(element("input"), { type: "radio", name: "fold" });
    radio.setAttribute("aria-label", `Fold ${at + 1}`);
    radio.addEventListener("change", () => choose(at));
    byId("fold-choices").append(holding(element("label", "", at + 1), radio));
  });
  sizeChart.addEventListener("click", (event) => {
    const marker = event.target.closest(".marker");
    if (!marker) return;
    choose(Number(marker.dataset.fold));
    byId("fold-facts").scrollIntoView({ block: "nearest" });
  });
  chooseFold(0);
}

function search() {
  const query = byId("search").value.trim();
  const pattern = query ? patternFor(query) : undefined;
  const items = report.messages.flatMap(({ text }, at) => {
    if (pattern && text.search(pattern) < 0) return [];
    return numbered(at + 1, at < foldOf.length && `fold ${foldOf[at] + 1}`);
  });
  if (byId("by-size").checked) items.sort((a, b) => b.tokens - a.tokens);
  const all = counted(report.messages.length, "message");
  byId("found").textContent = pattern ? `${grouped(items.length)} of ${all}` : all;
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

showOverview();
if (folds.length > 0) startFolds();
startSearch();
startCharts();
