import type { Clock } from "../base/clock.ts";
import { RUN_DIR, STATE_DIR } from "../base/paths.ts";
import { accessHost } from "../host/access.ts";
import type { Systemd } from "../host/systemd.ts";
import { Notifier } from "../notify/notifier.ts";
import { Sender } from "../notify/sender.ts";
import { NoticeFile } from "../state/notice-file.ts";
import type { HostPorts } from "./assemble.ts";

export function senderOnHost(systemd: Systemd, clock: Clock): Sender {
  const { pod, files } = accessHost(systemd, clock);
  return new Sender({ clock, isInPod: pod !== undefined, readHostFile: (path) => files.read(path) });
}

export function notifierOnHost(ports: HostPorts, systemd: Systemd, underWay: () => string | undefined): Notifier {
  return new Notifier({
    ports,
    sender: senderOnHost(systemd, ports.clock),
    file: new NoticeFile(RUN_DIR, STATE_DIR),
    reports: async () => (await ports.store.readReports()).reports,
    underWay,
  });
}
