import { spawn } from "node:child_process";
import type { Writable } from "node:stream";

/** Sends each line as a datagram, with its spaces as line breaks. 1 is AF_UNIX and 2 is SOCK_DGRAM. */
const RELAY_SCRIPT = String.raw`
($path = $ARGV[0]) =~ s/^@/\0/;
socket(S, 1, 2, 0) or die;
while (<STDIN>) { chomp; tr/ /\n/; send(S, $_, 0, pack("S a*", 1, $path)) or die }
`;

/**
 * A way to systemd's notification socket that needs no new process for each message. Node has no datagram sockets of
 * that kind, and starting systemd-notify for every heartbeat would be most of an idle agent's work. Debian and Ubuntu
 * always have Perl. The relay ends with this process, and never sends anything of its own.
 */
export class NotifyRelay {
  #input: Writable | undefined;

  constructor(socketPath: string, program = "perl") {
    const fail = (): void => (this.#input = undefined);
    try {
      const relay = spawn(program, ["-e", RELAY_SCRIPT, socketPath], { stdio: ["pipe", "ignore", "ignore"] });
      relay.on("error", fail).on("exit", fail);
      this.#input = relay.stdin.on("error", fail);
    } catch {
      fail();
    }
  }

  /** No field may hold white space. False once the relay has failed; the message that it failed on is lost. */
  send(fields: readonly string[]): boolean {
    this.#input?.write(`${fields.join(" ")}\n`);
    return this.#input !== undefined;
  }
}
