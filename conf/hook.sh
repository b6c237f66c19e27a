#!/bin/sh
# Asks tapegate whether an agent's tool call may run: `sh hook.sh HARNESS`, with the agent's JSON on stdin.
#
# Agents run the tool when a hook fails or is late. So everything but the gateway's own "allow" ends here in status 2
# with a reason on stderr, which every agent takes for a denial, and does so before the agent's deadline of an hour.

deny() {
  printf '%s\n' "${1:-tapegate denied this tool call.}" >&2
  exit 2
}

# Each of these keeps the bearer out of its arguments.
ask_with_curl() {
  curl -q --silent --show-error --connect-timeout 10 --max-time "$seconds" --data-binary @- \
    --header "traceparent: $trace" \
    --header 'accept: text/plain' --header 'content-type: application/json' --header @/dev/fd/3 "$url" 3<<END
authorization: Bearer $TAPEGATE_GRANT
END
}

# The slim images that npm's agents run in have no curl.
ask_with_node() {
  node -e '
    const [url, seconds, traceparent] = process.argv.slice(1);
    const fail = (error) => { console.error(error.message); process.exit(1); };
    const authorization = "Bearer " + process.env.TAPEGATE_GRANT;
    const headers = { accept: "text/plain", "content-type": "application/json", authorization, traceparent };
    setTimeout(() => fail(new Error("timed out")), seconds * 1000).unref();
    const request = require(url.startsWith("https") ? "https" : "http").request(url, { method: "POST", headers });
    request.on("error", fail).on("response", (answer) => answer.on("error", fail).pipe(process.stdout));
    process.stdin.pipe(request);
  ' "$url" "$seconds" "$trace"
}

trap 'deny "The tapegate hook was interrupted, so this tool call is denied."' HUP INT TERM

if [ -z "${HANGAR_GATEWAY_URL:-}" ] || [ -z "${TAPEGATE_GRANT:-}" ]; then
  deny "The tapegate hook needs HANGAR_GATEWAY_URL and TAPEGATE_GRANT, so this tool call is denied."
fi
url=${HANGAR_GATEWAY_URL%/}/hooks/${1:-}
seconds=3540
case ${TAPEGATE_HOOK_SECONDS:-} in
  [1-9] | [1-9][0-9] | [1-9][0-9][0-9]) seconds=$TAPEGATE_HOOK_SECONDS ;;
esac
case ${TRACEPARENT:-} in
  -* | *[!0-9a-f-]*) trace= ;;
  *) trace=${TRACEPARENT:-} ;;
esac

if command -v curl >/dev/null; then
  ask=ask_with_curl
elif command -v node >/dev/null; then
  ask=ask_with_node
else
  deny "The tapegate hook needs curl or node, so this tool call is denied."
fi

answer=$("$ask") || deny "The tapegate hook got no answer from the gateway, so this tool call is denied."
case $answer in
  allow) echo '{}' ;;
  "deny "*) deny "${answer#deny }" ;;
  *) deny "The gateway did not decide, so this tool call is denied: $answer" ;;
esac
