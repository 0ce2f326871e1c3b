import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = { baseURL: `${process.env.PROVIDER_URL}/v1`, apiKey: process.env.PROVIDER_KEY };
const mode = process.argv[2];
const { input } = await json(process.stdin);

const result = await (mode === "answer_streamed" ? streamText : generateText)({
  model:
    mode === "answer_anthropic" ? createAnthropic(provider)("claude-haiku-4-5") : createOpenAI(provider)("gpt-4o-mini"),
  system: "Answer briefly.",
  prompt: input,
  tools: {
    get_weather: tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => `sunny in ${city}` }),
  },
  stopWhen: stepCountIs(5),
});
console.log(await result.text);
