import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { claimNode } from "../../../src/host/node-claim.ts";
import { FileJournal } from "../../../src/state/journal.ts";
import { FakeNode } from "../support/fake-node.ts";
import { makePod } from "../support/pods.ts";
import { scratchFolder } from "../support/temporary.ts";

function openJournal(file = join(scratchFolder(), "run/journal.jsonl")) {
  const warnings = [];
  return { file, warnings, journal: new FileJournal(file, { warn: (_, message) => warnings.push(message) }) };
}

const problem = (message) => ({ kind: "problem", problem: { step: "s", message } });

test("all that a shutdown notes reads back, for root only", async () => {
  const node = await new FakeNode([makePod("a", { behaviour: { preStop: { kind: "exec" } } })]).startAgent();
  node.api = "refusing";
  await node.announce(true, 100_000);
  const { journal, file, warnings } = openJournal();
  for (const entry of node.journal) journal.append(entry);
  expect([journal.read(), warnings, statSync(file).mode & 0o777]).toEqual([node.journal, [], 0o600]);
  journal.clear();
  expect(journal.read()).toEqual([]);
});

test("cut short anywhere, it keeps the entries before the cut and takes new ones", () => {
  const { journal, file } = openJournal();
  fc.assert(
    fc.property(fc.array(fc.string({ unit: "binary" }), { minLength: 1 }), fc.nat(), (messages, cut) => {
      journal.clear();
      const ends = messages.map((message) => (journal.append(problem(message)), statSync(file).size));
      const size = cut % (ends.at(-1) + 1);
      writeFileSync(file, readFileSync(file).subarray(0, size));
      journal.append(problem("later"));
      expect(journal.read()).toEqual([...messages.filter((_, index) => ends[index] <= size), "later"].map(problem));
    }),
    { seed: 1 },
  );
});

test("one that cannot be written warns once, and does not throw", () => {
  const { journal, warnings } = openJournal("/dev/null/journal.jsonl");
  for (const message of ["a", "b"]) journal.append(problem(message));
  expect(warnings).toEqual([expect.stringContaining("a hook may run twice")]);
});

test.runIf(process.platform === "linux")(
  "a claim on the node outlasts the child that took it, and excludes a second",
  () => {
    const file = join(scratchFolder(), "run/agent.lock");
    expect([claimNode(file), claimNode(file), claimNode(`${file}.other`)]).toEqual([true, false, true]);
  },
);
