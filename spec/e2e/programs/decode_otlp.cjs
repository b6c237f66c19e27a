// Decodes standard input with OpenTelemetry's own schema. It fails unless encoding that again gives the same length,
// which it would not if a field were unknown.
const root = require("@opentelemetry/otlp-transformer/build/src/generated/root");
const request = root.opentelemetry.proto.collector.trace.v1.ExportTraceServiceRequest;
const bytes = require("node:fs").readFileSync(0);
const message = request.decode(bytes);
require("node:assert").equal(request.encode(message).finish().length, bytes.length);
console.log(JSON.stringify(request.toObject(message, { longs: String, bytes: String })));
