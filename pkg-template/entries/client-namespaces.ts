// Takes the place of namespaces.ts in the bundles around the small module.
export * as client from "../lib/client-entry.js";
