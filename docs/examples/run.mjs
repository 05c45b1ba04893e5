// Runs a script in the sandbox and reports what was refused: node run.mjs SCRIPT

import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { text } from "node:stream/consumers";

/**
 * @typedef {{ kind: string, target: string, reason: string, remedy?: string }} Denial
 * @typedef {{ exit_code: number, stdout?: string, stderr?: string, denials?: Denial[] }} Envelope
 */

/**
 * A failing script is a result. Only a command that could not be run is an error.
 *
 * @param {string} script
 * @returns {Promise<Envelope>}
 */
async function run(script) {
  const child = spawn("leash-cli", ["run", "--json", "-c", script], { stdio: ["ignore", "pipe", "inherit"] });
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]);
  /** @type {Envelope | { error: { message: string } }} */
  const answer = JSON.parse(output);
  if ("error" in answer) throw new Error(answer.error.message);
  return answer;
}

const result = await run(process.argv[2]);
process.stdout.write(result.stdout ?? "");
for (const denial of result.denials ?? []) process.stdout.write(`denied: ${denial.target}\n`);
process.exitCode = result.exit_code;
