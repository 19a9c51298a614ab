import { Drill } from "../../../src/agent/drill.ts";
import { orderOf } from "../support/drill-orders.ts";

/** Asks the agent for the scenario's drill, as the conductor would. Returns it, unless it is refused. */
export function beginDrill(node) {
  const { process, referee, kubelet } = node;
  const { through, selected, noApi = false, holdMs, endsBarePods } = node.scenario.drill;
  if (!process.alive || !kubelet.runs) return undefined;
  try {
    process.agent.refuseDrill();
  } catch (error) {
    return void node.note(`the drill is refused: ${error.message}`);
  }

  const selector = selected && `name in (${selected})`;
  const order = orderOf({ through, selector, noApi, holdMs, ignoredGuards: endsBarePods ? ["bare-pods"] : [] });
  const drill = new Drill(order, ({ kind }) => {
    if (kind !== "hold") return;
    referee.drill.holds();
    node.reach("hold");
  });
  referee.drill.begun(process);
  void process.agent.drill(drill).then(({ report }) => {
    node.note(`the drill is ${report.outcome}`, report.problems);
    node.reports.push(report);
    referee.drill.ended(report);
    node.reach("end");
  });
  return drill;
}
