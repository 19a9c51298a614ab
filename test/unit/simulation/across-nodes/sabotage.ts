/** Ways to break the agents through their ports, each with the violation that it must lead to. */
import { isStanding } from "../../../../src/plan/node-steps.ts";
import { ALONE, cut, fault } from "./examples.ts";

const withLeases = (leases, changes) => ({
  leases: {
    say: (...args) => leases.say(...args),
    withdraw: (signal) => leases.withdraw(signal),
    list: (...args) => leases.list(...args),
    ...changes,
  },
});

/** `change` gives what the agent sees of a Lease, or [] for nothing. */
const seeing = (leases, change) =>
  withLeases(leases, {
    list: (...args) => leases.list(...args).then((page) => page && { ...page, leases: page.leases.flatMap(change) }),
  });

const saying = (leases, change) => withLeases(leases, { say: (step, ...rest) => leases.say(change(step), ...rest) });

export const SABOTAGES_ACROSS_NODES = {
  "peers that stop their workloads go unseen": {
    violation: /^invariant of the order: the turn of \S+ begins while .* is left on/,
    sabotage: ({ leases }) => seeing(leases, (lease) => (lease.step === "workloads" ? [] : lease)),
  },
  "the parts of storage pass for one": {
    violation: /^invariant of the order: the turn of n00-1 begins while n0[12]-[12] is left on/,
    sabotage: ({ leases }) => saying(leases, (step) => (/front-ends|gateways/.test(step) ? "storage" : step)),
  },
  "the control plane does not wait for the network": {
    violation: /^invariant of the order: the turn of api-/,
    sabotage: ({ leases }) => seeing(leases, (lease) => (/network|api-address/.test(lease.step) ? [] : lease)),
  },
  "peers that have not begun go unseen": {
    violation: /^invariant of the order: .* is cordoned/,
    sabotage: ({ leases }) => seeing(leases, (lease) => (lease.step === "armed" ? [] : lease)),
  },
  "a missing reader role passes for an empty cluster": {
    example: cut("cluster", { hasReaderRole: false }),
    violation: /^invariant of the offsets: /,
    sabotage: ({ leases }) =>
      withLeases(leases, { list: async (...args) => (await leases.list(...args)) ?? { leases: [] } }),
  },
  "a step is told late": {
    violation: /^invariant of the cost: .* after its last peer/,
    sabotage: ({ leases, clock }) =>
      withLeases(leases, {
        say: (step, ...rest) => clock.sleep(step === "gateways" ? 3000 : 0).then(() => leases.say(step, ...rest)),
      }),
  },
  "peers in service pass for stopping": {
    example: ALONE,
    violation: /^invariant of the cost: it waits, though it goes down alone/,
    sabotage: ({ leases }) => saying(leases, (step) => (step === "armed" ? "workloads" : step)),
  },
  "the declaration's time goes unread": {
    example: cut("cluster", { withinMs: 10_000 }),
    violation: /^invariant 4: the host is still held/,
    sabotage: ({ declarations }) => ({
      declarations: {
        take: () => declarations.take().then((found) => ({ ...found, declared: { cluster: found.declared.cluster } })),
      },
    }),
  },
  "no pod restarts in place": {
    violation: /^invariant of the places: .* is replaced/,
    sabotage: ({ podApi }) => ({
      podApi: { ...podApi, recordEnd: (pod, end, signal) => podApi.recordEnd(pod, { ...end, inPlace: false }, signal) },
    }),
  },
  "a node that stays in service passes for one that stops": {
    example: cut("cluster", { ...fault("never hears"), controlPlanes: 0 }),
    violation: /^invariant of the places: .* stays in place/,
    sabotage: ({ leases }) => seeing(leases, (lease) => (lease.step === "armed" ? [] : lease)),
  },
  "nodes that are still off go unseen": {
    violation: /^invariant of the cold start: the cordon goes while/,
    sabotage: ({ leases, site }) => seeing(leases, (lease) => (site.bootId === "boot-1" ? lease : [])),
  },
  "one node looks late for the others": {
    violation: /^invariant of the cold start: .* after the first/,
    sabotage: ({ leases, site, clock }) => {
      const delayMs = site.bootId !== "boot-1" && site.nodeName === "n01" ? 10_000 : 0;
      return withLeases(leases, { list: (...args) => clock.sleep(delayMs).then(() => leases.list(...args)) });
    },
  },
  "the wait for a node that never returns has no bound": {
    example: cut("cluster", fault("never returns")),
    violation: /^invariant 7: the agent's cordon stays/,
    sabotage: ({ clock, site }) => ({
      clock: {
        ...clock,
        sleep: (ms, signal) => clock.sleep(site.bootId !== "boot-1" && ms > 100_000 ? Infinity : ms, signal),
      },
    }),
  },
  "the Lease keeps the shutdown's last step": {
    violation: /^invariant 7: the Lease says/,
    sabotage: ({ leases, site }) =>
      withLeases(leases, {
        say: async (step, ...rest) => (isStanding(step) && site.bootId !== "boot-1") || leases.say(step, ...rest),
      }),
  },
};
