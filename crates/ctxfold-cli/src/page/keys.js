// A browser gives the keys for scrolling to the box that was used last, even once that is off screen.

const SCROLLING = { ArrowUp: -0.05, ArrowDown: 0.05, PageUp: -0.9, PageDown: 0.9, ArrowLeft: 0, ArrowRight: 0 };
const BOXES = ".list, .choices, .chart";

function isOnScreen(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < window.innerHeight;
}

function startKeys() {
  let clicked = null;
  document.addEventListener("pointerdown", (event) => (clicked = event.target.closest(BOXES)));
  const scrollPageInstead = (event) => {
    const box = event.target === document.body ? clicked : event.target.closest(BOXES);
    if (!(event.key in SCROLLING) || event.altKey || event.metaKey || !box || isOnScreen(box)) return;
    event.preventDefault();
    event.stopPropagation();
    window.scrollBy(0, SCROLLING[event.key] * window.innerHeight);
  };
  document.addEventListener("keydown", scrollPageInstead, { capture: true });
}
