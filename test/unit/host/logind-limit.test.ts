import { execSync } from "node:child_process";
import { mkdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { hostFiles } from "../../../src/host/files.ts";
import { LIMIT_DROP_IN as OWN } from "../../../src/host/logind-config.ts";
import { LOCAL_FILES, LogindFiles, parseCopy, printCommand } from "../../../src/host/logind-files.ts";
import { LogindLimit } from "../../../src/host/logind-limit.ts";
import { FakeClock } from "../support/fake-node.ts";
import { scratchFolder } from "../support/temporary.ts";

const MAIN = "/etc/systemd/logind.conf";
const UBUNTU = "/usr/lib/systemd/logind.conf.d/unattended.conf";
const admins = (name) => `/etc/systemd/logind.conf.d/${name}.conf`;
const SPANS = { 12: 12, 30: 30, "2min 10s": 130, "5min": 300, "1h": 3600, infinity: 2 ** 64 / 1e6 };

/** `spans` maps paths to values. This logind cannot read the file `unreadable`, and takes `reloadMs` over a reload. */
function hostWith(spans, { unreadable = "", reloadMs = 0, version = 257, lostSignals = 0 } = {}) {
  const clock = new FakeClock();
  const textOf = (span) => `[Login]\nInhibitDelayMaxSec=${span}\n`;
  const texts = new Map(Object.entries(spans).map(([path, span]) => [path, textOf(span)]));
  const secondsWithout = (left?) => {
    const rank = (path) => (path === MAIN ? "" : basename(path));
    const paths = [...texts.keys()].filter((path) => path !== unreadable && path !== left);
    const span = /=(.*)/.exec(texts.get(paths.sort((a, b) => (rank(a) < rank(b) ? -1 : 1)).at(-1)) ?? "=5")[1];
    return SPANS[span] ?? Number(span);
  };
  const loaded = [secondsWithout()];
  const reload = () => void loaded.push(secondsWithout());
  const files = {
    read: async (path) => texts.get(path),
    list: async (folder) => [...texts.keys()].filter((path) => dirname(path) === folder).map((path) => basename(path)),
  };
  const limit = new LogindLimit({
    clock,
    systemd: {
      version: async () => version,
      kill: async () => {
        if (lostSignals-- > 0) throw new Error("bus");
        void clock.sleep(reloadMs).then(reload);
      },
    },
    host: { files, write: async (path, text) => texts.set(path, text), remove: async (path) => texts.delete(path) },
    files: new LogindFiles(files, join(scratchFolder(), "copy")),
    limitMs: async () => Math.floor(loaded.at(-1) * 1000),
  });
  const settle = async (work) => (work.catch(() => {}), await clock.advance(5000), work);
  return {
    texts,
    loaded,
    reload,
    secondsWithout,
    set: (path, span) => texts.set(path, textOf(span)),
    raise: (seconds) => settle(limit.raise(seconds * 1000)),
    uncover: () => settle(limit.uncover()),
  };
}

test.each([
  [admins("yy"), "5min"],
  [UBUNTU, "2min 10s"],
  [admins("yy"), "infinity"],
])("the drop-in gives way to %s, once that says %s", async (path, span) => {
  const host = hostWith({ [UBUNTU]: 30 });
  await host.raise(100);
  host.set(path, span);
  expect([await host.uncover(), await host.uncover()]).toEqual([path, undefined]);
  expect([host.loaded, host.texts.has(OWN)]).toEqual([[30, 100, SPANS[span]], false]);
});

test("logind.conf counts only where no other drop-in hides it anyway", async () => {
  const [plain, ubuntu] = [
    hostWith({ [OWN]: 100, [MAIN]: "1h" }),
    hostWith({ [OWN]: 100, [MAIN]: "1h", [UBUNTU]: 30 }),
  ];
  expect([await plain.uncover(), await ubuntu.uncover()]).toEqual([MAIN, undefined]);
  expect([plain.loaded, ubuntu.loaded]).toEqual([[100, 3600], [100]]);
});

test("a higher limit that is on disk only is not hidden by a larger budget, or for a slow logind", async () => {
  const host = hostWith({ [OWN]: 100 }, { reloadMs: 500 });
  host.set(admins("10"), "5min");
  expect([await host.raise(160), host.loaded]).toEqual([300_000, [100, 300]]);
});

test("logind is not made to load a lower limit that outranks the drop-in", async () => {
  const host = hostWith({ [UBUNTU]: 30 });
  host.set(admins("zzz"), 12);
  expect([await host.raise(100), host.loaded]).toEqual([30_000, [30]]);
});

test("before systemd 257 an endless limit is replaced by a day, whenever it was set", async () => {
  const first = hostWith({ [admins("yy")]: "infinity" }, { version: 256 });
  expect([await first.raise(100), await first.uncover(), first.loaded.slice(1)]).toEqual([
    86_400_000,
    undefined,
    [86_400],
  ]);
  const later = hostWith({ [OWN]: 100, [admins("yy")]: "infinity" }, { version: 256 });
  expect([await later.uncover(), later.loaded]).toEqual([undefined, [100, 86_400]]);
  const outranked = hostWith({ [UBUNTU]: 30 }, { version: 256 });
  outranked.set(admins("zzz"), "infinity");
  expect([await outranked.raise(100), outranked.loaded]).toEqual([30_000, [30]]);
});

test("a reload that fails after the drop-in has gone is made up for", async () => {
  const host = hostWith({ [OWN]: 100, [MAIN]: "1h" }, { lostSignals: 1 });
  await expect(host.uncover()).rejects.toThrow("bus");
  await host.uncover();
  expect(host.loaded).toEqual([100, 3600]);
});

test("a file that logind does not heed costs the budget nothing, and is not tried again", async () => {
  const host = hostWith({ [UBUNTU]: 30, [admins("yy")]: "1h" }, { unreadable: admins("yy") });
  expect([await host.raise(100), await host.uncover(), host.loaded]).toEqual([100_000, undefined, [30, 30, 100]]);
});

test("whatever an admin does, the agent never lowers the limit, nor leaves it below what it would be without", async () => {
  const step = fc.record({
    path: fc.constantFrom(MAIN, UBUNTU, admins("10"), admins("yy"), admins("zzz")),
    span: fc.constantFrom(undefined, ...Object.keys(SPANS)),
    reloads: fc.boolean(),
    budget: fc.constantFrom(20, 100, 130, 400),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 6 }), async (steps) => {
      const host = hostWith({});
      for (const { path, span, reloads, budget } of steps) {
        if (span) host.set(path, span);
        else host.texts.delete(path);
        if (reloads) host.reload();
        const from = host.loaded.length - 1;
        await host.uncover();
        if (host.loaded.at(-1) < budget) await host.raise(budget);

        const since = host.loaded.slice(from);
        expect(since).toEqual(since.toSorted((a, b) => a - b));
        expect(host.secondsWithout()).toBeGreaterThanOrEqual(host.secondsWithout(OWN));
        if (reloads) expect(since.at(-1)).toBeGreaterThanOrEqual(host.secondsWithout(OWN));
        if (!host.texts.has(admins("zzz"))) expect(since.at(-1)).toBeGreaterThanOrEqual(budget);
      }
    }),
    { seed: 18, numRuns: 200 },
  );
});

describe("a pod's copy of logind's files", () => {
  test("has each file as it is, also an empty or a masked one", async () => {
    const text = fc.string({ unit: fc.constantFrom("[Login]", "==>", "<==", " ", "\n", "\r\n", "\ufeff", "#") });
    await fc.assert(
      fc.asyncProperty(text, text, async (main, dropIn) => {
        const top = scratchFolder();
        const folder = join(top, "logind.conf.d");
        mkdirSync(folder);
        writeFileSync(join(top, "logind.conf"), main);
        writeFileSync(join(folder, "a b.conf"), dropIn);
        symlinkSync("/dev/null", join(folder, "masked.conf"));
        const files = parseCopy(execSync(`${printCommand([`${top}/none`, top])} || true`, { encoding: "utf8" }));
        const paths = ["logind.conf", "logind.conf.d/a b.conf", "logind.conf.d/masked.conf", "none/logind.conf"];
        expect(await Promise.all(paths.map((path) => files.read(join(top, path))))).toEqual([
          main,
          dropIn,
          "",
          undefined,
        ]);
        expect(await files.list(folder)).toEqual(["a b.conf", "masked.conf"]);
      }),
      { seed: 18, numRuns: 25 },
    );
  });

  test("spares the host a unit, unless it is missing or nobody renews it", async () => {
    const [copy, run] = [join(scratchFolder(), "copy"), vi.fn(async () => `==> ${MAIN} <==\nasked`)];
    const read = async () => (await new LogindFiles({ run }, copy).lately()).read(MAIN);
    expect(await read()).toBe("asked");
    writeFileSync(copy, `==> ${MAIN} <==\ncopied`);
    expect([await read(), run.mock.calls.length]).toEqual(["copied", 1]);
    utimesSync(copy, 1, 1);
    expect(await read()).toBe("asked");
  });
});

test("the quick reading of logind's files sees what the ordinary one does", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "file"), "[Login]\n");
  mkdirSync(join(folder, "folder"));
  symlinkSync("/dev/null", join(folder, "mask"));
  symlinkSync("gone", join(folder, "dangling"));
  execSync("mkfifo pipe", { cwd: folder });
  const paths = ["", "file", "file/below", "folder", "mask", "dangling", "pipe", "absent"].map((name) =>
    join(folder, name),
  );
  const seenBy = (files) => Promise.all(paths.flatMap((path) => [files.read(path), files.list(path)]));
  expect(await seenBy(LOCAL_FILES)).toEqual(await seenBy(hostFiles()));
});
