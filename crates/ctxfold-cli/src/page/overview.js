// What the page says in words: whether its folds are real, the main figures, and the small print.

function lead() {
  if (!report.is_simulated) {
    return folds.length > 0
      ? "These folds were really made, and are shown as the store has them."
      : "The store has no fold of this conversation.";
  }
  const window = `a window of ${counted(report.window, "token")}`;
  if (report.steps === 0) return "The conversation has no reply yet, so there is no request to replay.";
  if (folds.length > 0) {
    const overflow = points.findIndex((point) => point.endless_tokens > estimated(report.window));
    const without = overflow < 0 ? "" : ` Without them, step ${grouped(overflow + 1)} would overflow it.`;
    return `What ctxfold would have done in ${window}: the agent never saw these folds.${without}`;
  }
  return largest(requestTotals) < estimated(report.trigger)
    ? `In ${window}, ctxfold would have changed nothing: no request reaches the trigger. A smaller --window shows folds.`
    : `In ${window}, ctxfold would have made no fold: there was nothing to gain, or automatic compaction is off.`;
}

function figures() {
  const [last, peak] = [points.at(-1), largest(requestTotals)];
  const percent = (part, whole) => `${grouped(Math.round((100 * part) / Math.max(1, whole)))}%`;
  const length = ["Messages", grouped(report.messages.length), `in ${counted(report.steps, "step")}`];
  const most = largest(last.kinds);
  const share = ["Largest share", percent(most, totals.at(-1)), `${KINDS[last.kinds.indexOf(most)][1].toLowerCase()}, at the end`];
  if (folds.length > 0) {
    const folded = folds.at(-1).folded;
    return [
      length,
      ["Folds", grouped(folds.length), `${counted(folded, "message")} folded`],
      ["Largest context", grouped(peak), `${grouped(last.endless_tokens)} without compaction`],
      share,
      ["Cost", percent(last.cost, last.endless_cost), "of the cost in an endless window"],
    ];
  }
  const spare = estimated(report.trigger) - peak;
  const room = spare > 0 ? `${grouped(spare)} tokens under the trigger` : "none made";
  return [
    length,
    ["Folds", "0", room],
    ["Largest context", grouped(peak), report.window ? `${percent(peak, estimated(report.window))} of the window` : "tokens"],
    share,
  ];
}

function notes() {
  const isStored = !report.is_simulated;
  return [
    report.is_simulated &&
      "No model was called. A summary takes room and is paid for, but only a placeholder is shown. " +
        "A replay cannot tell whether the agent would have solved its task.",
    report.is_log &&
      "This is all of the log as one conversation, also what the agent compacted, cleared or rewound. " +
        (report.unlogged_tokens === null
          ? "It lacks the tools and may lack the system prompt, and has no usage to take their size from, so they are not counted."
          : `Its usage shows ${counted(report.unlogged_tokens, "token")} of system prompt and tools that it lacks, and they are counted.`),
    report.density !== 1 &&
      `The provider counted ${report.density} tokens for each of ours, so the window and the trigger are drawn to that scale.`,
    isStored &&
      (report.window === null
        ? "The store does not record the window, so none is drawn. Give --window to see one."
        : "The store does not record the window. The one shown is from your settings, and may not be the one that was in force."),
    isStored && "The excerpts that were shown beside the user's messages are left out.",
    !report.has_fixed_part &&
      "A handle reaches its conversation up to that fold, without the system prompt and tools. They are not counted.",
    !report.has_all_folds && "Earlier folds are no longer in the store, so the steps before the first one here are drawn unfolded.",
    "Tokens are estimates. Cost is in tokens of plain input, and counts input and summaries: " +
      `cached input at ${report.cache_read_price} times the plain price, new input at ${report.cache_write_price}, ` +
      `and a summary's output at ${report.output_price}. Each summary is taken to read its input from the cache.`,
    "This file holds the text of the whole conversation. It uses no network.",
  ].filter(Boolean);
}

function showOverview() {
  byId("title").textContent = visible(title);
  document.title = `${visible(title)} \u2013 ctxfold report`;
  byId("badge").textContent = report.is_simulated ? "Simulated" : "Recorded";
  byId("lead").textContent = lead();
  for (const [name, value, detail] of figures()) {
    const parts = [element("dt", "", name), element("dd", "value", value), element("dd", "detail", detail)];
    byId("figures").append(holding(element("div"), ...parts));
  }
  byId("notes").append(...notes().map((note) => element("li", "", note)));
}
