---@meta tapegate
-- Everything that a rule file may declare or call, for editors. It is never run. docs/rules-reference.md explains it.
--
-- A file under normalize/ or policies/ returns a list of rules, and one under providers/ returns a provider. Any other
-- file is a module: require("lib.name") loads lib/name.lua.

---One value or a list of them.
---@alias tapegate.Names string|string[]

---Keys or array indexes (from 0) joined by dots; `*` is any one child and `**` is any depth.
---@alias tapegate.Paths string|string[]

---A PCRE2 pattern, run on bytes. It must not match the empty string.
---@alias tapegate.Pattern string

---JSON as scripts see it. Strings, booleans and numbers are Lua's own, and null is `json.null`. Arrays (from 1),
---objects and integers beyond 64 bits are read-only handles, good for one call: index them, or use #, ipairs and pairs.
---A function may return these, or tables that hold them. An empty table is an object unless `json.array` marked it.
---@alias tapegate.Json any

---What `tool` and `risky` policies are told.
---@class tapegate.ToolFacts
---@field tool string
---@field input tapegate.Json
---@field tainted boolean
---@field labels table<string, string>
---@field requester? { person?: string, email?: string, external?: string }
---@field cwd? string
---@field command? string The shell command, if the call holds one.
---@field commands string[][] The words of each command that it runs. The first is the program, without its folder.
---@field details tapegate.CommandDetail[] More about each of `commands`.
---@field unparsed? string Why `commands` may not be all.

---@class tapegate.CommandDetail
---@field from? integer Its first byte in `command`, from 1. One that another runs has that one's place.
---@field to? integer Its last byte.
---@field path? string The program as it was written, if that was with a folder.
---@field folder? string Where an earlier `cd` has led.
---@field assigns? string[] Each `NAME=value` before its name.
---@field reads? string[] The files of its `<`.
---@field writes? string[] The files of its `>` and `>>`.
---@field redirected? boolean Its standard output goes to one of those.
---@field input? string Its standard input, where the command spells that out.
---@field piped_from? integer The command before it in a pipeline.
---@field run_by? integer The wrapper or shell that runs it.
---@field substituted_in? integer The command among whose words its output goes.
---@field more_arguments? boolean It gets arguments that are not known yet, as from `xargs`.
---@field elsewhere? boolean It runs on another machine or in a container.
---@field runs_unknown? boolean What it runs is known only once it runs.

---@class tapegate.Rule
---@field name string Unique among rules: letters, digits, dots, dashes and underscores.
---@field description? string One line, for `tapegate rules ls`.
---@field priority? integer Higher goes first; 0 by default. Then the file's name decides, then the place in the file.
---@field api? tapegate.Names Only in these wire formats.
---@field harness? tapegate.Names Only for these agents.

---@class tapegate.Run
---@field cwd? string
---@field home? string
---@field harness? string

---Stores what differs between equal runs as `<kind>` or `<kind:n>`. It takes `pattern` or `value`.
---@class tapegate.Placeholder: tapegate.Rule
---@field placeholder string The kind: lower-case letters, digits, dashes and underscores.
---@field pattern? tapegate.Pattern
---@field value? fun(run: tapegate.Run): string? The text to replace in this run.
---@field numbered? boolean Each distinct value gets its own number.
---@field tool_id? boolean Its values name tool calls. Needs `numbered`.
---@field fresh? boolean The provider makes it up, so a strict replay makes up another. Needs `numbered`.
---@field known? boolean Matches only values that another rule of its kind has numbered in this run. Needs `numbered`.

---Removes a credential before anything is hashed or stored.
---@class tapegate.Secret: tapegate.Rule
---@field secret true|"group" Whether the whole match goes, or only the first capture group.
---@field pattern tapegate.Pattern
---@field keyed? boolean It is also tried on each JSON key with its string, written as `"key": "string"`.
---@field randomness? integer A match goes only if it is this many bits more like random characters than like words.

---Gives one form to what clients spell in several ways. It takes `drop` or `shape`.
---@class tapegate.Shape: tapegate.Rule
---@field at tapegate.Paths In the request's body.
---@field drop? true
---@field shape? fun(value: tapegate.Json): tapegate.Json What to keep in its place, or nil to leave it.
---@field having? string A path in the value. `shape` is called only for a value that has something there.

---Names the list that grows from call to call. The first rule that applies is used.
---@class tapegate.Delta: tapegate.Rule
---@field list string The body's field.
---@field lookback? integer How many earlier calls may be its base: 1 to 1024, 8 by default.

---Forgives a difference at replay: text that `pattern` matches or, with no pattern, whatever is `at` the paths.
---@class tapegate.Loosener: tapegate.Rule
---@field loosen string The kind of difference.
---@field pattern? tapegate.Pattern
---@field at? tapegate.Paths With a pattern, anywhere by default.
---@field within? "tool_output"
---@field erase? boolean A match leaves no mark, so the text may also be missing.
---@field when? fun(value: tapegate.Json): boolean? With no pattern: whether to ignore this value. With
---`needs_evidence`: whether the rule applies to the output of this call, which is {tool, command, file, input}.
---@field evidence? boolean|fun(facts: tapegate.Difference): any Whether a difference is noise, and not doubtful.
---@field needs_evidence? boolean It forgives only what is noise. Needs `pattern` and `within`.
---@field unordered? boolean Its matches may trade places, but for those whose first groups are equal.
---@field interleaved? boolean Its matches are another stream: their order counts, but not their places in the rest.
---@field cut? boolean Its match stands where an agent left out the middle of a text, and that place may move.

---One run's side of a difference.
---@class tapegate.Side
---@field text string
---@field before string Up to 500 bytes of what stands before it,
---@field after string and after it.
---@field started number When its run began, in Unix seconds,
---@field ended number and when the run had this text.

---@class tapegate.Difference
---@field rule string The loosener or the placeholder that hides it.
---@field want tapegate.Side The recording's.
---@field got tapegate.Side The replay's.
---@field tool? string
---@field command? string
---@field file_content? true|"partly" Whether the tool's output shows a file.
---@field other_checkout? true The replay is a test's, in a checkout whose files have times of their own.

---Answers one of the gateway's questions. An error counts as the strictest answer.
---@class tapegate.Policy: tapegate.Rule
---@field policy string The question.
---@field decide fun(facts: tapegate.Json): tapegate.Json The answer, or nil for no opinion.

---In a site folder, turns off the shipped rule or provider of this name. Declaring the name again replaces it.
---@class tapegate.Disable
---@field name string
---@field disable true

---@alias tapegate.Normalize tapegate.Placeholder|tapegate.Secret|tapegate.Shape|tapegate.Delta|tapegate.Loosener
---@alias tapegate.Rules (tapegate.Normalize|tapegate.Policy|tapegate.Disable)[]

---Text that a stream sends in pieces: the strings at `path` of the events that agree at every `by` path.
---@class tapegate.Fragment
---@field path string
---@field by? tapegate.Paths

---A wire format. Any provider's routes, and any rule's `api`, may name it.
---@class tapegate.Condition
---@field path string
---@field is? string|string[] Without it, any value at the path will do.

---@class tapegate.Form
---@field when? tapegate.Condition|tapegate.Condition[]
---@field unless? tapegate.Condition|tapegate.Condition[]
---@field keys? string|string[] It has no others.
---@field part? "tool_call"|"tool_result"
---@field id? string
---@field name? string
---@field blocks_at? string

---@class tapegate.PlainItems
---@field of fun(item: tapegate.Json): table The `read_item` that these forms agree with.
---@field items tapegate.Form|tapegate.Form[]
---@field blocks? tapegate.Form|tapegate.Form[]

---@class tapegate.Api
---@field name string
---@field description? string
---@field like? string Another wire format, which gives every key that is left out.
---@field trace_operation? string Its spans' gen_ai.operation.name; "chat" by default.
---@field model_field? string The body's field that names the model,
---@field model_path? tapegate.Pattern or a pattern whose first group finds it in the request's path.
---@field other_models? tapegate.Paths Where else a body names a model that it can reach.
---@field other_model_path? tapegate.Pattern The same for its path, by the first group of each match.
---@field outside_text? tapegate.Pattern Finds, in an answer or an item as JSON, that the provider read the web or MCP.
---@field kept_call? tapegate.Pattern Finds a tool call in an answer, where its result may come back without it,
---@field kept_unless? tapegate.Pattern unless this finds that the request asked the provider to keep nothing.
---@field opaque_request? tapegate.Paths Signatures, ciphertext and media: only stored secrets are looked for.
---@field opaque_answer? tapegate.Paths The same, from an event's data or the whole answer.
---@field signed_answer? tapegate.Paths Text that a signature covers, which is served exactly as recorded.
---@field emptied_answer? tapegate.Paths Lists that could spell a secret unseen, such as token numbers. None is kept.
---@field framing? "sse"|"ndjson"|"aws-eventstream"|{ name: string, base64?: string } How streams are cut into events.
---@field fragments? tapegate.Fragment[]
---@field closing? { event?: string, path?: string, is?: string }[] A stream with none of these events is `incomplete`.
---@field usage? tapegate.Paths Where answers hold usage objects.
---@field input_tokens? tapegate.Paths Within the usage, summed: all of the prompt, cached or not.
---@field output_tokens? tapegate.Paths
---@field cache_read_tokens? tapegate.Paths
---@field cache_write_tokens? tapegate.Paths
---@field cache_write_1h_tokens? tapegate.Paths Those of the cache's writes that are kept for an hour.
---@field total_tokens? tapegate.Paths What it has beyond the input is output, if that is more than `output_tokens`.
---@field usage_adds_up? boolean Each usage object is for a part of the answer, so their counts are summed.
---@field usage_parts? string Within the usage: a list of usages, each of which may name its `model` and its `type`.
---@field main_part? tapegate.Pattern The types of the parts that the usage's own counts stand for.
---@field answer_id? tapegate.Paths This and the next three are looked for in the first event and the last few.
---@field answer_model? tapegate.Paths The model that answered, which is the one billed.
---@field finish_reason? tapegate.Paths
---@field tier? tapegate.Paths The speed or service tier,
---@field usual_tier? tapegate.Pattern and the names of the one that costs the list price.
---@field poll_path? tapegate.Pattern Finds, in its path, a request for an answer that an earlier call began.
---@field refusal? tapegate.Paths The category of a refusal,
---@field billed_refusal? tapegate.Pattern and those that are billed though they came before any output.
---@field read_request? fun(body: tapegate.Json): table
---@field read_item? fun(item: tapegate.Json): table
---@field plain_items? tapegate.PlainItems
---@field read_answer? fun(resp: tapegate.Json): table
---@field user_item? fun(text: string): tapegate.Json
---@field calls_answer? fun(facts: tapegate.Json): table
---@field no_calls? boolean Its answers cannot ask for a tool, so the gate on answers lets them pass.
---@field call_mark? tapegate.Pattern Finds, in the text of a stream's event, that a tool call may begin.
---@field read_calls? fun(resp: tapegate.Json): table `{calls}`, or `{unreadable}` with the reason.
---@field without_calls? fun(facts: tapegate.Json): table From `{resp, text}`: `{sse or body, id?, owed?}`.
---@field keep_alive? string What a client of its server-sent events passes over. By default a comment.
---@field error_event? string The name of the server-sent event that holds an error.
---@field padding? tapegate.Names Members of an event's data that differ in each and mean nothing.
---@field mend_when? tapegate.Pattern Finds, in a request, that it may go on from an answer that lost its calls.
---@field continues? string The member of a request that has the `id` of the answer that it goes on from.
---@field mend_request? fun(facts: tapegate.Json): table? From `{body, owed}`: the body's members to replace.

---@class tapegate.Route
---@field method string
---@field path tapegate.Pattern Matches the whole path after /model/{provider}, without the query.
---@field api? string Its wire format. Without one, calls are forwarded and not recorded.
---@field stored? boolean It reaches what is stored under the key, so `serve`, whose key is shared, refuses it.
---@field no_calls? boolean It has no `api`, and its answers cannot ask for a tool, so the gate on answers allows it.

---A header, with a prefix such as "Bearer ", or a query parameter.
---@class tapegate.KeyPlace
---@field before? string In `accept_key`: the text that ends the bearer within its header.
---@field header? string
---@field prefix? string
---@field query? string

---One way to authenticate. C carries it out, so no script sees a key.
---@class tapegate.Auth
---@field scheme "key"|"sigv4"|"google"
---@field secret? string The provider's own by default. For google, it names or holds a credential's file.
---@field when? tapegate.Pattern For key: the keys that it is for.
---@field send_key? tapegate.KeyPlace The provider's own by default.
---@field service? string For sigv4: the service's signing name.
---@field scope? string For google: what its tokens are for.

---@class tapegate.Header
---@field header string
---@field value? string
---@field secret? string In place of `value`: the name of the secret that holds it.

---@class tapegate.Provider
---@field name string The {provider} of /model/{provider}/.
---@field description? string
---@field like? string Another provider, which gives `send_key`, `accept_key`, `error`, `sdk_env` and further routes.
---@field upstream? string The base URL, unless settings give another. {NAME} stands for a variable.
---@field upstream_by_path? { path: tapegate.Pattern, upstream: string }[] Tried first. {1} is the first group.
---@field auth? tapegate.Auth[] The first whose credential is there is used. By default, `secret` is sent as it is.
---@field headers? tapegate.Header[] Added to each forwarded call.
---@field secondary? boolean Its key is often set for other uses, so that alone does not choose it.
---@field secret? string The name of the secret that holds the key, if it takes one.
---@field send_key? tapegate.KeyPlace Where the key goes. Needed with `secret`.
---@field accept_key? tapegate.KeyPlace[] Where clients put their bearer; `send_key` by default.
---@field routes? tapegate.Route[] The first that matches is used, and any other path is refused.
---@field apis? tapegate.Api[]
---@field subscription? tapegate.Pattern Matches a login that is not an API key.
---@field subscription_reason? string
---@field trace_name? string Its spans' gen_ai.provider.name; its own name by default.
---@field sdk_env? table<string, string> The variables that its SDKs read; {url} and {token} are filled in.
---@field sdk_token? string The variable in which its SDKs take a token to send as a bearer.
---@field version? string The API's version, such as "v1", for a client that leaves it out.
---@field unversioned? tapegate.Pattern Matches the paths that lack it.
---@field error? fun(status: integer, message: string): table An error's body. Run at load: only pass `message` on.

---Allows more paths of a provider that another file declares. They are tried before its own.
---@class tapegate.Extension
---@field extend string
---@field routes tapegate.Route[]

---@class tapegate.json
---@field null lightuserdata JSON's null. It is true in a condition; indexing it gives nil, and ipairs gives nothing.
local json = {}

---@param value tapegate.Json
---@return "nil"|"null"|"boolean"|"number"|"string"|"array"|"object"
function json.type(value) end

---Follows keys and indexes (from 1). Gives nil for null, and when anything on the way is missing.
---@param value tapegate.Json
---@param ... string|integer
---@return tapegate.Json
function json.get(value, ...) end

---Every value that a path names.
---@param value tapegate.Json
---@param path string
---@return tapegate.Json[]
function json.find(value, path) end

---Marks a table as an array, so that it stays one when empty.
---@param items? table
---@return table
function json.array(items) end

---A table that may be changed, with the same children. Anything but an array or an object is given back as it is.
---@param value tapegate.Json
---@return any
function json.copy(value) end

---Loses nothing. Gives nil and the reason when the text is not JSON.
---@param text string
---@return tapegate.Json value
---@return string? reason
function json.decode(text) end

---The canonical form: sorted keys and no spaces.
---@param value tapegate.Json
---@return string
function json.encode(value) end

---PCRE2 for scripts. A pattern is compiled once; one that backtracks past its limit is an error.
---@class tapegate.re
local re = {}

---The first match's first capture group, or else all of it; nil for no match.
---@param text string
---@param pattern string
---@return string?
function re.match(text, pattern) end

---The same for every match.
---@param text string
---@param pattern string
---@return string[]
function re.all(text, pattern) end

---Where the first match starts and ends, counted as by string.find.
---@param text string
---@param pattern string
---@param from? integer
---@return integer? first
---@return integer? last
function re.find(text, pattern, from) end

---Replaces every match by a literal text, or by what a function gives (nil keeps the match).
---@param text string
---@param pattern string
---@param with string|fun(match: string, group: string): string?
---@return string text
---@return integer count
function re.replace(text, pattern, with) end

return { json = json, re = re }
