// Standard input is {document, calls: [{path, method, status, sent, answer}]}. Prints what does not fit, a line each.
const { document, calls } = JSON.parse(require("node:fs").readFileSync(0));
const ajv = new (require("ajv/dist/2020"))({ strict: false });

require("@apidevtools/swagger-parser")
  .validate(document)
  .then(({ paths }) => {
    for (const { path, method, status, sent, answer } of calls) {
      const { requestBody, responses } = paths[path][method];
      if (!responses[status]) console.log(method, path, "answered", status);
      for (const [message, value] of [
        [requestBody, sent],
        [responses[status], answer],
      ]) {
        const schema = Object.values(message?.content ?? {})[0]?.schema ?? false;
        if (value !== null && !ajv.validate(schema, value)) console.log(method, path, ajv.errorsText());
      }
    }
  });
