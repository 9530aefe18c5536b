// ctxfold's plugin for opencode.

import type { Hooks, Plugin, PluginInput } from "@opencode-ai/plugin";
import { command } from "./command.ts";
import { cause, exchange, type Reply } from "./exchange.ts";
import { isUnderRun, nodeHost } from "./node.ts";

type Transform = NonNullable<Hooks["experimental.chat.messages.transform"]>;
type Message = Parameters<Transform>[1]["messages"][number];
type Asked = Extract<Message["info"], { role: "user" }>;
type Client = PluginInput["client"];

const RECALL = "ctxfold_recall";
/** After a failure, ctxfold is left alone for this many times as long as it took to fail. */
const REST = 5;

export const ctxfold: Plugin = async ({ client, directory }) => {
  if (isUnderRun) return {};
  /** The last reply for each session, with the ids of the messages that it was for. */
  const last = new Map<string, { reply: Reply; ids: string[] }>();
  let failure: { why: string; until: number } | undefined;

  const ask = async (messages: Message[], asked: Asked) => {
    const started = Date.now();
    if (failure && started < failure.until) return;
    try {
      const reply = await exchange(nodeHost(), {
        agent: "opencode",
        action: "view",
        messages,
        folder: directory,
        window: await compactsAt(client, asked),
        recall_tool: (await offersRecall(client, asked)) ? RECALL : undefined,
      });
      last.set(asked.sessionID, { reply, ids: messages.map(({ info }) => info.id) });
      failure = undefined;
      if (reply.notice) await tell(client, `ctxfold ${reply.notice}`, "info");
    } catch (error) {
      const [why, isNews] = [cause(error), failure === undefined];
      failure = { why, until: Date.now() + REST * (Date.now() - started) };
      const text = `ctxfold is not folding, so opencode will compact by itself: ${why}`;
      if (isNews) await tell(client, text, "warning");
    }
  };

  return {
    config: async (config) => {
      config.mcp = { ctxfold: { type: "local", command: [command, "mcp"] }, ...config.mcp };
      // Recall only reads, so it needs no prompt. A rule that denies it, or names it, stays in force.
      const rules: Record<string, unknown> = config.permission ?? {};
      const isNamed = Object.keys(rules).some((tool) => tool.startsWith("ctxfold"));
      if (rules["*"] === "ask" && !isNamed) rules[RECALL] = "allow";
    },
    "experimental.chat.messages.transform": async (_input, { messages }) => {
      const asked = messages.findLast(({ info }) => info.role === "user")?.info;
      if (asked?.role !== "user") return;
      await ask(messages, asked);
      // If that failed, the last fold still holds. The history alone may be many times the window.
      const known = last.get(asked.sessionID);
      if (known) apply(known.reply, known.ids, messages, asked);
    },
  };
};

/** Changes the list in place, since opencode goes on with that very list. */
function apply({ fold, excerpts }: Reply, ids: string[], messages: Message[], asked: Asked): void {
  const isAsItWas = (at: number) => messages[at]?.info.id === ids[at];
  const owner = { id: "prt_ctxfold", sessionID: asked.sessionID, messageID: asked.id };
  const prepend = (at: number, parts: Message["parts"]) => {
    const message = messages[at];
    if (message) messages[at] = { ...message, parts: [...parts, ...message.parts] };
  };
  if (!fold || !isAsItWas(0) || !isAsItWas(fold.keep_from - 1)) return;
  for (const { at, text } of excerpts) {
    if (isAsItWas(at)) prepend(at, [{ ...owner, type: "text", text }]);
  }
  messages.splice(0, fold.keep_from);
  // Many chat templates refuse two user messages in a row.
  if (messages[0]?.info.role !== "user") messages.unshift({ info: asked, parts: [] });
  const files = fold.media.map((file) => ({ ...owner, ...file, type: "file" as const }));
  prepend(0, [{ ...owner, type: "text", text: fold.text }, ...files]);
}

/** The size at which opencode 1.19 compacts by itself. */
async function compactsAt(client: Client, { model }: Asked): Promise<number | undefined> {
  const [listed, config] = await Promise.all([client.config.providers(), client.config.get()]);
  const provider = listed.data?.providers.find(({ id }) => id === model.providerID);
  const limit: { context: number; output: number; input?: number } | undefined =
    provider?.models[model.modelID]?.limit;
  if (!limit?.context) return undefined;
  const output = Math.min(limit.output || Infinity, 32_000);
  const { compaction } = config.data as { compaction?: { reserved?: number } };
  const reserved = compaction?.reserved ?? Math.min(output, 20_000);
  return Math.max(limit.input ? limit.input - reserved : limit.context - output, 0);
}

/** Some of opencode's agents are denied all but a few tools. Of its rules, the last one counts. */
async function offersRecall(client: Client, { agent }: Asked): Promise<boolean> {
  const [servers, agents] = await Promise.all([client.mcp.status(), client.app.agents()]);
  const rules: unknown = agents.data?.find(({ name }) => name === agent)?.permission;
  const rule = (Array.isArray(rules) ? rules : []).findLast(({ permission }) =>
    permission.endsWith("*") ? RECALL.startsWith(permission.slice(0, -1)) : permission === RECALL,
  );
  return servers.data?.ctxfold?.status === "connected" && rule?.action !== "deny";
}

async function tell(client: Client, message: string, variant: "info" | "warning"): Promise<void> {
  // `opencode run` shows no toast, and writing to the terminal would tear the full-screen display.
  if (process.argv.includes("run")) console.error(message);
  else await client.tui.showToast({ body: { message, variant } }).catch(() => {});
}
