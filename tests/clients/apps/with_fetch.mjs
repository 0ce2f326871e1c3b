import { json } from "node:stream/consumers";

const { input } = await json(process.stdin);
const messages = [
  { role: "system", content: "Answer briefly." },
  { role: "user", content: input },
];
const tools = [{ type: "function", function: { name: "get_weather" } }];

for (;;) {
  const response = await fetch(`${process.env.PROVIDER_URL}/v1/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.PROVIDER_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini", messages, tools }),
  });
  const { message } = (await response.json()).choices[0];
  if (!message.tool_calls) {
    console.log(message.content);
    break;
  }
  messages.push(message);
  for (const call of message.tool_calls) {
    const { city } = JSON.parse(call.function.arguments);
    messages.push({ role: "tool", tool_call_id: call.id, content: `sunny in ${city}` });
  }
}
