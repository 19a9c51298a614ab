import { systemClock as clock } from "../base/clock.ts";
import { Refusal } from "../base/errors.ts";
import { CONTROL_SOCKET } from "../base/paths.ts";
import { ConfigError } from "../config/errors.ts";
import { toSettings } from "../config/settings.ts";
import { Commentary } from "../drill/commentary.ts";
import { checkOrder } from "../drill/order.ts";
import type { DrillAnswer, DrillProgress, Preview } from "../drill/protocol.ts";
import { refusingGuards, renderAdvice, renderPreview, renderVerdict } from "../drill/render.ts";
import { sendCommand } from "../host/control.ts";
import type { Tier } from "../plan/policy.ts";
import { storedForm } from "../report/render/json.ts";
import { renderText } from "../report/render/text.ts";
import { seconds } from "../text/words.ts";
import { LiveLines } from "./live-lines.ts";
import { type CommonOptions, failAsData, printData } from "./options.ts";
import { requireRoot } from "./root.ts";
import { exitWith, printLines, terminalStyle } from "./terminal.ts";

export interface DrillOptions extends CommonOptions {
  readonly confirm?: string;
  readonly through: Tier;
  readonly selector?: string;
  readonly api: boolean;
  readonly hold?: number;
  readonly reason?: string;
  readonly ignoreGuard?: readonly string[];
  readonly detach?: boolean;
}

type Detached = Preview & { readonly started: true; readonly id: string; readonly report?: undefined };

export async function drill(options: DrillOptions): Promise<never> {
  const { through, selector, reason, confirm, hold: holdMs = 0, ignoreGuard: ignoredGuards = [] } = options;
  const order = { through, selector, noApi: !options.api, holdMs, reason, ignoredGuards };
  checkOrder(order);
  requireRoot("drill");
  const batteryMs = confirm === undefined ? undefined : await askBattery();
  const answer = await follow({ order, confirm, batteryMs }, options).catch(failAsData(options));

  if (options.output !== "text")
    printData(options.output, {
      ...answer,
      report: answer.started && answer.report ? storedForm(answer.report) : undefined,
    });
  else printLines(closingLines(answer));
  const isFine = answer.started ? !answer.report || answer.verdict.passed : refusingGuards(answer).length === 0;
  return exitWith(isFine ? 0 : 1);
}

/** The configuration plays no part in it, and a wrong file must not stop a drill of the running agent. */
async function askBattery(): Promise<number | undefined> {
  const { readBatteryMs } = await import("../doctor/ups/this-host.ts");
  return readBatteryMs(toSettings({}), clock);
}

function closingLines(answer: DrillAnswer | Detached): string[] {
  const style = terminalStyle();
  if (!answer.started) return [...renderPreview(answer, style), "", ...renderAdvice(answer, style)];
  if (!answer.report)
    return [`Drill ${answer.id} has begun. The report command shows its result, and restore ends it early.`];
  return ["", ...renderText(answer.report, style), "", ...renderVerdict(answer.report, answer.verdict, style)];
}

/** The drill runs in the agent. If this process or its terminal goes away, the drill goes on to its end. */
async function follow(input: object, { output, detach }: DrillOptions): Promise<DrillAnswer | Detached> {
  const stream = output !== "text" ? process.stderr : process.stdout;
  const style = terminalStyle(stream);
  const commentary = new Commentary(style);
  let begun: Detached | undefined;
  let begunAtMs = 0;
  const elapsedMs = (): number => clock.nowMs() - begunAtMs;
  const live = new LiveLines(stream, () => begun && `${seconds(elapsedMs()).padStart(7)}  ${commentary.waitingFor}`);
  const show = (lines: readonly string[]): void => live.print(output !== "text" && !stream.isTTY ? [] : lines);

  const [cancel, hangUp] = [new AbortController(), new AbortController()];
  const onProgress = (message: unknown): void => {
    const progress = message as DrillProgress;
    if (progress.kind === "begun") {
      begun = { ...progress.preview, started: true, id: progress.id };
      begunAtMs = clock.nowMs();
      show([...renderPreview(progress.preview, style), ""]);
      if (detach) hangUp.abort();
    }
    if (!hangUp.signal.aborted) show(commentary.linesFor(progress, elapsedMs()));
  };
  const interrupt = (): void => {
    if (cancel.signal.aborted) return hangUp.abort();
    cancel.abort();
    show([
      "Cancelling: pods that are stopping finish, then the node returns to service. Ctrl-C again only stops watching.",
    ]);
  };
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, interrupt);

  try {
    const conversation = { input, onProgress, cancel: cancel.signal };
    return (await sendCommand(CONTROL_SOCKET, "drill", hangUp.signal, conversation)) as DrillAnswer;
  } catch (cause) {
    if (cause instanceof Refusal || cause instanceof ConfigError) throw cause;
    if (begun && detach) return begun;
    throw hangUp.signal.aborted
      ? new Error("stopped watching; the agent returns the node by itself, and the report command shows the result")
      : lostAgent(begun !== undefined, cause);
  } finally {
    live.close();
  }
}

function lostAgent(hadBegun: boolean, cause: unknown): Error {
  if (!hadBegun) return new Error("no agent answers, and a drill needs one; run doctor to see why", { cause });
  return new Error(
    "the agent went away in mid-drill. The node returns to service when the agent restarts, or else by a timer. " +
      "Unless the host is shutting down, the restore command does so now",
  );
}
