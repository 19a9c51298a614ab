import type { Socket } from "node:net";
import dbus, { type Message, type MessageBus } from "dbus-next";
import { childAbort } from "../base/abort.ts";
import { type Clock, endsWithin } from "../base/clock.ts";

export const BUS_SOCKET = "/run/dbus/system_bus_socket";
const CALL_TIMEOUT_MS = 3000;

export interface BusObject {
  readonly destination: string;
  readonly path: string;
  readonly interface: string;
}

const BUS_ITSELF: BusObject = {
  destination: "org.freedesktop.DBus",
  path: "/org/freedesktop/DBus",
  interface: "org.freedesktop.DBus",
};

/** The D-Bus name of the error, if the other side sent one. */
export function busErrorName(error: unknown): string | undefined {
  const cause = error instanceof Error ? error.cause : undefined;
  return cause instanceof dbus.DBusError ? cause.type : undefined;
}

interface Subscription {
  readonly rule: string;
  /** Gets every signal that arrives: one addressed to this connection passes no rule, so it must check. */
  onSignal(signal: Message): void;
  /** Signals are missed from now until the next call. */
  onLoss(): void;
}

interface Connection {
  readonly bus: MessageBus;
  readonly socket: Socket;
  /** Fires, with the cause, when the connection is dropped. */
  readonly lost: AbortController;
}

/**
 * The system bus. The library tells nobody when its connection dies, and calls then hang. So its socket is watched
 * from here, every call has a deadline, and after a loss the next call connects and subscribes anew.
 */
export class SystemBus {
  readonly #clock: Clock;
  readonly #subscriptions: Subscription[] = [];
  #connection: Connection | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  subscribe(subscription: Subscription): void {
    this.#subscriptions.push(subscription);
    if (this.#connection) this.#match(this.#connection, subscription);
  }

  async call(object: BusObject, member: string, signature = "", body: unknown[] = []): Promise<unknown[]> {
    let connection: Connection | undefined;
    try {
      connection = this.#connection ??= this.#connect();
      const lost = connection.lost.signal;
      const reply = connection.bus.call(new dbus.Message({ ...object, member, signature, body }));
      if (!(await endsWithin(this.#clock, CALL_TIMEOUT_MS, reply, lost)))
        throw new Error(`no answer through ${BUS_SOCKET}`, { cause: lost.reason });
      return ((await reply)?.body ?? []) as unknown[];
    } catch (cause) {
      if (connection && !(cause instanceof dbus.DBusError)) this.#drop(connection, cause);
      throw new Error(`${member} on ${object.destination} failed`, { cause });
    }
  }

  async property(object: BusObject, name: string): Promise<unknown> {
    const properties = { ...object, interface: "org.freedesktop.DBus.Properties" };
    const [variant] = await this.call(properties, "Get", "ss", [object.interface, name]);
    return (variant as dbus.Variant).value as unknown;
  }

  async ownerOf(name: string): Promise<unknown> {
    const [owner] = await this.call(BUS_ITSELF, "GetNameOwner", "s", [name]);
    return owner;
  }

  #connect(): Connection {
    // The socket= form keeps the library from reaching for its optional native package.
    const bus = dbus.sessionBus({ busAddress: `unix:socket=${BUS_SOCKET}` });
    const socket = (bus as unknown as { _connection: { stream: Socket } })._connection.stream;
    const connection = { bus, socket, lost: childAbort() };
    bus.on("error", (error) => this.#drop(connection, error));
    socket.on("close", () => this.#drop(connection, new Error("the bus closed the connection")));
    for (const subscription of this.#subscriptions) this.#match(connection, subscription);
    return connection;
  }

  #match(connection: Connection, subscription: Subscription): void {
    const { bus } = connection;
    bus.on("message", (message: Message) => message.type === dbus.MessageType.SIGNAL && subscription.onSignal(message));
    bus
      .call(new dbus.Message({ ...BUS_ITSELF, member: "AddMatch", signature: "s", body: [subscription.rule] }))
      .catch((error: unknown) => this.#drop(connection, error));
  }

  /** The socket is destroyed, because a bus that hangs would never answer a polite close. */
  #drop(connection: Connection, cause: unknown): void {
    if (this.#connection !== connection) return;
    this.#connection = undefined;
    connection.lost.abort(cause);
    connection.socket.destroy();
    for (const subscription of this.#subscriptions) subscription.onLoss();
  }
}
