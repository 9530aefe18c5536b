// Choosing a fold, and showing it beside what it replaced.

let chosenFold = 0;

/** An item of the view of fold `at`, or of what that replaced. `keptTag` is for one that is as in the history. */
function viewItem(item, at, keptTag) {
  if (item.as === "kept") return numbered(item.number, keptTag);
  if (item.as === "earlier_fold") {
    const note = folds[at - 1].view.find((seen) => seen.as === "fold");
    return { ...note, tokens: item.tokens, label: `Text of fold ${at}`, about: "" };
  }
  if (item.as !== "fold") return { ...item, tag: item.as.replace("_", " ") };
  const after = folds[at].view.length - 1 - folds[at].view.indexOf(item);
  const about = after > 0 ? `followed by ${counted(after, "message")}` : "";
  return { ...item, label: `Text of fold ${at + 1}`, about, isOpen: true };
}

function showPanes(at) {
  const seen = folds[at].view.map((item) => viewItem(item, at, "kept"));
  const replaced = folds[at].replaced.map((item) => viewItem(item, at));
  const tokens = (items) => sum(items.map((item) => item.tokens));
  const kept = [...fixedPart(), ...seen.filter((item) => item.tag === "kept")];
  const size = (items, all) => `${counted(items.length, "message")}, ${counted(tokens(all), "token")}`;
  byId("seen-size").textContent = size(seen, [...fixedPart(), ...seen]);
  byId("replaced-size").textContent = `${size(replaced, replaced)}; ${grouped(tokens(kept))} more stay`;
  fillList(byId("seen"), [...fixedPart(), ...seen], { whenEmpty: "Nothing." });
  fillList(byId("replaced"), replaced, { whenEmpty: "Nothing." });
}

/** The fold that the page's address names, so that Back and a reload return to it. */
function foldInAddress() {
  const at = Number(/^#fold-(\d+)$/.exec(location.hash)?.[1]) - 1;
  return folds[at] ? at : undefined;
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
  showPanes(at);
}

function startFolds() {
  byId("folds").hidden = false;
  if (report.is_simulated) {
    byId("seen-title").textContent = "What the model would see";
    byId("replaced-title").textContent = "What it would replace";
  }
  const choose = (at) => {
    chooseFold(at);
    history.replaceState(null, "", `#fold-${at + 1}`);
    cursor = folds[at].point;
    drawCharts();
  };
  folds.forEach((_, at) => {
    const radio = Object.assign(element("input"), { type: "radio", name: "fold", autocomplete: "off" });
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
  window.addEventListener("hashchange", () => choose(foldInAddress() ?? chosenFold));
  chooseFold(foldInAddress() ?? 0);
}
