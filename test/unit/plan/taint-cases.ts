import fc from "fast-check";

const add = (key, value, effect = "NoSchedule") => ({ action: "add", key, value, effect });
const remove = (key, effect?) => ({ action: "remove", key, effect });

export const VALID_TAINTS = [
  ["k=v:NoSchedule", add("k", "v")],
  ["k:NoSchedule", add("k", "")],
  ["k=:NoSchedule", add("k", "")],
  ["a.b/k=V_1.x-y:PreferNoSchedule", add("a.b/k", "V_1.x-y", "PreferNoSchedule")],
  [`${"k".repeat(63)}=${"v".repeat(63)}:NoExecute`, add("k".repeat(63), "v".repeat(63), "NoExecute")],
  [`${"d".repeat(253)}/k:NoSchedule`, add(`${"d".repeat(253)}/k`, "")],
  ["k:NoSchedule-", remove("k", "NoSchedule")],
  ["k=:NoSchedule-", remove("k", "NoSchedule")],
  ["k=v:NoExecute-", remove("k", "NoExecute")],
  ["k-", remove("k")],
  ["a.b/k-", remove("a.b/k")],
  ["absent-", remove("absent")],
];

export const INVALID_TAINTS = [
  ...["", "-", "k", "k=v", "k=v-", "k--", ":NoSchedule", "=v:NoSchedule", "k=v=w:NoSchedule", "k=v:w:NoSchedule"],
  ...["k:", "k=v:", "k:-", "k:Never", "k:Never-", "k:noschedule", "k:NO_SCHEDULE", "k:NoSchedule--"],
  ...[" k:NoSchedule", "k :NoSchedule", "k:NoSchedule ", "k:NoSchedule\n", "k\n:NoSchedule", "k=a b:NoSchedule"],
  ...[
    "/k:NoSchedule",
    "a/:NoSchedule",
    "a/b/k:NoSchedule",
    "A.b/k:NoSchedule",
    "a..b/k:NoSchedule",
    "a_b/k:NoSchedule",
  ],
  ...["50%", "k\u00e4se", "a\\b", "-v", "v-", ".v", "v.", "v".repeat(64)].map((value) => `k=${value}:NoSchedule`),
  ...["k=-v:NoSchedule-", `${"k".repeat(64)}:NoSchedule`, `${"d".repeat(254)}/k:NoSchedule`],
];

/** Strings close to the grammar, so that both sides of each of its edges are hit. */
export const taintLike = fc
  .tuple(
    fc.constantFrom("k", "k", "k", "a.b/k", "K_9", "k.", "a/b/k", ""),
    fc.constantFrom("", "", "=", "=v", "=V.1", "==", "=v-"),
    fc.constantFrom("", ":", ":NoSchedule", ":NoSchedule", ":NoExecute", ":PreferNoSchedule", "::NoExecute"),
    fc.constantFrom("", "", "", "-", "-", "--"),
  )
  .map((parts) => parts.join(""));
