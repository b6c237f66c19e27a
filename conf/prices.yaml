# What models cost, for a million tokens. The `prices` setting lays a file of your own over this one.
#
# A name also covers its dated versions, such as NAME-20250929, and may hold a * for any text. Of those that fit,
# yours comes before these, a whole name before one with a *, and a longer before a shorter. A file in another
# currency replaces this one. Cache prices that are left out are the input price. A model not listed shows no cost.
#
# These are Anthropic's list prices for five-minute caching. Check them against your own contract.
currency: USD
models:
  claude-fable-5-1: { input: 10, output: 50, cache_read: 0.25, cache_write: 12.5 }
  claude-fable-5: { input: 10, output: 50, cache_read: 1, cache_write: 12.5 }
  claude-opus-5-5: { input: 4, output: 20, cache_read: 0.2, cache_write: 5 }
  claude-opus-5: &opus { input: 5, output: 25, cache_read: 0.5, cache_write: 6.25 }
  claude-opus-4-8: *opus
  claude-opus-4-7: *opus
  claude-opus-4-6: *opus
  claude-opus-4-5: *opus
  claude-sonnet-4-6: &sonnet { input: 3, output: 15, cache_read: 0.3, cache_write: 3.75 }
  claude-sonnet-4-5: *sonnet
  claude-haiku-4-5: { input: 1, output: 5, cache_read: 0.1, cache_write: 1.25 }
