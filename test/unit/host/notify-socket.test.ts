import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { NotifySocket } from "../../../src/host/notify-socket.ts";
import { scratchFolder } from "../support/temporary.ts";

const RECEIVER = String.raw`
use Socket; $| = 1;
($path = $ARGV[0]) =~ s/^@/\0/;
socket(S, AF_UNIX, SOCK_DGRAM, 0) && bind(S, substr(pack_sockaddr_un($path), 0, 2 + length $path)) or die $!;
print "bound";
print "<$_>" while defined recv(S, $_, 4096, 0);
`;

/** Returns a function that gives the datagrams so far, each in angle brackets. */
async function receiveAt(path) {
  const receiver = spawn("perl", ["-e", RECEIVER, path], { stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => receiver.kill());
  let output = "";
  receiver.stdout.on("data", (chunk) => (output += chunk));
  await expect.poll(() => output, { timeout: 10_000 }).toBe("bound");
  return () => output.slice("bound".length);
}

/** Runs the package's launcher, with a script in Node's place. Returns what that printed. */
async function launch(script, env) {
  const folder = scratchFolder();
  const launcher = readFileSync(new URL("../../../packaging/deb/launcher", import.meta.url), "utf8");
  writeFileSync(join(folder, "launcher"), launcher.replaceAll("/usr/lib/kubelet-shutdown-agent", folder));
  writeFileSync(join(folder, "node"), `#!/bin/sh\n${script}`, { mode: 0o755 });
  const child = spawn("/bin/sh", [join(folder, "launcher"), "run", "--config", "a b"], { env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  await once(child, "close");
  return output.replace(String(child.pid), "same process");
}

const TELL_START = 'shift $(($# - 3)); echo "$$: $1, $3"';

test.each([
  ["a file", () => join(scratchFolder(), "notify")],
  ["abstract", () => `@ksa-launcher-test-${process.pid}`],
])("the launcher hands on a connection to a socket that is %s", async (_, makePath) => {
  const path = makePath();
  const received = await receiveAt(path);
  const env = { PATH: process.env.PATH, NOTIFY_SOCKET: path, LC_ALL: "not-installed" };
  expect(await launch(`printf WATCHDOG=1 >&"$HEARTBEAT_FD"; ${TELL_START}`, env)).toBe("same process: run, a b\n");
  await expect.poll(received, { timeout: 10_000 }).toBe("<WATCHDOG=1>");
});

test.each([
  ["the socket", process.env.PATH],
  ["Perl", "/nowhere"],
])("without %s the launcher still starts the agent, and names no descriptor", async (_, PATH) => {
  const env = { PATH, NOTIFY_SOCKET: join(scratchFolder(), "notify"), HEARTBEAT_FD: "1" };
  expect(await launch(`printf %s "$HEARTBEAT_FD"; ${TELL_START}`, env)).toBe("same process: run, a b\n");
});

test("a message goes to the launcher's descriptor, and the caller learns if there is none or it fails", () => {
  const file = join(scratchFolder(), "written");
  const [working, failing] = [openSync(file, "w"), openSync(file, "r")];
  onTestFinished(() => [working, failing].forEach((descriptor) => closeSync(descriptor)));
  const send = (descriptor) => new NotifySocket(descriptor).send(["A=1", "B=2"]);
  expect([working, failing, undefined].map(send)).toEqual([true, false, false]);
  expect(readFileSync(file, "utf8")).toBe("A=1\nB=2");
});
