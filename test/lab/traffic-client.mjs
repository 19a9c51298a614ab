// usage: traffic-client.mjs TIMEOUT_MS ADDRESS:PORT...
// Asks the addresses in rotation until standard input ends, each time on a new connection, and never again after a
// failure. It does not wait for answers, so a server that hangs gets its full share. Prints a line of JSON a request.
import { connect } from "node:net";

const INTERVAL_MS = 10;
const [timeoutMs, ...targets] = process.argv.slice(2);

function ask(target) {
  const sentMs = performance.timeOrigin + performance.now();
  const [host, port] = target.split(":");
  let [reply, failure] = ["", "no answer"];
  const socket = connect(Number(port), host);
  const deadline = setTimeout(() => socket.destroy(new Error("timed out")), Number(timeoutMs));
  socket.on("data", (chunk) => (reply += chunk));
  socket.on("error", (error) => (failure = error.code ?? error.message));
  socket.on("close", () => {
    clearTimeout(deadline);
    const pod = /^HTTP\/1\.\d 200 .*\r\n\r\n(\S+)\n$/s.exec(reply)?.[1];
    process.stdout.write(`${JSON.stringify({ sentMs, target, ...(pod ? { pod } : { failure }) })}\n`);
  });
  socket.write("GET /hostname HTTP/1.0\r\n\r\n");
}

let sent = 0;
const ticker = setInterval(() => ask(targets[sent++ % targets.length]), INTERVAL_MS);
process.stdin.resume().on("end", () => clearInterval(ticker));
