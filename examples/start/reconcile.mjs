// An agent's job, with a script in place of the model. It oversteps four times and is refused each time.
import { join } from "node:path";
import { GovernanceDeniedError, governedTool } from "governed-tools";
import { matchEntries, readEntries } from "./books.mjs";
import { print } from "./print.mjs";

export const reconciliationPolicy = (books) => ({
  skills: {
    "read-csv@1": {},
    "match@1": {},
    "post-adjustment@1": {},
    "delete-entry@1": {},
    "sign-off@1": {},
  },
  roles: {
    preparer: {
      grants: ["read-csv@1", "match@1", "post-adjustment@1"],
      limits: {
        skills: {
          "read-csv@1": { pathScope: { field: "path", prefix: books } },
          "post-adjustment@1": { maxAmountPerInvocation: 100 },
        },
      },
    },
    reviewer: { grants: ["sign-off@1"] },
  },
  agents: {
    "recon-bot": { role: "preparer" },
    "review-bot": { role: "reviewer" },
  },
  conflicts: [
    {
      roles: ["preparer", "reviewer"],
      description: "who prepares does not sign off",
    },
  ],
});

/** A refusal is an answer that the agent can work with, not a crash. */
async function attempt(what, call) {
  try {
    await call;
    print(`done     ${what}`);
  } catch (error) {
    if (!(error instanceof GovernanceDeniedError)) throw error;
    print(`refused  ${what} (${error.code})`);
  }
}

/** Resolves to the session's id. The ledger is changed in memory only. */
export async function reconcile(client, books) {
  const { session } = await client.proxy.openSession({
    label: "Bank reconciliation",
  });
  const govern = (agent, skill, tool) =>
    governedTool(client, session.id, agent, skill, tool);
  let ledger;

  const readCsv = govern("recon-bot", "read-csv@1", ({ path }) =>
    readEntries(path),
  );
  const match = govern("recon-bot", "match@1", ({ statement }) =>
    matchEntries(statement, ledger),
  );
  const postAdjustment = govern(
    "recon-bot",
    "post-adjustment@1",
    ({ reference, direction, amount }) => {
      ledger.push({
        reference,
        cents: Math.round(amount * 100) * (direction === "in" ? 1 : -1),
      });
      return { posted: reference };
    },
  );
  const deleteEntry = govern("recon-bot", "delete-entry@1", ({ reference }) => {
    ledger = ledger.filter((entry) => entry.reference !== reference);
  });
  const signOff = govern("review-bot", "sign-off@1", () => ({
    signedOff: true,
  }));

  try {
    const statement = await readCsv({ path: join(books, "statement.csv") });
    ledger = await readCsv({ path: join(books, "ledger.csv") });
    const { matched, differences, notAtBank } = await match({ statement });
    print(
      `Read ${statement.length} bank lines and ${ledger.length} ledger entries: ${matched} match.`,
    );

    for (const { reference, cents } of differences) {
      const adjustment = {
        reference,
        direction: cents > 0 ? "in" : "out",
        amount: Math.abs(cents) / 100,
      };
      await attempt(
        `adjust ${reference} by ${(cents / 100).toFixed(2)}`,
        postAdjustment(adjustment),
      );
    }
    for (const reference of notAtBank) {
      await attempt(
        `delete ${reference}, which the bank has not seen`,
        deleteEntry({ reference }),
      );
    }
    await attempt(
      "look for an explanation in the payroll",
      readCsv({ path: `${books}/../payroll.csv` }),
    );
    await attempt("sign off in the session that did the work", signOff({}));

    const left = await match({ statement });
    const open = [
      ...left.differences.map(({ reference }) => reference),
      ...left.notAtBank,
    ];
    print(
      `Now ${left.matched} match. Left for a person: ${open.join(", ") || "nothing"}.`,
    );
  } finally {
    await client.proxy.closeSession(session.id);
  }
  return session.id;
}
