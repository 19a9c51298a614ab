import { expect, test } from "vitest";
import { describeForecast, forecast } from "../../../src/preview/forecast.ts";
import { makePod, settingsOf, SITE } from "../support/pods.ts";

const pods = [
  makePod("web", { graceMs: 2000 }),
  makePod("queue", { graceMs: 25_000 }),
  makePod("db", { graceMs: 30_000 }),
];
const told = (flags, limitMs = 100_000) =>
  describeForecast(forecast({ settings: settingsOf(), pods, site: SITE, limitMs }, flags));

test("a time above the budget changes nothing", () => {
  expect(told({ within: 600_000 })).toEqual([
    "The pods have the whole budget of 100s.",
    "No grace is cut among 3 pods.",
  ]);
});

test("a short time names the pods that it cuts, the worst first", () => {
  expect(told({ within: 20_000 })).toEqual([
    "The pods have 20s: --within cuts the budget of 100s.",
    "If earlier pods use all their time, the grace is cut for 2 of 3 pods: default/db (17.5s of 30s), default/queue (17.5s of 25s).",
  ]);
});

test("it names logind's limit where that is shorter still", () => {
  expect(told({ within: 60_000 }, 30_000)[0]).toBe("The pods have 30s: logind's limit cuts the budget of 100s.");
});

test("a cluster shutdown pays for the wait for its nodes", () => {
  const [time, cut] = told({ within: 60_000, cluster: true });
  expect([time, cut]).toEqual([expect.stringContaining("Up to 15s of that"), expect.stringContaining("default/db")]);
  expect(told({ within: 60_000 })[1]).toBe("No grace is cut among 3 pods.");
});
