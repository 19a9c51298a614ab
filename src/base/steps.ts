/** The words in which a shutdown and the return are written down as lists. */

/** "end" skips the rest of the list, and of the lists around it. */
type Flow = "go on" | "end";

/** An object, so that a bare function, which could wait with no bound, does not pass for one. */
export interface Step<Context> {
  readonly run: (context: Context) => Flow | Promise<Flow>;
}

export type Steps<Context> = readonly Step<Context>[];

/** When a wait that begins now must end, on the monotonic clock. */
export type Bound<Context> = (context: Context) => number;

/** Runs the steps in turn, and says whether it got to the end. A step that throws ends the list with its error. */
export async function runSteps<Context>(steps: Steps<Context>, context: Context): Promise<boolean> {
  return (await flowOf(steps, context)) === "go on";
}

async function flowOf<Context>(steps: Steps<Context>, context: Context): Promise<Flow> {
  for (const step of steps) {
    const flow = step.run(context);
    // Without a needless await, nothing can happen between a check and the step that it guards.
    if ((flow instanceof Promise ? await flow : flow) === "end") return "end";
  }
  return "go on";
}

/** A step that takes no time. It may begin work that goes on in the background. */
export function now<Context>(act: (context: Context) => void): Step<Context> {
  return { run: (context) => (act(context), "go on") };
}

/** A step that waits. It is told its bound and must keep to it, since only it knows what is safe to leave unfinished. */
export function wait<Context>(
  act: (context: Context, untilMs: number) => Promise<unknown>,
  bound: Bound<Context>,
): Step<Context> {
  return { run: (context) => act(context, bound(context)).then(() => "go on") };
}

/** `holds` is asked once, before the first of the steps. */
export function when<Context>(holds: (context: Context) => boolean, steps: Steps<Context>): Step<Context> {
  return { run: (context) => (holds(context) ? flowOf(steps, context) : "go on") };
}

export function either<Context>(
  holds: (context: Context) => boolean,
  then: Steps<Context>,
  otherwise: Steps<Context>,
): Step<Context> {
  return { run: (context) => flowOf(holds(context) ? then : otherwise, context) };
}

export function endIf<Context>(holds: (context: Context) => boolean): Step<Context> {
  return { run: (context) => (holds(context) ? "end" : "go on") };
}

/** Runs the lists side by side, and goes on when all have ended. */
export function together<Context>(...lists: readonly Steps<Context>[]): Step<Context> {
  return {
    run: async (context) =>
      (await Promise.all(lists.map((steps) => flowOf(steps, context)))).includes("end") ? "end" : "go on",
  };
}

/** Runs the steps for each of the contexts in turn. An end among them skips the other contexts, and nothing outside. */
export function forEach<Outer, Inner>(contexts: (outer: Outer) => readonly Inner[], steps: Steps<Inner>): Step<Outer> {
  return {
    async run(outer): Promise<Flow> {
      for (const inner of contexts(outer)) if (!(await runSteps(steps, inner))) break;
      return "go on";
    },
  };
}

/** Runs the steps in a context that is made from what the steps before have found. */
export function given<Outer, Inner>(widen: (outer: Outer) => Inner, steps: Steps<Inner>): Step<Outer> {
  return { run: (outer) => flowOf(steps, widen(outer)) };
}
