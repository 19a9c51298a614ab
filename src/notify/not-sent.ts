/**
 * Why a notice did not get through. The HTTP stack's errors quote the address, and a receiver's answer can echo it. So
 * nothing of either is passed on but a status number or an error code, and never a `cause`.
 */

interface Traits {
  /** The receiver works, and objects to what it was sent. */
  readonly isAboutBody?: boolean;
  /** The receiver has had all of it, and may have acted on it. */
  readonly mayHaveArrived?: boolean;
  /** The try took all its time. */
  readonly isSilence?: boolean;
}

/** How far a try has got. */
export type Stage = "looking up" | "connecting" | "posted";

export class NotSent extends Error {
  override name = "NotSent";
  readonly fix: string;
  readonly traits: Traits;

  constructor(problem: string, fix: string, traits: Traits = {}) {
    super(problem);
    this.fix = fix;
    this.traits = traits;
  }
}

export function failureOfStatus(status: number): NotSent {
  const answered = (meaning: string): string => `the receiver answered ${status}, ${meaning}`;
  if (status < 400)
    return new NotSent(
      answered("a redirect, which is not followed"),
      "Write the final address; it may need https://.",
      { mayHaveArrived: status === 302 || status === 303 },
    );
  if ([401, 403, 407].includes(status))
    return new NotSent(answered("no access"), "Check the token, or the user and password, in the address.");
  if ([404, 405, 410].includes(status))
    return new NotSent(answered("no such webhook"), "Copy the address again, or make a new webhook.");
  if (status === 429) return new NotSent(answered("too many requests"), "Wait, or raise the receiver's limit.");
  if (status >= 500 || status === 408) return new NotSent(answered("a fault of its own"), "See the receiver's log.");
  const fix = "Check the address, and that format suits the receiver: slack for a chat, json for a program.";
  return new NotSent(answered("and refused the notice"), fix, { isAboutBody: true });
}

const CHECK_THE_WAY = "Check the address, and that this node's network and firewall let it through.";

/** The first whose pattern matches the error's code. */
const BY_CODE: readonly (readonly [RegExp, string, string])[] = [
  [
    /^ENOTFOUND$/,
    "its host name is not known",
    "Check the spelling. The node looks it up, and does not know a Service's name.",
  ],
  [/^EAI_/, "its host name could not be looked up", "Check this node's DNS."],
  [/^ECONNREFUSED$/, "the connection was refused", "Check the port, and that the receiver runs."],
  [/^(ENETUNREACH|EHOSTUNREACH|ETIMEDOUT|EACCES|EPERM)$/, "the receiver cannot be reached", CHECK_THE_WAY],
  [
    /^(ECONNRESET|EPIPE|HPE_.*)$/,
    "the receiver hung up, or did not answer in HTTP",
    "Check the port, and whether it needs https://.",
  ],
  [/ALTNAME/, "its certificate is for another name", "Write the name that the certificate has."],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/, "its certificate is out of date", "Renew it, or set this node's clock."],
  [
    /CERT|ISSUER|SIGNATURE/,
    "its certificate is not trusted",
    "Add its CA to the host's certificates, as with update-ca-certificates.",
  ],
  [/^(EPROTO$|ERR_SSL_)/, "no TLS connection could be made", "Check the port, and whether it needs http://."],
];

export function asNotSent(error: unknown): NotSent {
  if (error instanceof NotSent) return error;
  const code = codeOf(error);
  const [, problem = "the request failed", fix = CHECK_THE_WAY] = BY_CODE.find(([codes]) => codes.test(code)) ?? [];
  return new NotSent(`${problem} (${code})`, fix);
}

export function noAnswer(withinSeconds: number, stage: Stage): NotSent {
  const words: Record<Stage, readonly [string, string]> = {
    "looking up": ["its host name was not looked up", "Check this node's DNS."],
    connecting: ["the receiver was not reached", CHECK_THE_WAY],
    posted: [
      "the receiver did not answer",
      "See the receiver's log. It must answer first, and do slow work afterwards.",
    ],
  };
  const [problem, fix] = words[stage];
  return new NotSent(`${problem} within ${withinSeconds}s`, fix, {
    isSilence: true,
    mayHaveArrived: stage === "posted",
  });
}

export function codeOf(error: unknown): string {
  const code: unknown = (error as NodeJS.ErrnoException | undefined)?.code;
  return typeof code === "string" && /^[A-Z][A-Z\d_]*$/.test(code) ? code : "no code";
}
