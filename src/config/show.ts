import { stringify } from "yaml";
import { formatDuration } from "../base/duration.ts";
import { DISTRIBUTION_NAMES } from "../plan/distributions.ts";
import { LATER_TIERS } from "../plan/policy.ts";
import { formatSelector } from "../plan/selector.ts";
import { formatTaint } from "../plan/taints.ts";
import { ADDRESS_PLACEHOLDER } from "./notify.ts";
import type { Settings } from "./settings.ts";

/** The file's form without its secrets, for people to see. */
export function toShownForm(settings: Settings): Record<string, unknown> {
  const notify = settings.notify.map((target) =>
    target.url === undefined ? target : { ...target, url: ADDRESS_PLACEHOLDER },
  );
  return toFileForm({ ...settings, notify });
}

/** That form as a file, with a comment on what each null stands for. */
export function toShownText(settings: Settings): string {
  // Helm and Ansible read YAML 1.1, in which a word such as `no` needs quotes.
  const yaml = stringify(toShownForm(settings), { compat: "yaml-1.1", lineWidth: 0, aliasDuplicateObjects: false });
  const meaningOf = (key: string): string =>
    key === "distribution" ? `never detected; set it on ${DISTRIBUTION_NAMES.join(", ")}` : "detected on the node";
  return yaml.replace(/^(\w+): null$/gm, (line, key: string) => `${line} # ${meaningOf(key)}`);
}

/**
 * The settings under the file's own keys. Read again, the result gives the same settings. Null stands for "not set".
 * It holds the notices' addresses, so only root may see it.
 */
export function toFileForm(settings: Settings): Record<string, unknown> {
  const { periods, listen, host } = settings;
  return {
    shutdownGracePeriod: formatDuration(periods?.totalMs ?? 0),
    shutdownGracePeriodCriticalPods: formatDuration(periods?.criticalMs ?? 0),
    shutdownGracePeriodByPodPriority: periods ? [] : priorityList(settings),
    tierGracePeriods: Object.fromEntries(
      LATER_TIERS.map((tier) => [tier, formatDuration(settings.tierPeriodsMs[tier])]),
    ),
    rules: settings.rules.map(({ namespace, selector, tier, restartInPlace }) => ({
      ...(namespace !== undefined && { namespace }),
      ...(selector.length > 0 && { selector: formatSelector(selector) }),
      ...(tier !== undefined && { tier }),
      ...(restartInPlace !== undefined && { restartInPlace }),
    })),
    keepTerminatedPods: settings.keepTerminatedPods,
    messages: settings.messages,
    taints: settings.taints.map(formatTaint),
    taintsOnReturn: settings.taintsOnReturn.map(formatTaint),
    hooks: settings.hooks.map(({ timeoutMs, ...hook }) => ({ ...hook, timeout: formatDuration(timeoutMs) })),
    notify: settings.notify,
    observeOnly: settings.observeOnly,
    listen: listen ? `${listen.host.includes(":") ? `[${listen.host}]` : listen.host}:${listen.port}` : "",
    manageLogindLimit: settings.manageLogindLimit,
    distribution: host.distribution ?? null,
    nodeName: host.nodeName ?? null,
    kubeconfig: host.kubeconfig ?? null,
    kubeletUnit: host.kubeletUnit ?? null,
    kubeletRootDir: host.kubeletRootDir ?? null,
    runtimeEndpoint: host.runtimeEndpoint ?? null,
  };
}

function priorityList(settings: Settings): object[] {
  return settings.priorityGroups.map(({ priority, periodMs }) => ({
    priority,
    shutdownGracePeriodSeconds: periodMs / 1000,
  }));
}

/** The keys that give the kubelet's built-in feature the same timing. */
export function toKubeletForm(settings: Settings): Record<string, unknown> {
  const { shutdownGracePeriod, shutdownGracePeriodCriticalPods, shutdownGracePeriodByPodPriority } =
    toFileForm(settings);
  return settings.periods
    ? { shutdownGracePeriod, shutdownGracePeriodCriticalPods }
    : { shutdownGracePeriodByPodPriority };
}
