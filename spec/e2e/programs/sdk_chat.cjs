// sdk_chat.cjs API: one streamed call through that API's official SDK, set up by the environment alone.
const apis = {
  async *messages(content) {
    const client = new (require("@anthropic-ai/sdk").Anthropic)();
    const request = { model: "made-up", max_tokens: 100, messages: [{ role: "user", content }] };
    yield await client.messages.stream(request).finalText();
  },
  async *responses(input) {
    const client = new (require("openai").OpenAI)();
    for await (const event of await client.responses.create({ model: "made-up", input, stream: true })) {
      yield event.delta;
    }
  },
  async *chat(content) {
    const client = new (require("openai").OpenAI)();
    yield await client.chat.completions
      .stream({ model: "made-up", messages: [{ role: "user", content }] })
      .finalContent();
  },
  async *gemini(contents) {
    const client = new (require("@google/genai").GoogleGenAI)({});
    for await (const chunk of await client.models.generateContentStream({ model: "made-up", contents })) {
      yield chunk.text;
    }
  },
};

(async () => {
  for await (const text of apis[process.argv[2]]("Hello")) process.stdout.write(text ?? "");
})();
