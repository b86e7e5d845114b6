// The grants that every contender gets: 20 roles, each with half of 50 skills.

export const ROLES = Array.from({ length: 20 }, (_, index) => `role-${index}`);
export const SKILLS = Array.from(
  { length: 50 },
  (_, index) => `skill-${index}@1`,
);

export const grantsOf = (role) =>
  SKILLS.filter((_, skill) => (skill + ROLES.indexOf(role)) % 2 === 0);

/** Every granted pair, in an order that changes role with each call. */
export const GRANTED = Array.from({ length: 25 }, (_, nth) =>
  ROLES.map((role) => [role, grantsOf(role)[nth]]),
).flat();
export const UNGRANTED = [ROLES[0], SKILLS[1]];

/** Agents are named after their role; `extraAgents` adds idle ones. */
export function policyOf(extraAgents = 0) {
  const idle = Array.from({ length: extraAgents }, (_, index) => [
    `role-${index % 20}-${index}`,
    ROLES[index % 20],
  ]);
  return {
    skills: Object.fromEntries(SKILLS.map((skill) => [skill, {}])),
    roles: Object.fromEntries(
      ROLES.map((role) => [role, { grants: grantsOf(role) }]),
    ),
    agents: Object.fromEntries(
      [...ROLES.map((role) => [role, role]), ...idle].map(([name, role]) => [
        name,
        { role },
      ]),
    ),
  };
}

export function inputOf(bytes) {
  const input = {
    invoice: "INV-2030-00417",
    vendor: "Acme GmbH",
    amount: 1249.5,
    currency: "EUR",
    lines: [1, 2, 3],
    note: "",
  };
  return { ...input, note: "n".repeat(bytes - JSON.stringify(input).length) };
}
