// An exception that passed through the core would skip its destructors. These tests try to cause one.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { createClient } from "governed-tools";

/** In a process of its own, because Node prints each overflow that it meets in its own code. */
async function assertSurvives(scenario, flags = []) {
  const program = join(import.meta.dirname, "../support/stack-overflow.mjs");
  const { stdout } = await promisify(execFile)(process.execPath, [
    ...flags,
    program,
    scenario,
  ]);
  assert.equal(stdout, "sound\n");
}

test("a stack overflow anywhere in a governed call leaves the gate working and the record true", () =>
  assertSurvives("governedCalls"));

test("the same holds for every other way into the core", () =>
  assertSurvives("otherWaysIn"));

test("the deepest input needs no more stack than the core reserves", () =>
  assertSurvives("deepText", ["--no-liftoff", "--stack-size=220"]));

test("so does the deepest pattern, in the deepest expression", () =>
  assertSurvives("deepPattern"));

test("an answer that throws when it is read fails only its own call", {
  timeout: 20_000,
}, async () => {
  const failure = new Error("unreadable");
  const fail = () => assert.fail(failure);
  const answering = (answer) =>
    createClient({
      baseUrl: "http://stub.test",
      retries: 0,
      fetch: () => answer,
    });
  for (const name of ["then", "constructor"]) {
    const promise = Object.defineProperty(
      Promise.resolve(Response.json({})),
      name,
      { get: fail },
    );
    await assert.rejects(
      answering(promise).health(),
      (error) => error === failure,
    );
  }
  await assert.rejects(answering(Object.create(Response.prototype)).health(), {
    code: "protocol_error",
  });
});
