// ctxfold's extension for pi.

import type { Usage } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { command } from "./command.ts";
import { cause, exchange, mayBeFolded, type SummaryPrompt, type Written } from "./exchange.ts";
import { isUnderRun, nodeHost } from "./node.ts";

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
      tell(context, `ctxfold ${notice}`, "info");
      // With an id that no earlier entry has, pi keeps none.
      const firstKeptEntryId = ids[fold.keep_from] ?? "none";
      const usage = used.length > 0 ? used.reduce(sum) : undefined;
      return { compaction: { summary: fold.text, firstKeptEntryId, tokensBefore, usage } };
    } catch (error) {
      if (event.signal.aborted) return { cancel: true };
      tell(context, `ctxfold did not fold, so pi compacts by itself: ${cause(error)}`, "warning");
      return undefined;
    }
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

function tell(context: ExtensionContext, text: string, level: "info" | "warning"): void {
  if (context.hasUI) context.ui.notify(text, level);
  else console.error(text);
}
