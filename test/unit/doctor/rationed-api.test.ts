import { expect, test } from "vitest";
import { RationedApi } from "../../../src/doctor/rationed-api.ts";
import { FakeClock } from "../support/fake-node.ts";

const QUARTER_HOUR_MS = 15 * 60_000;

test.each([1, 3, 12])(
  "with %i cheap requests a round, the costly checks still run every eight hours",
  async (cheap) => {
    const clock = new FakeClock();
    const api = new RationedApi({ request: async () => {} }, clock);
    const costlyRounds = [];
    for (let round = 0; round < 4 * 48; round++) {
      const isAfforded = api.affords(24, "healthy");
      if (isAfforded) costlyRounds.push(round);
      for (let left = cheap + (isAfforded ? 24 : 0); left > 0; left--) await api.request({ path: "/" });
      await clock.advance(QUARTER_HOUR_MS);
    }
    const gaps = [...costlyRounds.slice(1), 4 * 48].map((round, at) => round - costlyRounds[at]);
    expect(Math.max(...gaps)).toBeLessThanOrEqual(4 * 8);
  },
);
