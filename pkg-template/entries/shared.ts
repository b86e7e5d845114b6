// What the bundles around the two modules must have in common: the error classes, and whose each client is.
export * from "../lib/errors.js";
export * from "../lib/owners.js";
