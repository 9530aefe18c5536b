// The exchange with `ctxfold plugin`, which docs/plugins.md describes. All plugins share it.

export interface Request {
  agent: "claude" | "opencode" | "pi";
  action: "compact" | "excerpts" | "view";
  messages: readonly unknown[];
  folder: string;
  window?: number;
  tokens?: number;
  recall_tool?: string;
  instructions?: string;
  prompt?: string;
  model?: string;
  can_continue?: boolean;
}

export interface SummaryPrompt {
  system?: string;
  text: string;
  max_tokens: number;
}

export type Written = { text: string; cut_off: boolean } | { error: string };

export type Media = { mime: string; url: string };

export interface Reply {
  summarise?: SummaryPrompt;
  fold?: { text: string; media: Media[]; keep_from: number };
  excerpts: { at: number; text: string }[];
  notice?: string;
}

/** What differs from one agent to the next. */
export interface Host {
  /** Runs `ctxfold plugin`. It rejects if that cannot start, or takes longer than `seconds`. */
  run(input: string, seconds: number): Promise<{ code: number; stdout: string; stderr: string }>;
  /** The value of CTXFOLD_PLUGIN_TIMEOUT. */
  timeout: string | undefined;
  summarise?(prompt: SummaryPrompt): Promise<Written>;
}

const DEFAULT_SECONDS = 120;
const MOST_SECONDS = 600;
/** The user is waiting for their prompt to be sent, and it can do without excerpts. */
const EXCERPT_SECONDS = 10;

/** Sends `request`, and again with each summary that ctxfold asks for. */
export async function exchange(host: Host, request: Request): Promise<Reply> {
  const chosen = Math.ceil(Number(host.timeout));
  const most = request.action === "excerpts" ? EXCERPT_SECONDS : MOST_SECONDS;
  const seconds = Math.min(chosen > 0 ? chosen : DEFAULT_SECONDS, most);
  const summaries: Written[] = [];
  for (;;) {
    const input = JSON.stringify({ version: 1, ...request, seconds, summaries });
    const { code, stdout, stderr } = await host.run(input, seconds);
    if (code !== 0) {
      throw new Error(stderr.trim().replace(/^error: /m, "") || `it exited with ${code}`);
    }
    const reply: Reply = JSON.parse(stdout);
    if (!reply.summarise || !host.summarise) return reply;
    summaries.push(await host.summarise(reply.summarise).catch((why) => ({ error: cause(why) })));
  }
}

export function cause(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether a conversation may have a fold. Without one there are no excerpts to ask for. */
export function mayBeFolded(opening: unknown): boolean {
  return JSON.stringify(opening ?? "").includes("[ctxfold: compacted context]");
}
