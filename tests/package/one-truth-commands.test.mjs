import { oneTruthSuite } from "../support/one-truth.mjs";

oneTruthSuite("on SQLite", { newEnvironment: () => ({}), hasReplicas: false });
