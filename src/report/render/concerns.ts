/** A cause of problems in words, for every format. */
import { type Concern, concernsOf } from "../../model/concerns.ts";
import type { Report } from "../../model/report.ts";
import { counted } from "../../text/words.ts";
import type { Verdict } from "./parts.ts";

/** All but `count` and `advice` may hold anything. */
export interface ConcernView {
  readonly tone: Verdict;
  readonly title: string;
  /** If it is about one pod only. */
  readonly pod?: string | undefined;
  /** As "3 pods", if it is about several things. */
  readonly count?: string | undefined;
  readonly message: string;
  readonly lists: readonly { readonly label: "Pods" | "Volumes"; readonly names: readonly string[] }[];
  readonly advice?: string | undefined;
}

export function concernViews(report: Report): ConcernView[] {
  return concernsOf(report).map(viewOfConcern);
}

function viewOfConcern({ isHarm, title, problems, pods, volumes, message, advice }: Concern): ConcernView {
  const pod = problems.every((problem) => problem.pod === pods[0]) ? pods[0] : undefined;
  const lists = [
    { label: "Pods", names: pod === undefined ? pods : [] },
    { label: "Volumes", names: volumes },
  ] as const;
  const count =
    pods.length > 1
      ? counted(pods.length, "pod")
      : volumes.length > 1
        ? counted(volumes.length, "volume")
        : problems.length > 1
          ? `${problems.length} times`
          : undefined;
  const tone = isHarm ? "bad" : "warn";
  return { tone, title, pod, count, message, advice, lists: lists.filter(({ names }) => names.length > 0) };
}
