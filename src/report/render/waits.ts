/** A node's waits for the others that go down with it, in words. The peers' names may hold anything. */
import type { WaitEnding, WaitReport } from "../../model/report.ts";
import { describeStep, type NodeStep } from "../../plan/node-steps.ts";
import { seconds } from "../../text/words.ts";
import type { Phrase, Verdict } from "./parts.ts";

const ENDINGS: Readonly<Record<WaitEnding, { readonly words: string; readonly note: string }>> = {
  passed: { words: "", note: "" },
  silent: { words: "; gave up, as they no longer answered", note: " silent" },
  time: { words: "; gave up, as the time had run out", note: " gave up" },
  blind: { words: "; waited a fixed time, as it could not see them (no API, or no reader role)", note: " fixed time" },
  cancelled: { words: "; the shutdown was cancelled", note: "" },
};

export function describeWait(wait: WaitReport): Phrase {
  const { step, peers, ending } = wait;
  const whom = peers.map((peer) => `${peer.node} (${describeStep(peer.step)})`).join(", ") || "the other nodes";
  const text = `${took(wait)} before ${whatWaited(step)}, for ${whom}${ENDINGS[ending].words}`;
  return { text, tone: toneOf(wait), foreign: true };
}

/** For a timeline, which has room only for the peer that ended the wait. */
export function captionOf(wait: WaitReport): { label: string; note: string; tone: Verdict | undefined } {
  const [last, ...others] = wait.peers;
  const label = `wait for ${last?.node ?? "other nodes"}${others.length > 0 ? " and others" : ""}`;
  return { label, note: took(wait) + ENDINGS[wait.ending].note, tone: toneOf(wait) };
}

function whatWaited(step: NodeStep): string {
  return step === "done" ? "going down" : step;
}

function took({ startMs, endMs }: WaitReport): string {
  return seconds(Math.max(0, endMs - startMs));
}

function toneOf({ ending }: WaitReport): Verdict | undefined {
  return ending === "silent" || ending === "time" ? "warn" : undefined;
}
