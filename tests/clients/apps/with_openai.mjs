import { json } from "node:stream/consumers";
import OpenAI from "openai";

const client = new OpenAI({ baseURL: `${process.env.PROVIDER_URL}/v1`, apiKey: process.env.PROVIDER_KEY });
const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const { input } = await json(process.stdin);
const messages = [
  { role: "system", content: "Answer briefly." },
  { role: "user", content: input },
];
const tools = [{ type: "function", function: { name: "get_weather", parameters } }];

for (;;) {
  const request = { model: "gpt-4o-mini", messages, tools };
  const completion = await (process.argv[2] === "answer_streamed"
    ? client.chat.completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion()
    : client.chat.completions.create(request));
  const { message } = completion.choices[0];
  if (!message.tool_calls?.length) {
    console.log(message.content);
    break;
  }
  messages.push(message);
  for (const call of message.tool_calls) {
    const { city } = JSON.parse(call.function.arguments);
    messages.push({ role: "tool", tool_call_id: call.id, content: `sunny in ${city}` });
  }
}
