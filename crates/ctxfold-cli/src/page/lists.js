// Lists of messages. Rows are made as they come into view, and a row's text when it is opened.

const BATCH_ROWS = 60;
const PREVIEW_CHARS = 240;
const CHARS_BEFORE_MATCH = 24;
// Laying out megabytes of text would freeze the page, so it waits to be asked for.
const FIRST_CHARS = 60000;

const watchers = new Map();

function numbered(number, tag) {
  return { ...report.messages[number - 1], number, tag };
}

/** The row for the system prompt and the tools, which every request has. */
function fixedPart() {
  const { text, tokens } = report.fixed;
  const about = text ? undefined : "only its size is known";
  return tokens > 0 ? [{ ...report.fixed, label: "System and tools", about }] : [];
}

function fillList(list, items, { pattern, whenEmpty } = {}) {
  watchers.get(list)?.disconnect();
  const more = element("button", "more");
  let shown = 0;
  const showBatch = () => {
    const rows = items.slice(shown, (shown += BATCH_ROWS)).map((item) => row(item, pattern));
    more.before(...rows);
    if (document.activeElement === more) rows[0]?.firstChild.focus();
    if (shown >= items.length) more.remove();
    else more.textContent = `Show more (${grouped(items.length - shown)} left)`;
  };
  list.replaceChildren(more);
  list.scrollTop = 0;
  showBatch();
  if (items.length === 0) list.append(element("p", "empty", whenEmpty));

  const onSight = (entries) => entries.at(-1).isIntersecting && showBatch();
  const watcher = new IntersectionObserver(onSight, { root: list, rootMargin: "300px" });
  watcher.observe(more);
  watchers.set(list, watcher);
  more.addEventListener("click", showBatch);
}

function row(item, pattern) {
  const isFold = item.as === "fold";
  const summary = holding(
    element("summary"),
    item.number ? element("span", "number", `#${item.number}`) : "",
    element("span", `role ${isFold ? "fold" : item.role}`, item.label ?? item.role),
    holding(element("span", "preview"), ...preview(item.about ?? item.text, pattern)),
    item.tag ? element("span", "tag", item.tag) : "",
    element("span", "tokens", grouped(item.tokens)),
  );
  summary.lastChild.title = "Tokens";
  const details = holding(element("details"), summary);
  const fill = () => {
    if (details.children.length > 1) return;
    details.append(...body(item.text, (text) => (isFold ? outlined(text) : marked(text, pattern))));
  };
  details.addEventListener("toggle", () => {
    fill();
    // The heading of a long message sticks to the top of its list, far from where it is once that is closed.
    if (!details.open) summary.scrollIntoView({ block: "nearest" });
    else if (pattern) details.querySelector("pre mark, .more")?.scrollIntoView({ block: "nearest" });
  });
  if (item.isOpen) {
    details.open = true;
    fill();
  }
  return details;
}

function preview(text, pattern) {
  const from = Math.max(0, pattern ? text.search(pattern) - CHARS_BEFORE_MATCH : 0);
  const line = piece(text, from, PREVIEW_CHARS).replace(/[ \t\r\n]+/g, " ");
  return line ? marked((from > 0 ? "\u2026" : "") + line, pattern) : [];
}

function body(text, toNodes) {
  const block = holding(element("pre"), ...toNodes(piece(text, 0, FIRST_CHARS) || "(no text)"));
  if (text.length <= FIRST_CHARS) return [block];
  const rest = element("button", "more", `Show all ${grouped(text.length)} characters`);
  rest.addEventListener("click", () => {
    const seenMarks = block.querySelectorAll("mark").length;
    block.replaceChildren(...toNodes(text));
    block.tabIndex = -1;
    block.focus({ preventScroll: true });
    rest.remove();
    block.querySelectorAll("mark")[seenMarks]?.scrollIntoView({ block: "center" });
  });
  return [block, rest];
}
