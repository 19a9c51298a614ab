import { WAY_BACK_SABOTAGES } from "./sabotage.ts";
import { wayBackScenarios } from "./scenario.ts";
import { testSimulation } from "./suite.ts";

const FLOORS = {
  "a backend restarted in place": 150,
  "a backend replaced": 20,
  "a backend moved": 20,
  "a network DaemonSet pod restarted in place": 50,
  "a webhook that holds up a Node update": 30,
  "a webhook that holds up a creation": 80,
  "a webhook that holds up a binding": 20,
  "a delete that is refused": 20,
  "a delete that hangs": 20,
  "a soft reboot": 30,
  "a reboot in mid-return": 15,
  "a crash in mid-shutdown": 40,
  "a missed status delivered at boot": 2,
};

testSimulation({ scenarios: wayBackScenarios, usualRuns: 400, floors: FLOORS, sabotages: WAY_BACK_SABOTAGES });
