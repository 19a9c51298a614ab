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
    "Every pod gets the time that it asks for (3 pods).",
  ]);
});

test("a short time names the pods that it cuts, the worst first", () => {
  expect(told({ within: 20_000 })).toEqual([
    "The pods have 20s: --within is below the configured budget of 100s.",
    "2 of 3 pods may get less time than asked for: default/db (17.5s of 30s), default/queue (17.5s of 25s).",
  ]);
});

test("it names logind's limit where that is shorter still", () => {
  expect(told({ within: 60_000 }, 30_000)[0]).toBe(
    "The pods have 30s: logind's limit is below the configured budget of 100s.",
  );
});

test("a cluster shutdown pays for the wait for its nodes", () => {
  const [time, cut] = told({ within: 60_000, cluster: true });
  expect([time, cut]).toEqual([expect.stringContaining("Up to 15s of that"), expect.stringContaining("default/db")]);
  expect(told({ within: 60_000 })[1]).toBe("Every pod gets the time that it asks for (3 pods).");
});
