import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { bankServer } from "./bank.mjs";

serveStdio(bankServer);
