// Elements and text. The conversation reaches the page only through `textContent` and text nodes.

const byId = (id) => document.getElementById(id);
const { title, report } = JSON.parse(byId("data").textContent);

const MAX_MARKS = 500;
// Controls, and the characters that break lines or reorder the text around them.
const UNSEEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

const grouped = new Intl.NumberFormat("en").format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 }).format;
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);

function element(tag, className = "", text = "") {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.textContent = text;
  return node;
}

function holding(node, ...children) {
  node.append(...children);
  return node;
}

function visible(text) {
  return text.replaceAll("\r\n", "\n").replace(UNSEEN, (character) => {
    const code = character.charCodeAt(0);
    if (code < 0x20) return String.fromCharCode(0x2400 + code);
    return `\u27e8U+${code.toString(16).toUpperCase().padStart(4, "0")}\u27e9`;
  });
}

/** `text` as nodes, with what `pattern` finds marked. */
function marked(text, pattern) {
  const nodes = [];
  let from = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    nodes.push(visible(text.slice(from, match.index)), element("mark", "", visible(match[0])));
    from = match.index + match[0].length;
    if (nodes.length >= 2 * MAX_MARKS) break;
  }
  return [...nodes, visible(text.slice(from))];
}

/** A fold's text with its own headings set off. Nothing inside a fence can pass for one. */
function outlined(text) {
  const lines = document.createDocumentFragment();
  let fence = null;
  for (const line of text.split("\n")) {
    const isQuoted = fence !== null && line !== fence;
    if (!isQuoted) fence = fence === null && line.startsWith("```") ? line : null;
    const kind = isQuoted ? "" : line.startsWith("#") ? "title" : "frame";
    lines.append(element("span", kind, visible(`${line}\n`)));
  }
  return [lines];
}

/** `text.slice`, but never through the middle of a character. */
function piece(text, from, length) {
  return text.slice(from, from + length).replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, "");
}
