import { spawn } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { NotifyRelay } from "../../../src/host/notify-relay.ts";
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

test.each([
  ["a file", () => join(scratchFolder(), "notify")],
  ["abstract", () => `@ksa-test-${process.pid}`],
])("each message is one datagram of lines, to a socket that is %s", async (_, makePath) => {
  const path = makePath();
  const received = await receiveAt(path);
  const relay = new NotifyRelay(path);
  expect([relay.send(["WATCHDOG=1"]), relay.send(["WATCHDOG=1", "EXTEND_TIMEOUT_USEC=5"])]).toEqual([true, true]);
  await expect.poll(received, { timeout: 10_000 }).toBe("<WATCHDOG=1><WATCHDOG=1\nEXTEND_TIMEOUT_USEC=5>");
});

test.each([
  ["the socket is not there", "perl"],
  ["Perl is not there", "no-such-program"],
])("it says so when %s, so that the caller takes the other way", async (_, program) => {
  const relay = new NotifyRelay(join(scratchFolder(), "notify"), program);
  await expect.poll(() => relay.send(["WATCHDOG=1"]), { timeout: 10_000 }).toBe(false);
});
