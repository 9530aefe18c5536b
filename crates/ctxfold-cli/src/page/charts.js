// The two charts. They share one cursor, and their legends give the values under it.

// In the order of each point's `kinds`.
const KINDS = [
  ["system", "System and tools"],
  ["fold", "Fold text"],
  ["user", "User"],
  ["assistant", "Assistant"],
  ["reasoning", "Reasoning"],
  ["tool", "Tool output"],
  ["media", "Media"],
];
const MARGIN = { top: 26, right: 10, bottom: 22, left: 40 };
const MARKER_RADIUS = 10;

const { points, folds } = report;
const totals = points.map((point) => sum(point.kinds));
// The end of the conversation was never sent, and may be larger than any request.
const requestTotals = totals.slice(0, report.steps || totals.length);
/** A size by the provider's count, as we would estimate it. */
const estimated = (tokens) => Math.round(tokens / report.density);
const kindsInUse = KINDS.map(([name, label], at) => ({ name, label, at })).filter(({ at }) =>
  points.some((point) => point.kinds[at] > 0),
);
const [sizeChart, costChart] = [byId("size-chart"), byId("cost-chart")];
const pointName = (at) => (at < report.steps ? `Step ${grouped(at + 1)}` : "At the end");
const whose = report.is_simulated ? "" : " (your setting)";
let cursor = points.length - 1;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** A round interval that parts `span` into `count` pieces or fewer. */
function interval(span, count) {
  const least = Math.max(1, span / count);
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

/** A chart's scales. Point `at` spans `x(at)` to `x(at + 1)`. */
function scales(chart, top = 1) {
  const width = chart.clientWidth - MARGIN.left - MARGIN.right;
  const height = chart.clientHeight - MARGIN.top - MARGIN.bottom;
  const x = (at) => +(MARGIN.left + (width * at) / points.length).toFixed(2);
  const y = (value) => +(MARGIN.top + height * (1 - value / top)).toFixed(2);
  const across = (value, name) =>
    shape("line", { class: name, x1: x(0), x2: x(points.length), y1: y(value), y2: y(value) });
  return { width, height, top, x, y, across };
}

function draw(chart, { width, height, top, x, y, across }, layers, markers = []) {
  const svg = shape("svg", { "aria-hidden": true });
  for (let value = 0; value <= top; value += interval(top, 5)) {
    const place = { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" };
    svg.append(across(value, "grid"), shape("text", place, brief(value)));
  }
  const every = interval(report.steps, width / 56);
  svg.append(shape("text", { x: MARGIN.left - 6, y: y(0) + 17, "text-anchor": "end" }, "step"));
  for (let step = every; step <= report.steps; step += every) {
    const place = { x: x(step - 0.5), y: y(0) + 17, "text-anchor": "middle" };
    svg.append(shape("text", place, grouped(step)));
  }
  // A nested picture clips what rises above the scale.
  const box = { x: 0, y: MARGIN.top - 1, width: chart.clientWidth, height: height + 2 };
  const plot = shape("svg", { ...box, viewBox: Object.values(box).join(" ") });
  svg.append(holding(plot, ...layers), shape("line", { class: "cursor", y1: y(top), y2: y(0) }));
  markers.forEach((marker) => svg.append(marker));
  chart.replaceChildren(svg);
}

function drawSizes() {
  const peak = largest(totals);
  // A window far above the conversation would flatten it.
  const showsWindow = report.window !== null && report.window <= 4 * peak;
  const scale = scales(sizeChart, Math.max(1, peak, showsWindow ? estimated(report.window) : 0) * 1.1);
  const { x, y, across } = scale;
  const stairs = (values) => values.map((value, at) => `V${y(value)}H${x(at + 1)}`).join("");
  const layers = kindsInUse.map(({ name, at }) => {
    const heights = points.map((point) => sum(point.kinds.slice(0, at + 1)));
    return shape("path", { class: `area ${name}`, d: `M${x(0)},${y(0)}${stairs(heights)}V${y(0)}` });
  });
  layers.reverse();
  if (folds.length > 0) {
    const from = folds[0].point;
    const rise = (point, at) => `V${y(point.endless_tokens)}H${x(from + at + 1)}`;
    const d = `M${x(from)},${y(totals[from - 1] ?? 0)}${points.slice(from).map(rise).join("")}`;
    layers.push(shape("path", { class: "without", d }));
  }
  for (const name of showsWindow ? ["window", "trigger"] : []) {
    const place = { class: "limit", x: x(0) + 2, y: y(estimated(report[name])) + (name === "window" ? -4 : 12) };
    layers.push(across(estimated(report[name]), name), shape("text", place, name + whose));
  }
  draw(sizeChart, scale, layers, foldMarkers(scale));
}

/** Where folds crowd, only the chosen one keeps its number. */
function foldMarkers({ width, x, y }) {
  const places = folds.map((fold) => x(fold.point));
  const isNear = (at, other) => Math.abs(places[at] - places[other]) < 2 * MARKER_RADIUS + 1;
  const markers = places.map((place, at) => {
    const isChosen = at === chosenFold;
    const isNumbered = isChosen || !(isNear(at, at - 1) || isNear(at, at + 1));
    const middle = MARKER_RADIUS + 2;
    const marker = shape("g", { class: `marker${isChosen ? " chosen" : ""}`, "data-fold": at });
    if (isNumbered || width / folds.length > 2 * MARKER_RADIUS) {
      marker.append(shape("line", { x1: place, x2: place, y1: middle, y2: y(0) }));
    }
    return holding(
      marker,
      shape("title", {}, `Fold ${at + 1}`),
      shape("circle", { cx: place, cy: middle, r: isNumbered ? MARKER_RADIUS + (at > 98) : 3.5 }),
      isNumbered ? shape("text", { x: place, y: middle + 4 }, at + 1) : "",
    );
  });
  const onTop = markers.splice(chosenFold, 1);
  return markers.concat(onTop);
}

function drawCosts() {
  const last = points.at(-1);
  const scale = scales(costChart, Math.max(1, last.cost, last.endless_cost) * 1.06);
  const line = (name, key) => {
    const rest = points.map((point, at) => `L${scale.x(at + 1)},${scale.y(point[key])}`);
    return shape("path", { class: name, d: `M${scale.x(0)},${scale.y(0)}${rest.join("")}` });
  };
  draw(costChart, scale, [line("without", "endless_cost"), line("with", "cost")]);
}

function moveCursor(to) {
  cursor = Math.min(Math.max(to, 0), points.length - 1);
  const point = points[cursor];
  const sizes = kindsInUse.map(({ name, label, at }) => [name, label, point.kinds[at]]);
  if (folds.length > 0) sizes.push(["without", "Without compaction", point.endless_tokens]);
  if (report.window !== null) {
    sizes.push(["window", `Window${whose}`, report.window]);
    sizes.push(["trigger", `Trigger${whose}`, report.trigger]);
  }
  byId("size-at").textContent = `${pointName(cursor)}: ${counted(totals[cursor], "token")}`;
  byId("cost-at").textContent = `${pointName(cursor)}, in input tokens`;
  showValues(sizeChart, byId("size-legend"), sizes);
  showValues(costChart, byId("cost-legend"), [
    ["with", "With compaction", point.cost],
    ["without", "Without", point.endless_cost],
  ]);
}

function showValues(chart, legend, values) {
  const item = ([name, label, value]) =>
    holding(element("li"), element("i", name), label, element("b", "", grouped(value)));
  legend.replaceChildren(...values.map(item));
  const spoken = values.map(([, label, value]) => `${label} ${value}`).join(", ");
  chart.setAttribute("aria-valuenow", cursor + 1);
  chart.setAttribute("aria-valuetext", `${pointName(cursor)}: ${spoken}`);
  const place = scales(chart).x(cursor + 0.5);
  chart.querySelector(".cursor")?.setAttribute("transform", `translate(${place})`);
}

function drawCharts() {
  drawSizes();
  drawCosts();
  moveCursor(cursor);
}

function startCharts() {
  const page = Math.ceil(points.length / 10);
  const moves = {
    ArrowLeft: -1, ArrowDown: -1, PageDown: -page, Home: -Infinity,
    ArrowRight: 1, ArrowUp: 1, PageUp: page, End: Infinity,
  };
  for (const chart of [sizeChart, costChart]) {
    chart.setAttribute("aria-valuemin", 1);
    chart.setAttribute("aria-valuemax", points.length);
    const follow = (event) => {
      const along = event.clientX - chart.getBoundingClientRect().left - MARGIN.left;
      moveCursor(Math.floor((along / scales(chart).width) * points.length));
    };
    chart.addEventListener("pointermove", follow);
    chart.addEventListener("pointerdown", follow);
    chart.addEventListener("keydown", (event) => {
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      moveCursor(cursor + moves[event.key]);
    });
  }
  new ResizeObserver(drawCharts).observe(sizeChart);
}
