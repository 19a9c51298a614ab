import fc from "fast-check";
import { expect, test } from "vitest";
import { askedPauseMs, readRetryAfterMs } from "../../../src/base/retry-after.ts";
import { retry, retryUntil } from "../../../src/base/retry.ts";
import { FakeClock, throttled } from "../support/fake-node.ts";

const LONGEST_MS = 32_000 * 1.1;

test.each(["0", "-5", "soon", "", "1, 1", "5s", "NaN", "Thu, 01 Jan 1970 00:00:01 GMT", "GMT"])(
  "the header %j asks for no wait, and leaves the word to the Status",
  (value) => {
    const headers = { "retry-after": value };
    expect(readRetryAfterMs(429, headers)).toBeUndefined();
    expect(readRetryAfterMs(429, headers, { details: { retryAfterSeconds: 3 } })).toBe(3000);
  },
);

test("whatever a server says, the pause has a bound", () => {
  const header = fc.oneof(
    fc.string(),
    fc.double().map(String),
    fc.bigInt().map(String),
    fc.date().map((date) => date.toUTCString()),
  );
  const seconds = fc.oneof(fc.double(), fc.anything());
  fc.assert(
    fc.property(header, header, seconds, (value, date, retryAfterSeconds) => {
      const asked = readRetryAfterMs(503, { "retry-after": value, date }, { details: { retryAfterSeconds } });
      expect(askedPauseMs(throttled(asked))).toSatisfy((ms) => ms >= 0 && ms <= LONGEST_MS);
    }),
    { seed: 1, numRuns: 500 },
  );
});

async function triesOf(error, loop) {
  const [clock, triedAt] = [new FakeClock(), []];
  loop(clock, () => (triedAt.push(clock.nowMs()), Promise.reject(error))).catch(() => {});
  await clock.advance(100_000);
  return triedAt;
}

test.each([
  ["the server's wait", throttled(8000), 8000, 8800],
  ["the wait of the error's cause", new Error("wrapped", { cause: throttled(8000) }), 8000, 8800],
  ["its own pause, if that is longer", throttled(1000), 3000, 3000],
  ["half a minute of a day", throttled(86_400_000), 32_000, LONGEST_MS],
])("a retry takes %s", async (_, error, leastMs, mostMs) => {
  const [, secondMs] = await triesOf(error, (clock, attempt) => retry(clock, { pauseMs: () => 3000 }, attempt));
  expect(secondMs).toSatisfy((ms) => ms >= leastMs && ms <= mostMs);
});

test("a wait that reaches past a deadline leaves tries before it", async () => {
  const { signal } = new AbortController();
  const triedAt = await triesOf(throttled(30_000), (clock, attempt) => retryUntil(clock, 10_000, signal, attempt));
  expect(triedAt[1]).toBeGreaterThanOrEqual(5000);
  expect(triedAt.at(-1)).toSatisfy((ms) => ms > 8000 && ms < 10_000);
});
