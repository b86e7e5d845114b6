/** The environment variables that the command reads. Secrets come only from here, never from arguments. */

export const Variable = {
  Config: "GOVERNED_TOOLS_CONFIG",
  Url: "GOVERNED_TOOLS_URL",
  ApiKey: "GOVERNED_TOOLS_API_KEY",
  DatabaseUrl: "GOVERNED_TOOLS_DATABASE_URL",
  SigningKey: "GOVERNED_TOOLS_SIGNING_KEY",
  KeeperHubToken: "GOVERNED_TOOLS_KEEPERHUB_TOKEN",
} as const;
export type Variable = (typeof Variable)[keyof typeof Variable];

/** An empty variable counts as unset. */
export function fromEnvironment(name: Variable): string | undefined {
  return process.env[name]?.trim() || undefined;
}
