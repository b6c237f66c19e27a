// sdk_chat.cjs API: a streamed and a plain call through that API's official SDK, set up by the environment alone.
const model = "made-up";
const apis = {
  async *messages(content) {
    const client = new (require("@anthropic-ai/sdk").Anthropic)();
    const request = { model, max_tokens: 100, messages: [{ role: "user", content }] };
    yield await client.messages.stream(request).finalText();
    yield (await client.messages.create(request)).content[0].text;
  },
  async *responses(input) {
    const client = new (require("openai").OpenAI)();
    for await (const event of await client.responses.create({ model, input, stream: true })) yield event.delta;
    yield (await client.responses.create({ model, input })).output_text;
  },
  async *chat(content) {
    const client = new (require("openai").OpenAI)();
    const request = { model, messages: [{ role: "user", content }] };
    yield await client.chat.completions.stream(request).finalContent();
    yield (await client.chat.completions.create(request)).choices[0].message.content;
  },
  async *gemini(contents) {
    const client = new (require("@google/genai").GoogleGenAI)({});
    for await (const chunk of await client.models.generateContentStream({ model, contents })) yield chunk.text;
    yield (await client.models.generateContent({ model, contents })).text;
  },
};

(async () => {
  for await (const text of apis[process.argv[2]]("Hello")) process.stdout.write(text ?? "");
})();
