import { DRILL_SABOTAGES } from "./sabotage.ts";
import { drillScenarios } from "./scenario.ts";
import { testSimulation } from "./suite.ts";

const FLOORS = {
  "a clean drill": 12,
  "a clean drill without the API": 6,
  "a pod spared beside one that was stopped": 60,
  "a hold": 150,
  "a cancel in mid-drill": 20,
  "a restore in mid-drill": 8,
  "a stop in mid-drill": 5,
  "a crash in mid-drill": 40,
  "a power cut in mid-drill": 6,
  "a kubelet started by the timer": 5,
  "a return without an agent": 3,
  "a shutdown in a drill's fence": 15,
  "a shutdown in a drill's sequence": 30,
  "a shutdown in a drill's hook": 5,
  "a shutdown in a drill's hold": 12,
  "a shutdown in a drill's return": 3,
  "a shutdown after a drill's cancel": 3,
  "a shutdown after a crash in mid-drill": 2,
  "a shutdown that bypassed logind in mid-drill": 12,
  "a late cancel of a drill": 5,
  "a volume delisted": 60,
};

testSimulation({ scenarios: drillScenarios, usualRuns: 600, floors: FLOORS, sabotages: DRILL_SABOTAGES });
