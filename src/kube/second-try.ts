import { once } from "node:events";
import type { ClientRequest, IncomingMessage } from "node:http";
import { type Clock, endsWithin } from "../base/clock.ts";

/** Less than half of what a shutdown waits for its first requests. */
const PATIENCE_MS = 400;

/**
 * For a request on a connection that has rested: its server may have lost power meanwhile, while another stands behind
 * the same address. If `first` fails or is slow, a second goes out, and the earlier answer counts. Both may be carried out.
 */
export async function withSecondTry(
  clock: Clock,
  first: ClientRequest,
  again: () => ClientRequest,
): Promise<IncomingMessage> {
  const answerTo = async (request: ClientRequest): Promise<[ClientRequest, IncomingMessage]> => {
    const [response] = (await once(request, "response")) as [IncomingMessage];
    return [request, response];
  };
  const answer = answerTo(first);
  if (await endsWithin(clock, PATIENCE_MS, answer).catch(() => false)) return (await answer)[1];

  const second = again();
  const other = answerTo(second);
  const [winner, response] = await Promise.any([answer, other]).catch(() => other);
  (winner === first ? second : first).destroy();
  return response;
}
