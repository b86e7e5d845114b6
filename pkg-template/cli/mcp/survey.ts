/** Starts servers only to read their lists of tools, for `init` and `mcp pin`. */

import { describe, Exit, Failure } from "../failure.js";
import { warn } from "../terminal.js";
import { ownProfile } from "./peer.js";
import type { ServerSettings } from "./settings.js";
import { Upstream } from "./upstream.js";
import type { Fields } from "./wire.js";

/** The servers have process groups of their own, which Ctrl-C does not reach. Exiting ends them. */
const interrupt = () => process.exit(Exit.Failed);

export async function surveyTools(
  settings: ServerSettings,
): Promise<Map<string, Fields>> {
  const server = new Upstream(settings, { failedToStart: () => {} });
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
  try {
    // Some servers list a tool only to a host that can answer its questions.
    const { tools, oddities } = await server.list(
      ownProfile({ sampling: {}, elicitation: {} }),
    );
    warn([...oddities].map((oddity) => `warning: ${server.label}: ${oddity}`));
    return tools;
  } catch (error) {
    const problem = describe(error);
    throw new Failure(
      Exit.Failed,
      problem.includes(server.label) ? problem : `${server.label}: ${problem}`,
    );
  } finally {
    await server.close();
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
  }
}
