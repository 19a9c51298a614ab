import { expect, test } from "vitest";
import { stopInRounds } from "../../../src/host/stop-rounds.ts";
import { FakeClock } from "../support/fake-node.ts";

/** Stops a kubelet that never stops. `onAct` hears of each round. */
async function stopInVain(onAct = (_round, _ended) => {}) {
  const [clock, ended, rounds] = [new FakeClock(), new AbortController(), []];
  const stopping = stopInRounds(clock, ended.signal, {
    act: async (round) => void (rounds.push(round.retries), onAct(round, ended)),
    isStopped: async () => false,
    unconfirmed: (cause) => new Error("unconfirmed", { cause }),
  });
  const [error] = await Promise.all([stopping.catch((error) => error), clock.advance(60_000)]);
  return { error, rounds };
}

test("it gives up after four rounds, with the last failure as the cause", async () => {
  const { error, rounds } = await stopInVain(({ failed, retries }) => failed(`failure ${retries}`));
  expect(rounds).toEqual([0, 1, 2, 3]);
  expect(error).toMatchObject({ message: "unconfirmed", cause: "failure 3" });
});

test("no round begins after the shutdown's end", async () => {
  const { error, rounds } = await stopInVain(({ retries }, ended) => retries === 1 && ended.abort());
  expect(rounds).toEqual([0, 1]);
  expect(error.message).toBe("unconfirmed");
});
