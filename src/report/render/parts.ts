/** What every format is made from. */
import type { Outcome } from "../../model/report.ts";

export type Verdict = "good" | "warn" | "bad";

export interface Phrase {
  readonly text: string;
  readonly tone?: Verdict | undefined;
  /** It came from a pod, a user or a file, so it may hold anything. */
  readonly foreign?: boolean;
}

export interface Row {
  readonly cells: readonly Phrase[];
  /** Set if the row deserves a look. */
  readonly tone?: Verdict | undefined;
  /** It details the row above. */
  readonly nested?: boolean;
  /** The pod that it is about, as namespace/name. */
  readonly pod?: string;
}

export interface Table {
  /** A remark comes last, and may run past the edge. */
  readonly columns: readonly { readonly title: string; readonly alignRight?: boolean; readonly isRemark?: boolean }[];
  readonly rows: readonly Row[];
}

export const NOTHING: Phrase = { text: "-" };

export const OUTCOME_TONES: Readonly<Record<Outcome, Verdict>> = {
  clean: "good",
  degraded: "warn",
  cancelled: "warn",
  interrupted: "bad",
  unclean: "bad",
};

export function foreign(text: string): Phrase {
  return { text, foreign: true };
}
