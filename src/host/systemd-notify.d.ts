declare module "systemd-notify" {
  /** Runs the program of that name, with no time limit. Rejects with its error output. */
  export default function notify(fields: { readonly ready?: boolean; readonly status?: string }): Promise<unknown>;
}
