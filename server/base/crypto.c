/* The SHA256_* calls are deprecated, but only their state can be copied and stored without allocating. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/crypto.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <stdlib.h>

#include "base/fs.h"

#define NONCE_BYTES 12
#define TAG_BYTES 16
#define KEY_FILE_LIMIT 16384

static digest_t as_hex(const uint8_t bytes[SHA256_BYTES])
{
    digest_t digest = {0};
    for (size_t i = 0; i < 2 * SHA256_BYTES; i++)
        digest.hex[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
    return digest;
}

void sha256_init(sha256_t *hash)
{
    SHA256_Init(&hash->state);
}

void sha256_add(sha256_t *hash, str_t bytes)
{
    SHA256_Update(&hash->state, bytes.ptr, bytes.len);
}

digest_t sha256_digest(const sha256_t *hash)
{
    sha256_t copy = *hash;
    uint8_t bytes[SHA256_BYTES];
    SHA256_Final(bytes, &copy.state);
    return as_hex(bytes);
}

void sha256_bytes(str_t bytes, uint8_t out[SHA256_BYTES])
{
    sha256_t hash;
    sha256_init(&hash);
    sha256_add(&hash, bytes);
    SHA256_Final(out, &hash.state);
}

digest_t sha256_of(str_t bytes)
{
    uint8_t hash[SHA256_BYTES];
    sha256_bytes(bytes, hash);
    return as_hex(hash);
}

digest_t hmac_sha256(str_t key, str_t message)
{
    uint8_t mac[SHA256_BYTES];
    if (!HMAC(EVP_sha256(), key.ptr ? key.ptr : "", (int)key.len, (const uint8_t *)message.ptr, message.len, mac, NULL))
        abort();
    return as_hex(mac);
}

bool rsa_sha256_sign(buf_t *out, str_t pem, str_t message)
{
    BIO *source = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    /* With no passphrase at all, OpenSSL would ask for one on the terminal. */
    EVP_PKEY *key = source ? PEM_read_bio_PrivateKey(source, NULL, NULL, "") : NULL;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t length = key ? (size_t)EVP_PKEY_size(key) : 0;
    bool ok = key && context && EVP_PKEY_base_id(key) == EVP_PKEY_RSA &&
              EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestSign(context, (uint8_t *)buf_reserve(out, length), &length, (const uint8_t *)message.ptr,
                             message.len) == 1;
    out->len += ok ? length : 0;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(source);
    ERR_clear_error();
    return ok;
}

bool crypto_equal(str_t a, str_t b)
{
    return a.len == b.len && CRYPTO_memcmp(a.ptr, b.ptr, a.len) == 0;
}

void crypto_wipe(void *bytes, size_t size)
{
    if (bytes)
        OPENSSL_cleanse(bytes, size);
}

void crypto_random(void *out, size_t size)
{
    if (RAND_bytes(out, (int)size) != 1)
        abort();
}

void crypto_random_hex(char *out, size_t digits)
{
    crypto_random(out, digits);
    for (size_t i = 0; i < digits; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[digits] = '\0';
}

static EVP_CIPHER_CTX *start_cipher(str_t secret, const void *nonce, bool encrypts)
{
    uint8_t key[SHA256_BYTES];
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    sha256_bytes(str_of(hmac_sha256(secret, STR("box")).hex), key);
    if (!cipher || !EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, encrypts))
        abort();
    crypto_wipe(key, sizeof key);
    return cipher;
}

static void add_ciphered(buf_t *out, EVP_CIPHER_CTX *cipher, str_t bytes)
{
    int written = 0;
    if (bytes.len > INT_MAX ||
        (bytes.len > 0 && !EVP_CipherUpdate(cipher, (uint8_t *)buf_reserve(out, bytes.len), &written,
                                            (const uint8_t *)bytes.ptr, (int)bytes.len)))
        abort();
    out->len += (size_t)written;
}

void crypto_box(buf_t *out, str_t secret, const str_t *pieces, size_t count)
{
    char nonce[NONCE_BYTES], tag[TAG_BYTES];
    crypto_random(nonce, sizeof nonce);
    EVP_CIPHER_CTX *cipher = start_cipher(secret, nonce, true);
    buf_add(out, (str_t){nonce, sizeof nonce});
    for (size_t i = 0; i < count; i++)
        add_ciphered(out, cipher, pieces[i]);
    if (!EVP_CipherFinal_ex(cipher, (uint8_t *)tag, &(int){0}) ||
        !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, sizeof tag, tag))
        abort();
    buf_add(out, (str_t){tag, sizeof tag});
    EVP_CIPHER_CTX_free(cipher);
}

bool crypto_unbox(buf_t *out, str_t secret, str_t box)
{
    uint8_t unused[TAG_BYTES];
    if (box.len < NONCE_BYTES + TAG_BYTES)
        return false;
    EVP_CIPHER_CTX *cipher = start_cipher(secret, box.ptr, false);
    add_ciphered(out, cipher, str_slice(box, NONCE_BYTES, box.len - TAG_BYTES));
    bool ok = EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, (void *)(box.ptr + box.len - TAG_BYTES)) &&
              EVP_CipherFinal_ex(cipher, unused, &(int){0}) > 0;
    EVP_CIPHER_CTX_free(cipher);
    return ok;
}

static bool make_key_file(const char *path, err_t *err)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    BIO *pem = BIO_new(BIO_s_secmem());
    bool ok = key && pem && PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    if (ok) {
        char *text;
        size_t len = (size_t)BIO_get_mem_data(pem, &text);
        ok = fs_write(path, (str_t){text, len}, FS_SYNC | FS_EXCLUSIVE, err) || err->kind == ERR_CONFLICT;
    } else {
        err_format(err, ERR_FAILED, "could not make a key for %s", path);
    }
    BIO_free(pem);
    EVP_PKEY_free(key);
    return ok;
}

static bool parse_key(str_t text, ed25519_key_t *key)
{
    BIO *pem = BIO_new_mem_buf(text.ptr, (int)text.len);
    /* The empty passphrase keeps OpenSSL from asking the terminal for one. */
    EVP_PKEY *parsed = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, "") : NULL;
    size_t size = ED25519_KEY_BYTES;
    bool ok = parsed && EVP_PKEY_is_a(parsed, "ED25519") &&
              EVP_PKEY_get_raw_private_key(parsed, key->private_key, &size) &&
              EVP_PKEY_get_raw_public_key(parsed, key->public_key, &size);
    EVP_PKEY_free(parsed);
    BIO_free(pem);
    return ok;
}

bool ed25519_key_open(const char *path, ed25519_key_t *key, err_t *err)
{
    if (!fs_exists(path) && !make_key_file(path, err))
        return false;
    arena_t arena = {0};
    str_t text = STR_NONE;
    bool ok = fs_read(&arena, path, KEY_FILE_LIMIT, &text, err);
    if (ok && !parse_key(str_skip_bom(text), key))
        ok = err_set(err, ERR_USAGE, "%s is not an Ed25519 private key in PEM form without a passphrase", path);
    crypto_wipe((void *)text.ptr, text.len);
    arena_free(&arena);
    return ok;
}

bool ed25519_sign(const ed25519_key_t *key, str_t message, uint8_t signature[ED25519_SIGNATURE_BYTES], err_t *err)
{
    EVP_PKEY *signer = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, key->private_key, ED25519_KEY_BYTES);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = ED25519_SIGNATURE_BYTES;
    bool ok = signer && context && EVP_DigestSignInit(context, NULL, NULL, NULL, signer) == 1 &&
              EVP_DigestSign(context, signature, &size, (const uint8_t *)message.ptr, message.len) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(signer);
    return ok || err_set(err, ERR_FAILED, "OpenSSL could not make an Ed25519 signature");
}

bool ed25519_verify(const uint8_t public_key[ED25519_KEY_BYTES], str_t message, str_t signature)
{
    EVP_PKEY *signer = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public_key, ED25519_KEY_BYTES);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = signer && context && signature.len == ED25519_SIGNATURE_BYTES &&
              EVP_DigestVerifyInit(context, NULL, NULL, NULL, signer) == 1 &&
              EVP_DigestVerify(context, (const uint8_t *)signature.ptr, signature.len, (const uint8_t *)message.ptr,
                               message.len) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(signer);
    return ok;
}
