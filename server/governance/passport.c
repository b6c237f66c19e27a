/* The short-lived token with which the gateway proves who it is, to be exchanged for a passport (RFC 8693). */
#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "governance/internal.h"
#include "store/shared.h"

#define SUBJECT "hangar:control-plane"
#define LIFE_SECONDS 300

static json_t *base64url(arena_t *arena, const void *bytes, size_t size)
{
    buf_t text = {0};
    encode_base64url(&text, (str_t){bytes, size});
    return json_string_ref(arena, buf_finish(&text, arena));
}

/* Its id is its RFC 7638 thumbprint. */
static json_t *open_key(governance_t *governance, arena_t *arena, ed25519_key_t *key, err_t *err)
{
    uint8_t thumbprint[SHA256_BYTES];
    if (!ed25519_key_open(fs_join(arena, config_text(governance->options.config, "data"), "passport.key"), key, err))
        return NULL;
    json_t *jwk = json_object(arena);
    json_set(arena, jwk, "crv", json_cstr(arena, "Ed25519"));
    json_set(arena, jwk, "kty", json_cstr(arena, "OKP"));
    json_set(arena, jwk, "x", base64url(arena, key->public_key, sizeof key->public_key));
    sha256_bytes(json_text(arena, jwk), thumbprint);
    json_set(arena, jwk, "kid", base64url(arena, thumbprint, sizeof thumbprint));
    json_set(arena, jwk, "alg", json_cstr(arena, "EdDSA"));
    json_set(arena, jwk, "use", json_cstr(arena, "sig"));
    return store_key_share(governance->db, STORE_PASSPORT_KEYS, json_text(arena, jwk), err) ? jwk : NULL;
}

static const char *issuer_of(governance_t *governance)
{
    const char *set = config_text(governance->options.config, "governance.issuer");
    return set ? set : governance->options.public_url(governance->options.context);
}

json_t *governance_jwks(governance_t *governance, arena_t *arena, err_t *err)
{
    ed25519_key_t key;
    json_t *jwk = open_key(governance, arena, &key, err), *set = json_object(arena);
    crypto_wipe(&key, sizeof key);
    json_t *keys = json_set(arena, set, "keys", json_array(arena));
    str_list_t shared = {0};
    if (!jwk || !store_keys_add(governance->db, arena, STORE_PASSPORT_KEYS, &shared, err))
        return NULL;
    for (size_t i = 0; i < shared.count; i++)
        json_push(arena, keys, json_raw(arena, shared.items[i]));
    if (shared.count == 0)
        json_push(arena, keys, jwk);
    return set;
}

json_t *governance_discovery(governance_t *governance, arena_t *arena)
{
    json_t *document = json_object(arena);
    const char *issuer = issuer_of(governance);
    json_set(arena, document, "issuer", json_cstr(arena, issuer));
    json_set(arena, document, "jwks_uri",
             json_cstr(arena, arena_printf(arena, "%s/.well-known/jwks.json", issuer ? issuer : "")));
    json_push(arena, json_set(arena, document, "id_token_signing_alg_values_supported", json_array(arena)),
              json_cstr(arena, "EdDSA"));
    return document;
}

static str_t signed_part(governance_t *governance, arena_t *arena, const json_t *jwk, const char *issuer)
{
    json_t *header = json_object(arena), *claims = json_object(arena);
    int64_t now = (int64_t)clock_now();
    char id[33];
    crypto_random_hex(id, sizeof id - 1);
    json_set(arena, header, "alg", json_get(jwk, "alg"));
    json_set(arena, header, "kid", json_get(jwk, "kid"));
    json_set(arena, header, "typ", json_cstr(arena, "JWT"));
    json_set(arena, claims, "iss", json_cstr(arena, issuer));
    json_set(arena, claims, "sub", json_cstr(arena, SUBJECT));
    json_set(arena, claims, "aud", json_cstr(arena, arena_printf(arena, "%s/oauth/token", governance->url)));
    json_set(arena, claims, "iat", json_int(arena, now));
    json_set(arena, claims, "exp", json_int(arena, now + LIFE_SECONDS));
    json_set(arena, claims, "jti", json_cstr(arena, id));
    str_t first = json_text(arena, header), second = json_text(arena, claims);
    return str_of(arena_printf(arena, "%s.%s", base64url(arena, first.ptr, first.len)->text.ptr,
                               base64url(arena, second.ptr, second.len)->text.ptr));
}

str_t passport_exchange_form(governance_t *governance, arena_t *arena, err_t *err)
{
    ed25519_key_t key;
    uint8_t signature[ED25519_SIGNATURE_BYTES];
    const char *issuer = issuer_of(governance);
    if (!issuer) {
        err_format(err, ERR_UNAVAILABLE, "the gateway is not listening yet");
        return STR_NONE;
    }
    const json_t *jwk = open_key(governance, arena, &key, err);
    str_t message = jwk ? signed_part(governance, arena, jwk, issuer) : STR_NONE;
    bool ok = jwk && ed25519_sign(&key, message, signature, err);
    crypto_wipe(&key, sizeof key);
    return ok ? str_of(arena_printf(
                    arena,
                    "grant_type=urn%%3Aietf%%3Aparams%%3Aoauth%%3Agrant-type%%3Atoken-exchange"
                    "&subject_token_type=urn%%3Aietf%%3Aparams%%3Aoauth%%3Atoken-type%%3Ajwt&subject_token=%s.%s",
                    message.ptr, base64url(arena, signature, sizeof signature)->text.ptr))
              : STR_NONE;
}
