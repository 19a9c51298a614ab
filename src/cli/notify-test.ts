import { hostname } from "node:os";
import { isDeepStrictEqual } from "node:util";
import { systemClock as clock } from "../base/clock.ts";
import { ConfigError } from "../config/errors.ts";
import { DEFAULT_CONFIG_FILE, loadSettings } from "../config/load.ts";
import type { NoticeTarget } from "../config/notify.ts";
import { settingsInForce } from "../daemon/live-settings.ts";
import { senderOnHost } from "../daemon/notices.ts";
import { SystemBus } from "../host/bus.ts";
import { detectHost } from "../host/detect.ts";
import { ownPod } from "../host/own-pod.ts";
import { Systemd } from "../host/systemd.ts";
import { loneNotice } from "../notify/compose.ts";
import { type CommonOptions, failAsData, printData } from "./options.ts";
import { exitWith, printLines } from "./terminal.ts";

interface Trial {
  /** Its position, from 1. */
  readonly target: number;
  readonly format: NoticeTarget["format"];
  readonly sent: boolean;
  readonly problem?: string | undefined;
  readonly fix?: string | undefined;
}

interface Answer {
  /** To every target. */
  readonly sent: boolean;
  readonly targets: readonly Trial[];
  readonly needsReload: boolean;
}

export async function notifyTest(options: CommonOptions): Promise<never> {
  const answer = await sendToAll(options).catch(failAsData(options, { sent: false }));
  if (options.output === "text") printLines(describe(answer));
  else printData(options.output, answer);
  return exitWith(answer.sent ? 0 : 1);
}

async function sendToAll(options: CommonOptions): Promise<Answer> {
  const { settings, file = DEFAULT_CONFIG_FILE } = loadSettings(options);
  if (settings.notify.length === 0) {
    const remedy = ownPod()
      ? "add config.notify to the chart's values, as in 'notify: [{secret: {name: chat, key: url}}]'"
      : `add one to ${file}, as in 'notify: [{url: "https://chat.example.com/hooks/abc"}]'`;
    throw new ConfigError(`there is no target to send a notice to; ${remedy}`);
  }
  const systemd = new Systemd(new SystemBus(clock));
  const sender = senderOnHost(systemd, clock);
  // It may be run on a workstation, to try a file.
  const detected = settings.host.nodeName
    ? undefined
    : await detectHost(systemd, settings, clock).catch(() => undefined);
  const node = settings.host.nodeName ?? detected?.nodeName ?? hostname();
  const notice = loneNotice("test", node, settings.observeOnly, clock.wallTime().toISOString());
  const trials = settings.notify.map(async (target, at): Promise<Trial> => {
    const failure = await sender.send(target, notice, false);
    return { target: at + 1, format: target.format, sent: !failure, problem: failure?.message, fix: failure?.fix };
  });
  const targets = await Promise.all(trials);
  const inForce = options.config ? undefined : settingsInForce().last(options);
  const needsReload = inForce !== undefined && !isDeepStrictEqual(inForce.notify, settings.notify);
  return { sent: targets.every(({ sent }) => sent), targets, needsReload };
}

function describe({ targets, needsReload }: Answer): string[] {
  const lines = targets.flatMap(({ target, format, sent, problem, fix }) =>
    sent ? `Target ${target} (${format}): sent.` : [`Target ${target} (${format}): NOT sent: ${problem}.`, `  ${fix}`],
  );
  const reload = "The agent does not use these targets yet. Run: sudo systemctl reload kubelet-shutdown-agent";
  return needsReload ? [...lines, reload] : lines;
}
