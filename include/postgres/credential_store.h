/*
 * What the node knows about logging in to one database: the roles' verifiers and attributes, the
 * keys that clients' logins revealed, the passfile, and the cache secret. It is kept in memory
 * only. Every function is thread-safe.
 */
#pragma once

#include "postgres/authentication.h"
#include "postgres/scram_keys.h"
#include "postgres/server_options.h"

constexpr size_t CACHE_SECRET_SIZE = 32;

struct credential_store;

struct credential_store *credential_store_new();
void credential_store_free(struct credential_store *store);

/* Changes whenever a login as `role` might newly succeed or differ: a new or changed secret,
 * verifier or passfile, VALID UNTIL, NOLOGIN, CONNECT, ALTER ROLE or DATABASE SET, or a reload of
 * the server's configuration. */
uint64_t credential_store_get_generation(struct credential_store *store, const char *role);
/* Whether a login is worth trying: the role is not known to be barred, and a ClientKey, an md5
 * verifier or a passfile entry exists, or PostgreSQL was seen to ask for no password. */
bool credential_store_can_log_in(struct credential_store *store, const char *role);
/* Copies the secret. Returns false if there is none. */
bool credential_store_get_cache_secret(struct credential_store *store,
                                       unsigned char secret[CACHE_SECRET_SIZE]);
/* 0 until the first successful poll, with or without a secret. Then it changes when the secret
 * does. Takes no lock. */
uint64_t credential_store_get_cache_secret_generation(const struct credential_store *store);

/* Updates from the poller. */

struct polled_role {
    const char *name;
    const char *verifier; /* as in pg_authid.rolpassword; empty if unknown */
    bool can_connect;     /* has LOGIN, and CONNECT on the database */
    bool is_expired;      /* VALID UNTIL has passed */
    uint64_t settings_hash;
};

struct credential_poll {
    const struct polled_role *roles; /* every role of the cluster */
    size_t role_count;
    /* Changes whenever pg_hba.conf might select other methods. */
    uint64_t configuration_hash;
    int server_version;
};

void credential_store_apply_poll(struct credential_store *store,
                                 const struct credential_poll *poll);
/* Sets the time until which the last poll counts as current. */
void credential_store_set_poll_expiry(struct credential_store *store, int64_t expires_at);
/* `secret` is nullptr if there is none. */
void credential_store_set_cache_secret(struct credential_store *store, const unsigned char *secret);
/* Reads the passfile of `options`, and applies it if it has changed. */
void credential_store_read_passfile(struct credential_store *store,
                                    const struct server_options *options);

/* Secrets for logging in to PostgreSQL. */

/* Returns a copy of the passfile's password, to be released with secret_free, or nullptr. */
char *credential_store_copy_password(struct credential_store *store, const char *role);
/* From the role's verifier, or else from the passfile. */
bool credential_store_get_md5_verifier(struct credential_store *store, const char *role,
                                       struct md5_hash *verifier);

enum scram_secret {
    SCRAM_SECRET_NONE,
    SCRAM_SECRET_PASSWORD, /* a passfile entry that PostgreSQL has not checked with this salt */
    SCRAM_SECRET_VERIFIER, /* only keys->verifier is set */
    SCRAM_SECRET_KEYS,
};

/* Returns the best secret for PostgreSQL's `salt`. keys->verifier is set, even for
 * SCRAM_SECRET_PASSWORD, if the verifier has that salt; otherwise its salt is empty. */
enum scram_secret credential_store_find_scram_secret(struct credential_store *store,
                                                     const char *role,
                                                     const struct scram_salt *salt,
                                                     struct scram_keys *keys);
/* Records whether PostgreSQL accepted the `keys` that were derived from `password`. Ignored unless
 * that is still the passfile's password. */
void credential_store_record_password_check(struct credential_store *store, const char *role,
                                            const char *password, const struct scram_keys *keys,
                                            bool is_accepted);
/* Drops `keys`, which PostgreSQL has rejected. */
void credential_store_discard_keys(struct credential_store *store, const char *role,
                                   const struct scram_keys *keys);

/* Clients' logins. */

struct role_status {
    bool is_current; /* the last poll is at most max_lag old */
    bool exists;
    bool is_barred; /* by NOLOGIN, CONNECT or VALID UNTIL */
    bool is_expired;
    bool has_passfile_entry;
    /* These two concern all roles. */
    bool has_any_scram_verifier;
    bool has_any_passfile_entry;
    /* What PostgreSQL asked for under its current configuration. */
    enum auth_method method;
    enum auth_method verifier_method; /* SCRAM, MD5, or UNKNOWN without a verifier */
    struct scram_verifier scram_verifier;
    struct md5_hash md5_verifier;
    uint64_t configuration_hash;
    int server_version;
};

/* Wipe `status` after use. */
void credential_store_get_role_status(struct credential_store *store, const char *role,
                                      struct role_status *status);
/* Records the `method` of a login that PostgreSQL accepted. `configuration_hash` is from the
 * role_status at the start of that login. */
void credential_store_record_method(struct credential_store *store, const char *role,
                                    enum auth_method method, uint64_t configuration_hash);
/* Records the keys of a client's login. They take effect once the verifier matches them. */
void credential_store_record_keys(struct credential_store *store, const char *role,
                                  const struct scram_keys *keys);
/* Records a relayed exchange that PostgreSQL accepted. It yields ClientKey once the verifier
 * matches it. */
void credential_store_record_proof(struct credential_store *store, const char *role,
                                   const struct scram_salt *salt, struct bytes auth_message,
                                   const unsigned char proof[SCRAM_KEY_SIZE]);
