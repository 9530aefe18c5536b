// ctxfold's extension for pi.

import type { Usage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { command } from "./command.ts";
import {
  cause,
  exchange,
  type Media,
  mayBeFolded,
  type SummaryPrompt,
  type Written,
} from "./exchange.ts";
import { isUnderRun, nodeHost } from "./node.ts";

type Level = "info" | "warning";
type Details = { ctxfoldMedia?: Media[] } | undefined;

export default function ctxfold(pi: ExtensionAPI): void {
  if (isUnderRun) return;
  // Otherwise the model would have to search for the tool.
  pi.registerMcpServer("ctxfold", { command, args: ["mcp"], exposure: "direct" });

  const conversation = (context: ExtensionContext) => {
    const { entries, messages } = context.sessionManager.buildSessionProjection();
    const ids = entries.flatMap((entry) => entry.messages.map(() => entry.sourceEntry.id));
    const recall_tool = pi.getActiveTools().find((name) => /ctxfold.*recall$/.test(name));
    return { ids, request: { agent: "pi", messages, recall_tool, folder: context.cwd } as const };
  };

  /** pi draws the chat afresh after a compaction, so this waits until then. */
  let news: [text: string, level: Level] | undefined;
  const tellNews = (_event: unknown, context: ExtensionContext) => {
    if (news) tell(context, ...news);
    news = undefined;
  };
  pi.on("session_compact", tellNews);
  pi.on("session_compact_failed", tellNews);

  pi.on("session_before_compact", async (event, context) => {
    const { tokensBefore, settings } = event.preparation;
    const used: Usage[] = [];
    try {
      const { ids, request } = conversation(context);
      const summarise = (prompt: SummaryPrompt) => write(context, prompt, event.signal, used);
      const { fold, notice } = await exchange(
        { ...nodeHost(event.signal), summarise },
        {
          ...request,
          action: "compact",
          window:
            context.model && Math.max(context.model.contextWindow - settings.reserveTokens, 0),
          tokens: tokensBefore,
          instructions: event.customInstructions,
          model: context.model?.id,
        },
      );
      if (!fold) throw new Error(notice);
      news = [`ctxfold ${notice}`, "info"];
      // With an id that no earlier entry has, pi keeps none.
      const firstKeptEntryId = ids[fold.keep_from] ?? "none";
      const usage = used.length > 0 ? used.reduce(sum) : undefined;
      const details: Details = { ctxfoldMedia: fold.media };
      return { compaction: { summary: fold.text, firstKeptEntryId, tokensBefore, usage, details } };
    } catch (error) {
      if (event.signal.aborted) return { cancel: true };
      news = [`ctxfold did not fold, so pi compacts by itself: ${cause(error)}`, "warning"];
      return undefined;
    }
  });

  // pi keeps a summary as text alone, so the fold's images are put after it in each request.
  pi.on("context", ({ messages }, context) => {
    const entry = context.sessionManager.getBranch().findLast(({ type }) => type === "compaction");
    const details = entry?.type === "compaction" ? (entry.details as Details) : undefined;
    const at = messages.findIndex(({ role }) => role === "compactionSummary");
    const content = (details?.ctxfoldMedia ?? []).map(({ mime, url }) => {
      return { type: "image", mimeType: mime, data: url.slice(url.indexOf(",") + 1) } as const;
    });
    if (at < 0 || content.length === 0) return undefined;
    return { messages: messages.toSpliced(at + 1, 0, { role: "user", content, timestamp: 0 }) };
  });

  pi.on("before_agent_start", async (event, context) => {
    if (event.messageType !== "user") return undefined;
    const { prompt } = event;
    const { request } = conversation(context);
    if (!mayBeFolded(request.messages.find(({ role }) => role !== "system"))) return undefined;
    const window = context.model?.contextWindow;
    const tokens = context.getContextUsage()?.tokens ?? undefined;
    const asked = exchange(nodeHost(), { ...request, action: "excerpts", prompt, window, tokens });
    const content = (await asked.catch(() => undefined))?.excerpts[0]?.text;
    return content ? { message: { customType: "ctxfold", content, display: false } } : undefined;
  });
}

async function write(
  context: ExtensionContext,
  prompt: SummaryPrompt,
  signal: AbortSignal,
  used: Usage[],
): Promise<Written> {
  if (!context.model) return { error: "no model is selected" };
  const question = { role: "user", content: prompt.text, timestamp: Date.now() } as const;
  const reply = await context.modelRegistry.complete(
    context.model,
    { systemPrompt: prompt.system, messages: [question] },
    { maxTokens: prompt.max_tokens, signal, cacheRetention: "none" },
  );
  used.push(reply.usage);
  if (reply.errorMessage) return { error: reply.errorMessage };
  const text = reply.content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return { text, cut_off: reply.stopReason !== "stop" };
}

function sum<T extends object>(first: T, second: T): T {
  const fields = Object.entries(first).map(([key, value]) => {
    const other = second[key as keyof T];
    return [key, typeof value === "object" ? sum(value, other) : value + (other ?? 0)];
  });
  return Object.fromEntries(fields);
}

function tell(context: ExtensionContext, text: string, level: Level): void {
  // The chat is drawn straight after the event.
  if (context.hasUI) setTimeout(context.ui.notify, 200, text, level);
  else console.error(text);
}
