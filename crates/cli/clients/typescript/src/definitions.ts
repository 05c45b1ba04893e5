/** The tools' definitions, in the forms that model APIs take. */

import { errorFor } from "./errors.js";

interface Schema {
  type: "object";
  [keyword: string]: unknown;
}

interface Named {
  name: string;
  description: string;
}

/** One tool, in each form. */
export interface ToolDefinitions {
  /** Anthropic's Messages. */
  anthropic: Named & { input_schema: Schema };
  /** OpenAI's Chat Completions. */
  openai: { type: "function"; function: Named & { parameters: Schema } };
  /** OpenAI's Responses. */
  "openai-responses": Named & { type: "function"; parameters: Schema; strict: false };
  /** MCP's own, with titles, output schemas and annotations. */
  mcp: Named & { inputSchema: Schema; [field: string]: unknown };
}

export type ToolFormat = keyof ToolDefinitions;

const FORMS: { [F in ToolFormat]: (tool: ToolDefinitions["mcp"]) => ToolDefinitions[F] } = {
  anthropic: ({ name, description, inputSchema }) => ({ name, description, input_schema: inputSchema }),
  openai: ({ name, description, inputSchema }) => ({
    type: "function",
    function: { name, description, parameters: inputSchema },
  }),
  "openai-responses": ({ name, description, inputSchema }) => ({
    type: "function",
    name,
    description,
    parameters: inputSchema,
    strict: false,
  }),
  mcp: (tool) => tool,
};

export function inFormat<F extends ToolFormat>(tools: ToolDefinitions["mcp"][], format: F): ToolDefinitions[F][] {
  if (!Object.hasOwn(FORMS, format)) {
    throw errorFor("invalid_input", `there is no tool format "${format}"; use ${Object.keys(FORMS).join(", ")}`);
  }
  return tools.map(FORMS[format]);
}
