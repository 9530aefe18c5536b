// Running ctxfold from an agent that has Node's modules.

import { execFile } from "node:child_process";
import { command } from "./command.ts";
import type { Host } from "./exchange.ts";

/** Under `ctxfold run` the proxy does the folding, and gives the agent recall. */
export const isUnderRun: boolean = Boolean(process.env.CTXFOLD_RUN);

export function nodeHost(signal?: AbortSignal): Host {
  const run: Host["run"] = (input, seconds) =>
    new Promise((resolve, reject) => {
      const limits = {
        timeout: seconds * 1000,
        killSignal: "SIGKILL",
        maxBuffer: 2 ** 28,
      } as const;
      const child = execFile(
        command,
        ["plugin"],
        { ...limits, signal },
        (error, stdout, stderr) => {
          const code = error ? error.code : 0;
          if (typeof code === "number") resolve({ code, stdout, stderr });
          else if (code === "ENOENT") reject(new Error(`${command} is missing`));
          else if (error?.killed) reject(new Error(`it gave no answer within ${seconds} s`));
          else reject(error);
        },
      );
      // If it ends before it has read all, its exit says why.
      child.stdin?.on("error", () => {}).end(input);
    });
  return { run, timeout: process.env.CTXFOLD_PLUGIN_TIMEOUT };
}
