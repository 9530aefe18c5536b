// ctxfold's mod for Claude Code.

import type {
  ApiMessage,
  EngineInterface,
  Register,
  SessionCompacted,
  SessionCompactInput,
  SessionMessage,
} from "claude-code";
import { command } from "./command.ts";
import { cause, exchange, type Host, mayBeFolded } from "./exchange.ts";

const RECALL = /^mcp__.*ctxfold.*__recall$/;
/** Claude Code hands a mod only this many of the newest messages. */
const MOST_MESSAGES = 4096;
/** What stops Claude Code's own compaction once the user's PreCompact hooks have run. */
const TAKEN_OVER = "ctxfold compacts instead";

export const register: Register = (on) => {
  /** The loops whose PreCompact hooks are to run with no compaction after them, or have just run. */
  const stages = new Map<string | undefined, "before" | "after">();

  on("classic.PreCompact", async (_$, e, next) => {
    const stage = stages.get(e.agent_id);
    if (stage === "after") return {};
    const verdict = await next(e);
    return stage === "before" ? { ...verdict, block: verdict.block ?? TAKEN_OVER } : verdict;
  });

  on("session.compact", async ($, e, next) => {
    if (await isUnderRun($)) return next(e);
    // A summary that is written ahead would take the fold's place.
    if (e.trigger === "precompute") return { skip: "ctxfold folds when it is due" };
    try {
      if (await mayHaveHooks($)) {
        // Only its own compaction runs those hooks, so that is started and then stopped.
        stages.set(e.agentId, "before");
        const own = await next(e);
        if (!own.skip?.includes(TAKEN_OVER)) return own;
        stages.set(e.agentId, "after");
      }
      return await compact($, e).catch((error) => {
        if (next.signal.aborted) return { skip: "it was cancelled" };
        tell($, `did not fold, so Claude Code compacts by itself: ${cause(error)}`);
        return next(e);
      });
    } finally {
      stages.delete(e.agentId);
    }
  });

  on("prompt.submit", async ($, e, next) => {
    const text = await excerpts($, e.text).catch(() => undefined);
    return next(text ? { ...e, context: [...(e.context ?? []), text] } : e);
  });

  // Recall only reads, so it needs no prompt unless a rule or the organisation asks for one.
  on("tool.check", { tool: /^mcp__plugin_ctxfold_ctxfold__recall$/ }, async (_$, e, next) => {
    const verdict = await next(e);
    const isDefault =
      verdict.decision === "ask" && !verdict.rule && !verdict.hook && !verdict.ceiling;
    return isDefault && !verdict.plugin ? { decision: "allow" } : verdict;
  });
};

async function compact($: EngineInterface, e: SessionCompactInput): Promise<SessionCompacted> {
  const request = await conversation($, e.agentId);
  const model = await $.session.model();
  const { fold, notice } = await exchange(await host($, e.agentId), {
    ...request,
    messages: request.messages.map((message) => withNotesApart(message, e.messages)),
    action: "compact",
    instructions: e.instructions,
    model,
    can_continue: true,
  });
  if (!fold) throw new Error(notice);
  tell($, notice ?? "");
  // All that ctxfold may keep is what the user has said since the last reply.
  const since = e.messages.findLastIndex((row) => row.role !== "user" || row.toolResults?.length);
  const kept = fold.keep_from < request.messages.length ? e.messages.slice(since + 1) : [];
  const shown = fold.media.length > 0 ? unseenMedia(request.messages, e.messages) : [];
  return { messages: [{ role: "user", text: fold.text, toolUses: [] }, ...shown, ...kept] };
}

/**
 * Claude Code adds its reminders, and what the user typed meanwhile, to the end of a result. A tool's
 * output could imitate those, but the rows have that output alone.
 */
function withNotesApart(message: ApiMessage, rows: readonly SessionMessage[]): ApiMessage {
  const notes: string[] = [];
  const content = message.content.map((block) => {
    const whole = block.content;
    if (typeof whole !== "string" || !whole.endsWith("</system-reminder>")) return block;
    const results = rows.flatMap((row) => row.toolResults ?? []);
    const output = results.find((result) => result.tool_use_id === block.tool_use_id)?.text.trim();
    if (!output || !whole.startsWith(`${output}\n\n<system-reminder>`)) return block;
    notes.push(whole.slice(output.length).trim());
    return { ...block, content: output };
  });
  return { ...message, content: [...content, ...notes.map((text) => ({ type: "text", text }))] };
}

/** A fold here is only text, so the calls whose images the model has yet to see stay after it. */
function unseenMedia(messages: ApiMessage[], rows: readonly SessionMessage[]): SessionMessage[] {
  const newest = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
  const hasMedia = ({ content }: ApiMessage["content"][number]) =>
    Array.isArray(content) && content.some(({ type }) => type === "image" || type === "document");
  const ids = newest.flatMap(({ content }) => content.filter(hasMedia).map((b) => b.tool_use_id));
  const results = rows.filter((row) => row.toolResults?.some((r) => ids.includes(r.tool_use_id)));
  const answered = results.flatMap((row) => row.toolResults ?? []).map((r) => r.tool_use_id);
  const calls = rows.flatMap((row) => row.toolUses).filter((c) => answered.includes(c.tool_use_id));
  return calls.length > 0 ? [{ role: "assistant", text: "", toolUses: calls }, ...results] : [];
}

async function excerpts($: EngineInterface, prompt: string): Promise<string | undefined> {
  if ((await isUnderRun($)) || !mayBeFolded((await $.session.messages())[0])) return undefined;
  const request = await conversation($, undefined);
  return (await exchange(await host($), { ...request, action: "excerpts", prompt })).excerpts[0]
    ?.text;
}

async function conversation($: EngineInterface, agentId: string | undefined) {
  const messages = await $.session.messages({ as: "api", agentId });
  if (!Array.isArray(messages)) throw new Error(messages.deny);
  if (messages.length >= MOST_MESSAGES - 2) throw new Error("it cannot be handed so many messages");
  const { window, breakdown } = (await $.session.usage({ breakdown: "summary" })).context;
  // The count and the tools are the main conversation's, and a sub-agent may have others.
  const isMain = agentId === undefined;
  return {
    agent: "claude",
    messages,
    folder: await $.session.root(),
    window: breakdown?.autoCompactThreshold ?? breakdown?.rawMaxTokens ?? window,
    tokens: isMain ? breakdown?.totalTokens : undefined,
    recall_tool: isMain
      ? (await $.tool.list()).find(({ name }) => RECALL.test(name))?.name
      : undefined,
  } as const;
}

async function host($: EngineInterface, agentId?: string): Promise<Host> {
  return {
    timeout: await $.env.get("CTXFOLD_PLUGIN_TIMEOUT"),
    run: async (stdin, seconds) => {
      const done = await $.process.run([command, "plugin"], { stdin, timeoutMs: seconds * 1000 });
      return { ...done, code: done.exitCode };
    },
    summarise: async ({ system, text, max_tokens: maxTokens }) => {
      const reply = await $.model.complete(
        system === undefined
          ? { from: { agentId }, prompt: text }
          : { model: await $.session.model(), system, prompt: text, maxTokens },
      );
      if (!reply.isAnswered) return { error: "error" in reply ? reply.error : reply.reason };
      const cut_off = system !== undefined && reply.usage.output_tokens >= maxTokens;
      return { text: reply.text, cut_off };
    },
  };
}

/** Whether the user has PreCompact hooks, or plugins that could bring some. */
async function mayHaveHooks($: EngineInterface): Promise<boolean> {
  const { hooks, enabledPlugins } = await $.settings.read();
  return "PreCompact" in Object(hooks) || Object.values(enabledPlugins ?? {}).some(Boolean);
}

/** The terminal is drawn afresh after a compaction, without the line, so there is a toast too. */
function tell($: EngineInterface, text: string): void {
  $.ui.log(text);
  $.ui.toast(text, { timeoutMs: 15_000 });
}

/** Under `ctxfold run` the proxy does the folding. */
async function isUnderRun($: EngineInterface): Promise<boolean> {
  return Boolean(await $.env.get("CTXFOLD_RUN"));
}
