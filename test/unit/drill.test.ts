/** A drill inside the agent: cases that the simulation cannot see, or produces too seldom to hold in place. */
import { expect, test } from "vitest";
import { Drill } from "../../src/shutdown/drill.ts";
import { orderOf } from "./drill-orders.ts";
import { FakeNode } from "./fake-node.ts";
import { makePod, ownedBy } from "./pods.ts";

const owned = (name, fields = {}) => makePod(name, { ...ownedBy("StatefulSet"), labels: { name }, ...fields });
const armed = (pods, file?) => new FakeNode(pods, file).startAgent();

async function beginDrill(node, fields, ms) {
  const steps = [];
  const drill = new Drill(orderOf(fields), (step) => steps.push(step));
  const ended = node.agent.drill(drill);
  await node.clock.advance(ms);
  return { drill, steps, ended };
}

test("a drill's first step is its record", async () => {
  const node = await armed([owned("db")]);
  const { steps, ended } = await beginDrill(node, {}, 1000);
  const { startedAt } = (await ended).report;
  expect(steps[0]).toMatchObject({ kind: "record", record: { trigger: "drill", startedAt, drill: orderOf() } });
});
