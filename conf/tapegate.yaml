# tapegate's settings. Pass this file with --config FILE or TAPEGATE_CONFIG.
#
# A flag wins over the environment, which wins over this file. Each setting is shown commented out,
# with its default or an example; remove the # to change it. `a.b: value` may also be written as
# `b: value` indented under `a:`. A relative path starts at this file's folder. Secrets never go
# in this file.

# The folder for tapes, replays and state. By default $XDG_DATA_HOME/tapegate, or
# ~/.local/share/tapegate. Flag: --data. Variable: TAPEGATE_DATA. For example:
#data: /var/lib/tapegate

# A folder with a file for each secret. A secret called NAME is the file NAME there, else the
# environment variable NAME. Every value in the folder is removed from tapes. Flag: --secrets.
# Variable: TAPEGATE_SECRETS. For example:
#secrets: /etc/tapegate/secrets

# A complete rules tree, in place of the shipped one. Flag: --rules. Variable: TAPEGATE_RULES. For
# example:
#rules: /etc/tapegate/lua

# A folder of your own rules, laid over the rules tree. Flag: --site-rules. Variable:
# TAPEGATE_SITE_RULES. For example:
#site_rules: /etc/tapegate/rules

# A file of agents and gateways, laid over the shipped registry. Flag: --registry. Variable:
# TAPEGATE_REGISTRY. For example:
#registry: /etc/tapegate/registry.yaml

# A file of models' prices, ours or LiteLLM's, laid over the shipped table. Flag: --prices.
# Variable: TAPEGATE_PRICES. For example:
#prices: /etc/tapegate/prices.yaml

# The least important events to log. Commands other than serve log only warnings unless this is set.
# One of debug|info|warn|error|off. Flag: --log-level. Variable: TAPEGATE_LOG_LEVEL.
#log_level: info

# The server that commands talk to. Their token is the secret TAPEGATE_TOKEN. Flag: --admin-url.
# Variable: TAPEGATE_ADMIN_URL.
#admin_url: http://127.0.0.1:8789

# PEM certificates to trust beside the system's, for providers and every other outbound call. Flag:
# --ca-file. Variable: TAPEGATE_CA_FILE. For example:
#ca_file: /etc/tapegate/company-ca.pem

# Where agents reach the model port. By default the listen address. Flag: --url. Variable:
# HANGAR_GATEWAY_URL. For example:
#url: https://gateway.example.com:8788

# Where each provider's calls go. The request's path is appended. By default the provider's own API.
# A name such as anthropic-eu is for a `request` policy to choose. Flag: --upstream. Variable:
# HANGAR_MODEL_GATEWAY_UPSTREAMS. For example:
#upstreams: {anthropic: "https://llm.example.com"}

# For each provider, the other secrets that a grant or a `request` policy may name as its
# `credential`. For example:
#credentials: {anthropic: [TEAM_A_KEY, TEAM_B_KEY]}

# For each of those secrets, the scopes whose tokens may name it. A token with a scope may name no
# other. For example:
#credential_scopes: {TEAM_A_KEY: [team=a]}

# More environment variables whose values are removed from tapes. Flag: --redact. Variable:
# TAPEGATE_REDACT. For example:
#redact: [DATABASE_PASSWORD]

# A folder or s3://BUCKET/PREFIX where finished tapes are also written, under
# v1/tapes/{date}/<run>/tape/. Flag: --outbox. Variable: TAPEGATE_OUTBOX. For example:
#outbox: /srv/outbox

# How many days a server keeps finished tapes. 0 keeps them for ever. Flag: --tape-days. Variable:
# HANGAR_MODEL_TAPE_DAYS.
#tape_days: 30

# How long a grant lasts if it does not say. Flag: --grant-ttl.
#grants.ttl: 24h

# Whether a server's grant may poll, cancel or continue a stored answer that another session began.
#grants.poll_any_answer: false

# Whether a server with an S3 outbox may also sign grants' calls to Bedrock with its AWS
# credentials.
#grants.use_outbox_keys: false

# How long grants that were in use go on working while the database cannot be read. A revocation
# cannot reach them meanwhile. After that, calls and /readyz get a 503. Flag: --grant-grace.
#grants.grace: 5m

# The most calls that one run's grant may have in flight. More get a 429. Flag: --max-calls-per-run.
#limits.calls_per_run: 2048

# The most that the bodies of one run's calls in flight may hold together. More get a 429. Flag:
# --max-bytes-per-run.
#limits.bytes_per_run: 1GiB

# How many runs are recorded at once, not counting those that are slow. 0 is one for each processor,
# from 2 to 16; in a fleet at least 8. Flag: --workers.
#recording.workers: 0

# The most bytes of answered calls that wait to be recorded. A call that does not fit becomes a gap.
# Flag: --recording-queue.
#recording.queue: 512MiB

# How long a new call waits while that queue is more than half full. Runs that hold much of it wait
# first. Flag: --recording-queue-wait.
#recording.queue_wait: 1s

# How long finishing a run waits for its calls in flight. Later ones go on the sandbox's own tape.
# Flag: --finish-wait.
#recording.finish_wait: 5s

# How long a gateway may leave new steps out of an open run's index.json while no command or request
# asks for them. Lower it if another program reads that file. A fleet's nodes do not wait. Flag:
# --index-lag.
#recording.index_lag: 10s

# The memory for remembering open runs' messages, so that each is worked on once. Flag:
# --recording-cache.
#recording.cache: 512MiB

# Who decides: the local rules (off), they with the decision point asked beside them (shadow), or
# the decision point (enforce). One of off|shadow|enforce. Flag: --governance. Variable:
# HANGAR_GOVERNANCE.
#governance.mode: off

# The mode of each kind of decision that differs from that. One of off|shadow|enforce. Flag:
# --governance-modes. Variable: HANGAR_GOVERNANCE_MODES. For example:
#governance.modes: {tool.call: shadow, landing.approve: enforce}

# What the decision point speaks: Tower's contract, the Data API of Open Policy Agent, or OpenID
# AuthZEN. One of tower|opa|authzen. Flag: --governance-protocol. Variable:
# TAPEGATE_GOVERNANCE_PROTOCOL.
#governance.protocol: tower

# Where the decision point is. For OPA, this is the URL of a rule under /v1/data/. Flag:
# --governance-url. Variable: HANGAR_GOVERNANCE_URL. For example:
#governance.url: https://tower.example.com

# The name of the secret that holds the service key. Without one, the gateway gets a passport from
# Tower, and sends OPA and AuthZEN no credential. Variable: HANGAR_GOVERNANCE_CREDENTIAL. For
# example:
#governance.credential: TOWER_KEY

# The issuer of the tokens that are exchanged for passports. By default the gateway's URL. Variable:
# HANGAR_GOVERNANCE_ISSUER. For example:
#governance.issuer: https://gateway.example.com:8788

# The share of tool calls in shadow mode that Tower is asked about. Variable:
# HANGAR_GOVERNANCE_SHADOW_SAMPLE.
#governance.shadow_sample: 1

# How long a tool call waits for a person before it is paused. Its approval then stays open for a
# day. 0 is never. Flag: --suspend-after. Variable: TAPEGATE_SUSPEND_AFTER.
#governance.suspend_after: 60s

# How long a tool call waits before it is denied and its approval withdrawn, unless it is paused
# sooner. Flag: --approval-timeout. Variable: TAPEGATE_APPROVAL_TIMEOUT.
#governance.approval_timeout: 10m

# The most tool calls of one grant that may wait for approval. More are denied. Variable:
# TAPEGATE_MAX_PENDING.
#governance.max_pending: 16

# Refuse a grant, and deny a tool call that needs approval, unless it names its requester. Variable:
# TAPEGATE_REQUIRE_REQUESTER.
#governance.require_requester: false

# How long one question to Tower may take in all. Connecting may take two fifths of it. Variable:
# TAPEGATE_GOVERNANCE_TIMEOUT.
#governance.timeout: 5s

# The first wait before a pending decision is read again. It doubles up to thirty times that.
# Variable: TAPEGATE_GOVERNANCE_POLL.
#governance.poll: 2s

# How long Tower is left alone once it has been unavailable five times within 30 s. Variable:
# TAPEGATE_GOVERNANCE_BREAKER.
#governance.breaker: 30s

# HOST:PORT of the model port, which agents call. Port 0 takes a free one. Flag: --listen. Variable:
# TAPEGATE_LISTEN.
#listen: 127.0.0.1:8788

# HOST:PORT of the admin API and the console. Keep it out of the agents' reach. Flag:
# --admin-listen. Variable: TAPEGATE_ADMIN_LISTEN.
#admin_listen: 127.0.0.1:8789

# A Unix socket that also serves the model port, without TLS, for sandboxes that have no network.
# Flag: --listen-socket. Variable: TAPEGATE_LISTEN_SOCKET. For example:
#listen_socket: /run/tapegate/model.sock

# The model port's PEM certificate, followed by its chain. It turns TLS on. A reload reads it again.
# Flag: --tls-certificate. Variable: TAPEGATE_TLS_CERTIFICATE. For example:
#tls.certificate: /etc/tapegate/model.pem

# The file with that certificate's private key. Flag: --tls-key. Variable: TAPEGATE_TLS_KEY. For
# example:
#tls.key: /etc/tapegate/model.key

# The admin port's PEM certificate, followed by its chain. It turns TLS on. A reload reads it again.
# Flag: --admin-tls-certificate. Variable: TAPEGATE_ADMIN_TLS_CERTIFICATE. For example:
#admin_tls.certificate: /etc/tapegate/admin.pem

# The file with that certificate's private key. Flag: --admin-tls-key. Variable:
# TAPEGATE_ADMIN_TLS_KEY. For example:
#admin_tls.key: /etc/tapegate/admin.key

# The largest body of a model call, as sent. A larger one gets a 413. Flag: --max-body-bytes.
# Variable: TAPEGATE_MAX_BODY_BYTES.
#limits.body_bytes: 64MiB

# Memory for the bodies of model calls that are still arriving. Past it, the largest gets a 503.
# Flag: --max-upload-bytes. Variable: TAPEGATE_MAX_UPLOAD_BYTES.
#limits.upload_bytes: 512MiB

# Connections on each port. Past it, the longest idle one is closed; if all are being answered, a
# new request gets a 503. It is lowered to fit the limit on open files, to under a third of that.
# Flag: --max-connections. Variable: TAPEGATE_MAX_CONNECTIONS.
#limits.connections: 8192

# How long a client may take over a TLS handshake or a request's head. Flag: --head-timeout.
# Variable: TAPEGATE_HEAD_TIMEOUT.
#timeouts.head: 20s

# How often a client gets a keep-alive while the gate on answers holds a tool call. Variable:
# TAPEGATE_KEEP_ALIVE.
#timeouts.keep_alive: 10s

# How long a client may stop sending its body, or stop reading its answer. A silent provider is
# never timed out. Flag: --stall-timeout. Variable: TAPEGATE_STALL_TIMEOUT.
#timeouts.stall: 5m

# How long a client's connection is kept between requests. Flag: --idle-timeout. Variable:
# TAPEGATE_IDLE_TIMEOUT.
#timeouts.idle: 15m

# How long connecting to a provider may take. Flag: --connect-timeout. Variable:
# TAPEGATE_CONNECT_TIMEOUT.
#timeouts.connect: 30s

# How long calls in flight may go on after SIGTERM. Keep it under the time that your supervisor
# allows. Flag: --drain-timeout. Variable: TAPEGATE_DRAIN_TIMEOUT.
#timeouts.drain: 25s

# Where notices are posted, such as one for each approval that waits. If the URL is itself a secret,
# as Slack's are, set it through the variable. Flag: --notify-url. Variable: TAPEGATE_NOTIFY_URL.
# For example:
#notify.url: https://hooks.example.com/tapegate

# Where people reach the console, for the link in a notice. By default the admin port's address.
# Variable: TAPEGATE_NOTIFY_CONSOLE_URL. For example:
#notify.console_url: https://tapegate.example.com

# The OpenID Connect provider through which people sign in to the console. Variable:
# TAPEGATE_SIGN_IN_ISSUER. For example:
#sign_in.issuer: https://id.example.com

# The id of the client that you registered there, whose redirect URI is the console's address.
# Variable: TAPEGATE_SIGN_IN_CLIENT_ID. For example:
#sign_in.client_id: tapegate

# The name of the secret that holds that client's secret. A public client has none. Variable:
# TAPEGATE_SIGN_IN_CLIENT_SECRET. For example:
#sign_in.client_secret: OIDC_CLIENT_SECRET

# For each group of people, its role and then the labels of its scope. Nobody else may sign in.
# Variable: TAPEGATE_SIGN_IN_GROUPS. For example:
#sign_in.groups: {platform: admin, payments: [operator, team=payments]}

# The claim that lists a person's groups. It may be a path, such as realm_access.roles. Variable:
# TAPEGATE_SIGN_IN_GROUPS_CLAIM.
#sign_in.groups_claim: groups

# The claim that names a person in approvals and the audit log. Choose one that people cannot
# change. Variable: TAPEGATE_SIGN_IN_PERSON_CLAIM.
#sign_in.person_claim: email

# What to ask the provider for beside openid, which OAuth calls scopes. By default these are email,
# profile, and groups if the provider offers it. Variable: TAPEGATE_SIGN_IN_ASK_FOR. For example:
#sign_in.ask_for: [email, profile, roles]

# How long a person stays signed in. A change of their groups counts from their next sign-in.
# Variable: TAPEGATE_SIGN_IN_LIFETIME.
#sign_in.lifetime: 12h

# Log a line for each model call, with who made it, its labels, model, tokens, cost and outcome.
# Flag: --log-calls. Variable: TAPEGATE_LOG_CALLS.
#log_calls: false

# The labels of grants by which the metrics of tokens and costs are split, beside provider and
# model. Flag: --metrics-label. Variable: TAPEGATE_METRICS_LABELS. For example:
#metrics.labels: [team]

# The most combinations of provider, model and labels in those metrics. Later ones count as
# (others). Flag: --metrics-max-series.
#metrics.max_series: 1000

# A PostgreSQL URL, which makes this one node of a fleet. Its password is the secret PGPASSWORD. By
# default state is in SQLite, in the data folder. Flag: --database. Variable: TAPEGATE_DATABASE. For
# example:
#database.url: postgresql://tapegate@db.example.com/tapegate?sslmode=verify-full

# The most connections that a node shares among its threads. It opens two more to PostgreSQL. Keep
# it above recording.workers. Flag: --database-connections.
#database.connections: 24

# The disk for calls that wait for PostgreSQL. A call that does not fit becomes a gap. Flag:
# --database-spool.
#database.spool: 8GiB
