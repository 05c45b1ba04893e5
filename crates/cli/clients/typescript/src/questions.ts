/** The owner's questions, on their way to a callback and back. */

import type { Message } from "./connection.js";
import { decode, type Json } from "./decode.js";
import type { Question } from "./results.js";

/** `true` is a yes, `"keep"` a yes that is kept for the repository, and `false` a no. Anything else is neither. */
export type Answer = boolean | "keep" | undefined;

/** `signal` is aborted when nothing waits for the answer any more. */
export type OnQuestion = (question: Question, context: { signal: AbortSignal }) => Answer | Promise<Answer>;

export class Questions {
  readonly #open = new Map<unknown, AbortController>();

  constructor(
    private readonly ask: OnQuestion | undefined,
    private readonly send: (message: Message) => void,
  ) {}

  receive({ id, method, params }: Message): void {
    if (method === "notifications/cancelled") this.#open.get(params?.requestId)?.abort();
    else if (method === "elicitation/create") void this.#answer(id, (params?._meta as Json)["leash/question"]);
  }

  withdrawAll(): void {
    for (const question of this.#open.values()) question.abort();
  }

  async #answer(id: number | undefined, question: unknown): Promise<void> {
    const withdrawal = new AbortController();
    this.#open.set(id, withdrawal);
    let answer: Answer;
    try {
      answer = await this.ask?.(decode("Question", question), { signal: withdrawal.signal });
    } catch (error) {
      if (!withdrawal.signal.aborted)
        process.emitWarning(`onQuestion failed, so nothing was allowed: ${String(error)}`);
    }
    this.#open.delete(id);
    if (withdrawal.signal.aborted) return;
    const keep = answer === "keep";
    const consent = { action: "accept", content: { allow: true, keep } };
    const refusal = { action: answer === false ? "decline" : "cancel" };
    this.send({ id, result: answer === true || keep ? consent : refusal });
  }
}
