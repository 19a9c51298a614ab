import dbus, { type Message, type MessageBus } from "dbus-next";
import { type Clock, endsWithin } from "../shutdown/clock.ts";

const SOCKET = "/run/dbus/system_bus_socket";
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

/**
 * The system bus. The library tells nobody when its connection dies, and calls then hang. So every call has a
 * deadline, and after one that the bus did not answer the next call connects and subscribes anew.
 */
export class SystemBus {
  readonly #clock: Clock;
  readonly #subscriptions: { rule: string; listener: (signal: Message) => void }[] = [];
  #connection: MessageBus | undefined;
  #lastError: unknown;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `listener` gets every signal that arrives: one addressed to this connection passes no rule, so it must check. */
  subscribe(rule: string, listener: (signal: Message) => void): void {
    this.#subscriptions.push({ rule, listener });
    this.#drop(this.#connection);
  }

  async call(object: BusObject, member: string, signature = "", body: unknown[] = []): Promise<unknown[]> {
    let connection: MessageBus | undefined;
    try {
      connection = this.#connection ??= this.#connect();
      const reply = connection.call(new dbus.Message({ ...object, member, signature, body }));
      if (!(await endsWithin(this.#clock, CALL_TIMEOUT_MS, reply)))
        throw new Error(`no answer through ${SOCKET}`, { cause: this.#lastError });
      return ((await reply)?.body ?? []) as unknown[];
    } catch (cause) {
      if (!(cause instanceof dbus.DBusError)) this.#drop(connection);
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

  #connect(): MessageBus {
    // The socket= form keeps the library from reaching for its optional native package.
    const connection = dbus.sessionBus({ busAddress: `unix:socket=${SOCKET}` });
    const fail = (error: unknown): void => {
      this.#lastError = error;
      this.#drop(connection);
    };
    this.#lastError = undefined;
    connection.on("error", fail);
    for (const { rule, listener } of this.#subscriptions) {
      connection.on("message", (message: Message) => message.type === dbus.MessageType.SIGNAL && listener(message));
      connection
        .call(new dbus.Message({ ...BUS_ITSELF, member: "AddMatch", signature: "s", body: [rule] }))
        .catch(fail);
    }
    return connection;
  }

  #drop(connection: MessageBus | undefined): void {
    if (this.#connection === connection) this.#connection = undefined;
    connection?.disconnect();
  }
}
