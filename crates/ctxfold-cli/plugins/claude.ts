// ctxfold's mod for Claude Code.

import type { EngineInterface, Register, SessionCompactInput, SessionMessage } from "claude-code";
import { command } from "./command.ts";
import { cause, exchange, type Host, mayBeFolded } from "./exchange.ts";

const RECALL = /^mcp__.*ctxfold.*__recall$/;
/** Claude Code hands a mod only this many of the newest messages. */
const MOST_MESSAGES = 4096;

export const register: Register = (on) => {
  on("session.compact", async ($, e, next) => {
    if (await isUnderRun($)) return next(e);
    // A summary that is written ahead would take the fold's place.
    if (e.trigger === "precompute") return { skip: "ctxfold folds when it is due" };
    try {
      return { messages: await compact($, e) };
    } catch (error) {
      $.ui.log(`did not fold, so Claude Code compacts by itself: ${cause(error)}`);
      return next(e);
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

async function compact($: EngineInterface, e: SessionCompactInput): Promise<SessionMessage[]> {
  const request = await conversation($, e.agentId);
  const model = await $.session.model();
  const { fold, notice } = await exchange(await host($, e.agentId), {
    ...request,
    action: "compact",
    instructions: e.instructions,
    model,
    can_continue: true,
  });
  if (!fold) throw new Error(notice);
  $.ui.log(notice ?? "");
  // All that ctxfold may keep is what the user has said since the last reply.
  const since = e.messages.findLastIndex((row) => row.role !== "user" || row.toolResults?.length);
  const kept = fold.keep_from < request.messages.length ? e.messages.slice(since + 1) : [];
  return [{ role: "user", text: fold.text, toolUses: [] }, ...kept];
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

/** Under `ctxfold run` the proxy does the folding. */
async function isUnderRun($: EngineInterface): Promise<boolean> {
  return Boolean(await $.env.get("CTXFOLD_RUN"));
}
