/** A notice as it is posted. */
import type { NoticeTarget } from "../config/notify.ts";
import type { BackNotice, BegunNotice, EndedNotice, Notice, SomeNames } from "../model/notice.ts";
import { printable } from "../text/printable.ts";
import { counted, seconds, utcTime } from "../text/words.ts";

const JSON_VERSION = 1;
/** A namespace and a pod's name together have 317 characters at most, and a drill's reason 500. */
const LONGEST_QUOTE = 500;
const ZERO_WIDTH_SPACE = "\u200b";

/** How text gets into a message. */
interface Quoting {
  /** For what the node's own administrator has named, and people search a channel for. */
  own(text: string): string;
  /** For what anyone who can start a pod may have written. */
  others(text: string): string;
}

const clipped = (text: string): string => [...printable(text)].slice(0, LONGEST_QUOTE).join("");

/** In code, neither Slack nor Mattermost reads markup. Both read <...> even there. */
function asCode(text: string): string {
  return `\`${text.replaceAll("`", "'").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")}\``;
}

/** A chat makes a link of whatever looks like an address, even a pod called login.example.com. */
function unlinked(text: string): string {
  return text.replace(/@|:(?=\S)|[.\u3002](?=[\p{L}\p{N}])/gu, `$&${ZERO_WIDTH_SPACE}`);
}

const PLAIN: Quoting = { own: clipped, others: clipped };
const CHAT: Quoting = { own: (text) => asCode(clipped(text)), others: (text) => asCode(unlinked(clipped(text))) };

/** The JSON has no field called text, or a chat would take it too, and show its words unquoted. */
export function bodyOf(notice: Notice, format: NoticeTarget["format"], late: boolean): object {
  if (format === "slack") return { text: messageOf(notice, late, CHAT) };
  return { version: JSON_VERSION, ...notice, late, message: messageOf(notice, late, PLAIN) };
}

function messageOf(notice: Notice, late: boolean, quoting: Quoting): string {
  const labels = [
    late && `Late notice, from ${utcTime(Date.parse(notice.time))}. `,
    notice.drill && "Drill: ",
    notice.observeOnly && "Observing only: ",
  ];
  const lines = linesOf(notice, quoting.own(notice.node), quoting);
  return labels.filter(Boolean).join("") + lines.filter(Boolean).join("\n");
}

type Lines = (string | false | undefined)[];

function linesOf(notice: Notice, node: string, quoting: Quoting): Lines {
  switch (notice.event) {
    case "begun":
      return [beginningOf(notice, node), reasonOf(notice, quoting)];
    case "ended":
      return [endOf(notice, node), ...harmOf(notice, quoting), reasonOf(notice, quoting)];
    case "back":
      return [returnOf(notice, node), ...harmOf(notice, quoting)];
    case "unclean":
      return [
        `${node} has booted, and no shutdown was seen before: a power cut, a crash or a forced reboot, or the agent was not running.`,
        "Its pods were not stopped in order. Check those that keep data.",
      ];
    case "test":
      return [`This is a test notice from kubelet-shutdown-agent on ${node}. Nothing is shutting down.`];
  }
}

function beginningOf({ drill, observeOnly, shutdown }: BegunNotice, node: string): string {
  const time = `Its pods have up to ${seconds(shutdown.windowMs)} to stop.`;
  if (drill) return `${node} rehearses a shutdown, and stays up. ${time}`;
  const company = shutdown.cluster ? ", with the whole cluster" : "";
  return `${node} is shutting down${company}. ${observeOnly ? "The agent stops no pod." : time}`;
}

function reasonOf({ shutdown: { reason } }: BegunNotice | EndedNotice, quoting: Quoting): string | undefined {
  return reason?.trim() && `Reason: ${quoting.others(reason.trim())}`;
}

function outcomeOf({ outcome, why }: EndedNotice["result"]): string {
  return why === undefined ? outcome : `${outcome} (${why})`;
}

function endOf({ drill, observeOnly, result }: EndedNotice, node: string): string {
  const subject = `The ${drill ? "drill" : "shutdown"} of ${node}`;
  const pods = `${counted(result.stoppedPods, "pod")} stopped in ${seconds(result.durationMs)}.`;
  if (result.outcome === "cancelled") return `${subject} was cancelled, and the host stays up. ${pods}`;
  if (result.outcome === "interrupted") return `${subject} was interrupted before its end. As far as is known, ${pods}`;
  if (observeOnly) return `The agent on ${node} has reported what it would do, and has stopped no pod.`;
  return `${subject} has ended: ${outcomeOf(result)}. ${pods}`;
}

function returnOf({ drill, observeOnly, shutdown, result, rebooted, ready }: BackNotice, node: string): string {
  const how = rebooted ? "has booted" : "has stayed up";
  const state = ready
    ? `${node} ${how} and is back in service.`
    : `${node} ${how}, but was not seen Ready in time. Check it with kubectl describe node.`;
  if (observeOnly) return state;
  return `${state} Its ${drill ? "drill" : "shutdown"} of ${utcTime(Date.parse(shutdown.startedAt))} was ${outcomeOf(result)}.`;
}

function harmOf({ shutdown, result }: EndedNotice | BackNotice, quoting: Quoting): Lines {
  const list = (title: string, { count, names }: SomeNames): string | false => {
    const more = count > names.length ? ` and ${count - names.length} more` : "";
    return count > 0 && `${title}: ${names.map((name) => quoting.others(name)).join(", ")}${more}`;
  };
  return [
    list("Killed pods", result.killedPods),
    list("Kept volumes (not released)", result.keptVolumes),
    list("Failed hooks", result.failedHooks),
    result.outcome === "degraded" &&
      `For the details, run on the node: ${quoting.own(`kubelet-shutdown-agent report ${shutdown.id}`)}`,
  ];
}
