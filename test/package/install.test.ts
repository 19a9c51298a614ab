import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { run } from "../lab/shell.ts";

const folder = mkdtempSync(join(tmpdir(), "ksa-install-"));
const repository = join(folder, "repository");
// What `npm test` passes down would point the inner npm back at this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/i.test(name)),
);
const npm = (cwd, ...args) => run("npm", [...args, "--prefer-offline"], { cwd, env });

/** A repository with what a fresh clone has, uncommitted changes included. */
beforeAll(async () => {
  const files = (await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"])).split("\0");
  for (const file of files.filter((name) => name && existsSync(name))) cpSync(file, join(repository, file));
  const identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], ["commit", "-m", "Snapshot"]])
    await run("git", [...identity, ...args], { cwd: repository });
});
afterAll(() => rmSync(folder, { recursive: true }));

async function expectWorkingInstall(name, source) {
  const prefix = join(folder, name);
  mkdirSync(prefix);
  await npm(prefix, "install", "--global", "--prefix", prefix, source);
  const shown = await run(join(prefix, "bin/kubelet-shutdown-agent"), ["config", "show", "--config", "/dev/null"], {
    cwd: prefix,
  });
  expect(shown).toContain("shutdownGracePeriod: 60s");

  // Loading the daemon's half, without calling it, shows that none of its libraries was left behind.
  const app = join(prefix, "lib/node_modules/kubelet-shutdown-agent/dist/app");
  const daemon = join(
    app,
    readdirSync(app).find((file) => file.startsWith("run-")),
  );
  expect(
    await run(process.execPath, ["-e", "import(process.argv[1]).then((m) => console.log(typeof m.run))", daemon]),
  ).toBe("function\n");
  expect(readdirSync(app)).toContain("cri.proto");
}

test("the program runs when installed from a git URL", async () => {
  await expectWorkingInstall("from-git", `git+file://${repository}`);
});

test("the program runs when installed from npm pack", async () => {
  await npm(repository, "pack", "--pack-destination", folder);
  await expectWorkingInstall(
    "from-pack",
    join(
      folder,
      readdirSync(folder).find((file) => file.endsWith(".tgz")),
    ),
  );
});
