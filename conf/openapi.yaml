# What GET /api/openapi.json adds to the server's own tables of routes, roles and bodies.
openapi: "3.1.0"
info:
  title: tapegate admin API
  version: "1"
  description: >-
    An operation's `security` names the least role that may use it: metrics, then viewer, operator and admin. Its
    `x-scope` says what it is to a token with a scope: own, makes, lists, common or closed. A list gives the
    `next` to send as `after`. Times that are numbers are Unix seconds. Answers may gain fields.

x-routes:
  GET /:
    id: getConsole
    type: text/html
    answers: { 200: { type: string } }
  GET /metrics:
    id: getMetrics
    type: text/plain
    answers: { 200: { type: string } }
  GET /api/openapi.json:
    id: getOpenApi
    answers: { 200: { type: object } }
  GET /api/me:
    id: getMe
    answers: { 200: { $ref: "#/components/schemas/Token" } }
  GET /api/sign-in:
    id: getSignIn
    answers: { 200: { type: object, properties: { issuer: { type: [string, "null"] } } } }
  POST /api/sign-in/start:
    id: startSignIn
    description: Send the browser to `url`, and keep `attempt` in it. `redirect_uri` is the console's address.
    answers: { 200: { type: object, properties: { url: { type: string }, attempt: { type: string } } } }
  POST /api/sign-in/finish:
    id: finishSignIn
    description: "`code`, `state` and `iss` are what the identity provider sent back with the browser."
    answers: { 201: { type: object, properties: { token: { type: string }, expires_at: { type: number } } } }
  DELETE /api/sign-in:
    id: signOut
    answers: { 204: null }
  GET /api/status:
    id: getStatus
    answers: { 200: { $ref: "#/components/schemas/Status" } }
  POST /api/reload:
    id: reload
    answers: { 200: { $ref: "#/components/schemas/Rules" } }
  GET /api/audit:
    id: listAudit
    query:
      limit: { type: integer }
      after: { type: integer }
      event: { type: string }
      subject: { type: string }
      since: { type: integer }
      find: { type: string }
      told: { type: boolean }
    answers: { 200: { $ref: "#/components/schemas/Audit" } }
  GET /api/rules:
    id: listRules
    answers: { 200: { $ref: "#/components/schemas/Rules" } }
  POST /api/rules/try:
    id: tryRules
    answers: { 200: { $ref: "#/components/schemas/Trial" } }
  POST /api/grants:
    id: addGrant
    answers: { 201: { $ref: "#/components/schemas/Grant" } }
  GET /api/grants:
    id: listGrants
    query:
      limit: { type: integer }
      after: { type: string }
    answers: { 200: { $ref: "#/components/schemas/Grants" } }
  GET /api/grants/{id}:
    id: getGrant
    answers: { 200: { $ref: "#/components/schemas/Grant" } }
  PATCH /api/grants/{id}:
    id: changeGrant
    answers: { 200: { $ref: "#/components/schemas/Grant" } }
  DELETE /api/grants/{id}:
    id: revokeGrant
    answers: { 204: null, 202: { type: object, properties: { warning: { type: string } } } }
  GET /api/spend:
    id: getSpend
    query:
      by: { type: string, description: "Keys with commas between them: model, provider, requester, day, month, or a label" }
      from: { type: string, description: "The first day or month, in UTC, as in 2026-10-16 or 2026-10" }
      to: { type: string, description: The last day or month }
      month: { type: string }
      label: { type: string, description: "KEY=VALUE, which may be repeated" }
      model: { type: string }
      provider: { type: string }
      requester: { type: string }
      format: { type: string, enum: [json, csv] }
    answers: { 200: { $ref: "#/components/schemas/Spend" } }
  GET /api/budgets:
    id: listBudgets
    answers:
      200:
        type: object
        required: [budgets]
        properties: { budgets: { type: array, items: { $ref: "#/components/schemas/Budget" } } }
  GET /api/budgets/{name}:
    id: getBudget
    answers: { 200: { $ref: "#/components/schemas/Budget" } }
  PUT /api/budgets/{name}:
    id: putBudget
    answers: { 200: { $ref: "#/components/schemas/Budget" } }
  DELETE /api/budgets/{name}:
    id: removeBudget
    answers: { 204: null }
  GET /api/runs:
    id: listRuns
    query:
      limit: { type: integer }
      after: { type: string }
      search: { type: string }
      state: { type: string, enum: [open, sealed, untrusted, gaps, fork] }
    answers: { 200: { $ref: "#/components/schemas/Runs" } }
  GET /api/runs/{run}:
    id: getRun
    answers: { 200: { $ref: "#/components/schemas/Index" } }
  DELETE /api/runs/{run}:
    id: removeRun
    answers: { 204: null }
  GET /api/runs/{run}/export:
    id: exportRun
    description: >-
      The answer is streamed, and is cut short if anything fails midway. `with_tree` needs an operator, and
      `allow_secrets` an admin.
    type: "*/*"
    query:
      format: { type: string, default: tar, description: As for `tapegate export --format` }
      gzip: { type: boolean }
      with_tree: { type: boolean }
      allow_secrets: { type: boolean }
    answers: { 200: { type: string, format: binary } }
  POST /api/runs/import:
    id: importRun
    description: The body is an exported tar, or an agent's session file. 200 means that the very same run was here already.
    query:
      require_seal: { type: boolean }
    body: { type: string, format: binary }
    answers: { 200: { $ref: "#/components/schemas/Imported" }, 201: { $ref: "#/components/schemas/Imported" } }
  GET /api/runs/{run}/verify:
    id: verifyRun
    description: A tape that does not verify is also a 200, whose `ok` is false.
    query:
      require_seal: { type: boolean }
    answers: { 200: { $ref: "#/components/schemas/Verified" } }
  POST /api/runs/{run}/scrub:
    id: scrubRun
    description: 200 means that no secret was found, and so no copy made.
    answers: { 200: { $ref: "#/components/schemas/Scrubbed" }, 201: { $ref: "#/components/schemas/Scrubbed" } }
  GET /api/search:
    id: searchRuns
    description: "`pattern` is required. A page may be short, or empty, and still have a `next`."
    query:
      pattern: { type: string, minLength: 1, maxLength: 4096 }
      fixed_strings: { type: boolean }
      ignore_case: { type: boolean }
      run: { type: string }
      limit: { type: integer, minimum: 1, maximum: 1000 }
      after: { type: string }
    answers: { 200: { $ref: "#/components/schemas/Matches" } }
  GET /api/runs/{run}/summary:
    id: getSummary
    answers: { 200: { $ref: "#/components/schemas/Summary" } }
  GET /api/runs/{run}/glance:
    id: getGlance
    answers:
      200:
        type: object
        properties:
          asked: { type: string }
          exit_status: { type: integer }
          last_failed: { type: boolean }
          seal: { enum: [trusted, unknown, none, broken] }
          broken: { type: string }
  GET /api/runs/{run}/conversation:
    id: getConversation
    query:
      view: { enum: [new, whole], description: "Steps as `tapegate show --json` gives them; whole is its --context" }
      limit: { type: integer }
      after: { type: integer }
    answers: { 200: { $ref: "#/components/schemas/Steps" } }
  GET /api/runs/{run}/outline:
    id: getOutline
    query:
      limit: { type: integer }
      after: { type: integer }
    answers: { 200: { $ref: "#/components/schemas/Steps" } }
  GET /api/runs/{run}/steps/{seq}:
    id: getStep
    answers: { 200: { $ref: "#/components/schemas/Entry" } }
  GET /api/runs/{run}/changes:
    id: getChanges
    query:
      from: { type: string }
      to: { type: string }
      path: { type: string }
      renamed_from: { type: string }
    answers: { 200: { $ref: "#/components/schemas/Changes" } }
  GET /api/runs/{run}/context:
    id: getContext
    query:
      limit: { type: integer }
      after: { type: integer }
    answers: { 200: { $ref: "#/components/schemas/Contexts" } }
  GET /api/runs/{run}/files:
    id: getFiles
    query:
      after: { type: integer }
    answers: { 200: { $ref: "#/components/schemas/FileHistory" } }
  GET /api/runs/{run}/blame:
    id: getBlame
    description: "`path` is required."
    query:
      path: { type: string }
      step: { type: integer }
    answers: { 200: { $ref: "#/components/schemas/Blame" } }
  GET /api/runs/{run}/fork-point:
    id: getForkPoint
    query:
      at_seq: { type: integer }
    answers: { 200: { $ref: "#/components/schemas/ForkPoint" } }
  GET /api/runs/{run}/forks:
    id: getForks
    answers: { 200: { $ref: "#/components/schemas/Forks" } }
  GET /api/runs/{run}/diff/{other}:
    id: compareRuns
    answers: { 200: { $ref: "#/components/schemas/Comparison" } }
  POST /api/runs/{run}/tree:
    id: reportTree
    answers: { 204: null }
  POST /api/runs/{run}/finish:
    id: finishRun
    answers: { 200: { $ref: "#/components/schemas/Index" } }
  POST /api/replays:
    id: addReplay
    answers: { 201: { $ref: "#/components/schemas/NewReplay" } }
  GET /api/replays:
    id: listReplays
    query:
      limit: { type: integer }
      run: { type: string }
    answers: { 200: { $ref: "#/components/schemas/Replays" } }
  GET /api/replays/{id}:
    id: getReplay
    answers: { 200: { $ref: "#/components/schemas/Replay" } }
  GET /api/determinism:
    id: getDeterminism
    query:
      limit: { type: integer }
      run: { type: string }
    answers: { 200: { $ref: "#/components/schemas/Determinism" } }
  POST /api/decisions:
    id: decide
    body: { $ref: "#/components/schemas/Question" }
    answers: { 200: { $ref: "#/components/schemas/Decision" } }
  GET /api/decisions:
    id: listDecisions
    query:
      limit: { type: integer }
      after: { type: string }
      state: { type: string }
      session: { type: string }
      run: { type: string }
    answers: { 200: { $ref: "#/components/schemas/Decisions" } }
  GET /api/decisions/{key}:
    id: getDecision
    query:
      wait: { type: number }
      request: { type: boolean }
    answers: { 200: { $ref: "#/components/schemas/Decision" } }
  POST /api/decisions/{key}/sign:
    id: signDecision
    query:
      asked_at: { type: string }
    body: { $ref: "#/components/schemas/Signature" }
    answers: { 200: { $ref: "#/components/schemas/Decision" } }
  POST /api/decisions/{key}/withdraw:
    id: withdrawDecision
    answers: { 200: { $ref: "#/components/schemas/Decision" } }
  GET /api/governance/status:
    id: getGovernance
    answers: { 200: { $ref: "#/components/schemas/Governance" } }
  GET /api/governance/mode:
    id: getModes
    answers: { 200: { $ref: "#/components/schemas/Modes" } }
  PUT /api/governance/mode:
    id: changeModes
    answers: { 200: { $ref: "#/components/schemas/Modes" }, 202: { $ref: "#/components/schemas/Modes" } }
  POST /api/governance/mode/confirm:
    id: confirmModes
    answers: { 200: { $ref: "#/components/schemas/Modes" } }
  POST /api/governance/mode/cancel:
    id: cancelModes
    answers: { 200: { $ref: "#/components/schemas/Modes" } }
  GET /api/governance/break-glass:
    id: getBreakGlass
    answers: { 200: { $ref: "#/components/schemas/BreakGlass" } }
  POST /api/governance/break-glass:
    id: askForBreakGlass
    answers: { 202: { $ref: "#/components/schemas/BreakGlass" } }
  POST /api/governance/break-glass/confirm:
    id: confirmBreakGlass
    answers: { 200: { $ref: "#/components/schemas/BreakGlass" } }
  DELETE /api/governance/break-glass:
    id: endBreakGlass
    answers: { 200: { $ref: "#/components/schemas/BreakGlass" } }
  GET /.well-known/jwks.json:
    id: getKeys
    answers: { 200: { type: object } }
  GET /.well-known/openid-configuration:
    id: getDiscovery
    answers: { 200: { type: object } }

# The event loop answers these itself, on both ports.
paths:
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the process answers
      responses: { 200: &fine { description: Yes, content: { application/json: { schema: { type: object } } } } }
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether it should be sent calls
      responses: { 200: *fine, 503: { $ref: "#/components/responses/Error" } }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: From `tapegate token add` }
  responses:
    Error:
      description: The message names the cause
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: { type: object, required: [code, message], properties: { code: { type: string }, message: { type: string } } }
    Tokens:
      type: object
      required: [input, output, cache_read, cache_write]
      properties:
        input: { type: integer }
        output: { type: integer }
        cache_read: { type: integer }
        cache_write: { type: integer }
    Cost:
      type: object
      required: [amount, currency]
      properties:
        amount: { type: number }
        currency: { type: string }
    Token:
      type: object
      required: [name, role, persons]
      properties:
        name: { type: string }
        role: { type: string, enum: [metrics, viewer, operator, admin] }
        persons: { type: array, items: { type: string } }
        front_door: { type: boolean }
        scopes: { type: array, items: { type: object, additionalProperties: { type: string } } }
        role_scopes:
          type: array
          items: { type: object, additionalProperties: { type: string } }
          description: Where a person has their role, if their other groups let them read more than that
        expires_at: { type: number }
        created_at: { type: number }
    Grant:
      type: object
      required: [id, provider, run]
      properties:
        id: { type: string }
        provider: { type: string }
        providers: { type: array, items: { type: string }, description: "All that it may call, if more than one." }
        run: { type: string }
        session_id: { type: [string, "null"] }
        run_id: { type: [string, "null"] }
        sandbox_id: { type: string }
        harness: { type: [string, "null"] }
        requester: { type: [string, "null"] }
        labels: { type: object, additionalProperties: { type: string } }
        credential: { type: [string, "null"] }
        options: { type: [object, "null"] }
        created_at: { type: number }
        expires_at: { type: number }
        ended: { type: [string, "null"] }
        stopped: { type: [string, "null"] }
        spent: { type: object }
        token: { type: string }
        env: { type: object }
    Spent:
      type: object
      required: [calls, tokens, usage, cost]
      properties:
        key: { description: "The group's value, or null if its runs have none. With several keys, an array of those" }
        keys: { type: object, description: Each key of the report to the group's value }
        calls: { type: integer }
        tokens: { type: integer, description: Input and output together }
        usage: { type: object, description: "input, output, cache_read and cache_write" }
        cost: { type: [object, "null"], description: "amount and currency; null if some tokens have no price" }
        priced_cost: { type: object }
        unpriced: { type: array, items: { type: string } }
    Spend:
      type: object
      required: [by, groups, total]
      properties:
        by: { type: array, items: { type: string } }
        from: { type: [string, "null"] }
        to: { type: [string, "null"] }
        groups: { type: array, items: { $ref: "#/components/schemas/Spent" } }
        total: { $ref: "#/components/schemas/Spent" }
    Budget:
      type: object
      required: [name, labels, cost, period, currency, spent, calls, resets_at]
      properties:
        name: { type: string }
        labels: { type: object, additionalProperties: { type: string } }
        cost: { type: number }
        period: { type: string, enum: [day, month] }
        currency: { type: string }
        spent: { type: number, description: In the period that is running }
        calls: { type: integer }
        resets_at: { type: number }
        unpriced:
          type: array
          items: { type: string }
          description: When it is made, the models whose earlier calls it leaves out because they have no price
    Grants:
      type: object
      required: [grants, next]
      properties:
        grants: { type: array, items: { $ref: "#/components/schemas/Grant" } }
        next: { type: [string, "null"] }
    Run:
      type: object
      required: [run, steps, gaps, tokens, started_at, final, sealed, untrusted]
      properties:
        run: { type: string }
        provider: { type: [string, "null"] }
        harness: { type: [string, "null"] }
        model: { type: [string, "null"] }
        labels: { type: object, additionalProperties: { type: string } }
        steps: { type: integer }
        gaps: { type: integer }
        tokens: { $ref: "#/components/schemas/Tokens" }
        cost: { oneOf: [{ $ref: "#/components/schemas/Cost" }, { type: "null" }] }
        priced_cost: { $ref: "#/components/schemas/Cost" }
        unpriced: { type: array, items: { type: string } }
        started_at: { type: number }
        finished_at: { type: [number, "null"] }
        final: { type: boolean }
        sealed: { type: boolean }
        imported: { type: boolean, description: "It is an agent's own session file, which no gateway witnessed" }
        untrusted: { type: boolean }
        untrusted_reasons: { type: array, items: { type: string } }
    Runs:
      type: object
      required: [runs, next]
      properties:
        runs: { type: array, items: { $ref: "#/components/schemas/Run" } }
        next: { type: [string, "null"] }
    Index:
      type: object
      required: [schema, run, entries, genesis, head, final]
      properties:
        schema: { type: string }
        run: { type: string }
        provider: { type: string }
        model: { type: [string, "null"] }
        entries: { type: integer }
        genesis: { type: string }
        head: { type: string }
        final: { type: boolean }
        started_at: { type: number }
        finished_at: { type: number }
        gaps: { type: array, items: { type: object } }
        tokens: { $ref: "#/components/schemas/Tokens" }
        models: { type: object }
        imported: { type: object, description: "Only if it is an agent's own session file, which no gateway witnessed" }
        untrusted: { type: boolean }
        untrusted_reasons: { type: array, items: { type: string } }
    Summary:
      type: object
      required: [index, seal, cost]
      properties:
        index: { $ref: "#/components/schemas/Index" }
        seal: { type: string, enum: [trusted, unknown, none, broken] }
        seal_error: { type: string }
        cost: { oneOf: [{ $ref: "#/components/schemas/Cost" }, { type: "null" }] }
        priced_cost: { $ref: "#/components/schemas/Cost" }
        unpriced: { type: array, items: { type: string } }
        command: { type: array, items: { type: string } }
        tree: { type: string }
    Imported:
      type: object
      required: [run, steps, trusted, new]
      properties:
        run: { type: string }
        steps: { type: integer }
        trusted: { type: boolean }
        new: { type: boolean }
    Verified:
      type: object
      required: [run, ok, error, bad_step, steps, gaps, final, untrusted, seal, key]
      properties:
        run: { type: string }
        ok: { type: boolean }
        error: { type: [string, "null"] }
        bad_step: { type: [integer, "null"] }
        steps: { type: integer }
        gaps: { type: integer }
        final: { type: boolean }
        untrusted: { type: boolean }
        seal: { type: string, enum: [trusted, unknown, unsealed] }
        key: { type: [string, "null"] }
    Scrubbed:
      type: object
      required: [run, origin, secrets, steps]
      properties:
        run: { type: string }
        origin: { type: object, required: [run, head], properties: { run: { type: string }, head: { type: string } } }
        secrets: { type: integer }
        steps: { type: array, items: { type: integer } }
    Matches:
      type: object
      required: [matches, failures, next]
      properties:
        matches:
          type: array
          items:
            type: object
            required: [run, step, in, text]
            properties: { run: { type: string }, step: { type: integer }, in: { type: string }, text: { type: string } }
        failures:
          type: array
          items: { type: object, required: [run, error], properties: { run: { type: string }, error: { type: string } } }
        broken_seals:
          description: The runs that this page searched although their seal is broken
          type: array
          items: { type: object, required: [run, error], properties: { run: { type: string }, error: { type: string } } }
        next: { type: [string, "null"] }
    Entry:
      type: object
      required: [seq, request, resp, req_hash, resp_hash, prev_hash]
      properties:
        seq: { type: integer }
        at: { type: number }
        request: { type: object }
        resp: { type: object }
        req_hash: { type: string }
        resp_hash: { type: string }
        prev_hash: { type: string }
        usage: { type: object }
    Step:
      type: object
      required: [seq, base, tokens]
      properties:
        seq: { type: integer }
        base: { type: [integer, "null"] }
        model: { type: [string, "null"] }
        tokens: { $ref: "#/components/schemas/Tokens" }
        cost: { oneOf: [{ $ref: "#/components/schemas/Cost" }, { type: "null" }] }
        priced_cost: { $ref: "#/components/schemas/Cost" }
        unpriced: { type: array, items: { type: string } }
        timing: { type: object }
        status: { type: integer }
        system: { type: string }
        tools: { type: array, items: { type: string } }
        items: { type: array, items: { type: object } }
        answer: { type: object }
        title: { type: string }
        failed: { type: boolean }
    Steps:
      type: object
      required: [steps, next, broken]
      properties:
        steps: { type: array, items: { $ref: "#/components/schemas/Step" } }
        next: { type: [integer, "null"] }
        broken: { type: [string, "null"] }
    Changes:
      type: object
      properties:
        files: { type: array, items: { type: object } }
        more: { type: integer }
        hunks: { type: array, items: { type: object } }
        notes: { type: array, items: { type: string } }
    Contexts:
      type: object
      required: [steps, next, broken]
      properties:
        steps:
          type: array
          items: { type: object, required: [seq, before, tokens, kept, added, changes, more_changes] }
        next: { type: [integer, "null"] }
        broken: { type: [string, "null"] }
    FileHistory:
      type: object
      required: [from, to, changes, next]
      properties:
        from: { type: string }
        to: { type: string }
        changes: { type: array, items: { type: object } }
        next: { type: [integer, "null"] }
    Blame:
      type: object
      required: [file, lines, steps]
      properties:
        file: { type: string }
        lines: { type: array, items: { type: object } }
        steps: { type: array, items: { type: object } }
    ForkPoint:
      type: object
      required: [live_at, note, has_tree]
      properties:
        live_at: { type: [integer, "null"] }
        note: { type: [string, "null"] }
        has_tree: { type: boolean }
        data: { type: string }
    Forks:
      type: object
      required: [runs, more]
      properties:
        runs: { type: array, items: { type: object } }
        more: { type: boolean }
    Comparison:
      type: object
      required: [same_steps]
      properties:
        same_steps: { type: integer }
        difference: { type: object }
    NewReplay:
      type: object
      required: [id, token, run, env]
      properties:
        id: { type: string }
        token: { type: string }
        run: { type: string }
        env: { type: object }
        grant: { type: string }
        rules: { type: string, enum: [recorded, today] }
        untrusted: { type: boolean }
    Replay:
      type: object
      required: [id, run, mode, status, served, verified_through, divergence, mismatches, live_since]
      properties:
        id: { type: string }
        run: { type: string }
        mode: { type: string, enum: [replay-strict, replay-prefix, fork] }
        status: { type: string, enum: [waiting, replaying, complete, diverged, live] }
        served: { type: array, items: { type: integer } }
        verified_through: { type: integer }
        divergence: { type: [object, "null"] }
        mismatches: { type: array, items: { type: object } }
        live_since: { type: [integer, "null"] }
        live_at: { type: integer, description: "In the mode fork, the recorded request that goes live" }
        spliced: { type: array, items: { type: integer } }
        notes: { type: array, items: { type: string } }
        strict: { type: boolean }
        forgiven:
          type: array
          items:
            type: object
            required: [seq, rule, want, got, doubtful]
            properties:
              seq: { type: integer }
              rule: { type: string }
              want: { type: string }
              got: { type: string }
              doubtful: { type: boolean }
        forgiven_count: { type: integer }
        doubtful_count: { type: integer }
        from_tape: { type: array, items: { type: string } }
        from_tape_count: { type: integer }
        tree_compared: { type: boolean }
        placeholders_compared: { type: boolean }
        tree_left_behind: { type: string }
    Replays:
      type: object
      required: [replays]
      properties:
        replays: { type: array, items: { $ref: "#/components/schemas/Replay" } }
    Determinism:
      type: object
      required: [deterministic, replays, reproduced, runs, commands]
      properties:
        deterministic: { type: boolean }
        replays: { type: integer }
        reproduced: { type: integer }
        runs: { type: array, items: { type: object } }
        commands: { type: array, items: { type: object } }
    Question:
      type: object
      required: [v, kind, idempotency_key]
      properties:
        v: { type: string }
        kind: { type: string }
        idempotency_key: { type: string }
        requester: { type: object }
        subject: { type: object }
        action: { type: object }
        context: { type: object }
        correlation: { type: object }
        signer: { type: object }
        deadline: { type: string }
        dry_run: { type: boolean }
    Signature:
      type: object
      required: [verdict]
      properties:
        verdict: { type: string, enum: [approve, reject] }
        person: { type: string }
        email: { type: string }
        external: { type: string }
        via: { type: string }
    Decision:
      type: object
      required: [key, kind, outcome, source, reason]
      properties:
        key: { type: string }
        kind: { type: string }
        outcome: { type: string, enum: [allow, deny, wait] }
        source: { type: string }
        reason: { type: string }
        status: { type: [string, "null"] }
        failure: { type: [string, "null"] }
        receipt: { type: [string, "null"] }
        approval_id: { type: [string, "null"] }
        decided_by: { type: [string, "null"] }
        retryable: { type: boolean }
        settled: { type: boolean }
        warning: { type: string }
        request: { type: object }
    Decisions:
      type: object
      required: [decisions, next]
      properties:
        decisions: { type: array, items: { $ref: "#/components/schemas/Decision" } }
        next: { type: [string, "null"] }
    Modes:
      type: object
      required: [default, kinds, pending]
      properties:
        default: { type: string, enum: ["off", shadow, enforce] }
        kinds: { type: object }
        pending: { type: [object, "null"] }
        waiting: { type: array, items: { type: object } }
        ended: { type: array, items: { type: object } }
    BreakGlass:
      type: object
      required: [state]
      properties:
        state: { type: string, enum: [inactive, pending, active] }
        active: { type: boolean }
        id: { type: [string, "null"] }
        until: { type: [string, "null"] }
        reason: { type: [string, "null"] }
        by: { type: [string, "null"] }
        confirmed_by: { type: [string, "null"] }
    Governance:
      type: object
      required: [modes, break_glass, breaker, pending, queued]
      properties:
        modes: { $ref: "#/components/schemas/Modes" }
        break_glass: { $ref: "#/components/schemas/BreakGlass" }
        url: { type: [string, "null"] }
        breaker: { type: string, enum: [open, closed] }
        pending: { type: integer }
        queued: { type: integer }
    Audit:
      type: object
      required: [entries, next]
      properties:
        entries: { type: array, items: { type: object } }
        next: { type: [integer, "null"] }
        newest: { type: integer }
    Rules:
      type: object
      required: [digest, error]
      properties:
        digest: { type: string }
        loaded_at: { type: number }
        error: { type: [string, "null"] }
        failures: { type: array, items: { type: object } }
        rules: { type: array, items: { type: object } }
    Trial:
      type: object
      required: [text, matches]
      properties:
        text: { type: string }
        loosened: { type: string }
        matches: { type: array, items: { type: object } }
    Status:
      type: object
      required: [rules, recording]
      properties:
        rules: { $ref: "#/components/schemas/Rules" }
        recording: { type: object }
        providers: { type: object }
        counters: { type: object }
        governance: { type: object }
