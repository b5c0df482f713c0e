#include "postgres/credential_store.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "postgres/passfile.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

/* A client's accepted SCRAM exchange, kept until a verifier matches it. */
struct pending_proof {
    char *auth_message; /* nullptr if there is none */
    size_t auth_message_size;
    unsigned char proof[SCRAM_KEY_SIZE];
};

/* Allocated on first use: most roles of a large cluster have none. */
struct role_secrets {
    enum auth_method verifier_method;
    struct scram_verifier scram_verifier;
    struct md5_hash md5_verifier;
    struct scram_keys client_keys; /* usable only while they match `scram_verifier` */
    struct pending_proof pending;
    struct scram_salt last_relayed_salt;
    struct scram_keys password_keys; /* from the passfile */
    bool is_password_accepted;       /* by PostgreSQL, with the salt of `password_keys` */
};

struct role_record {
    char *name;
    uint64_t generation;
    uint64_t poll_number; /* of the last poll that listed the role; 0 if none did */
    uint64_t updated_after_poll;
    bool can_connect;
    bool is_expired;
    uint64_t settings_hash;
    enum auth_method method;
    uint64_t method_configuration_hash;
    struct role_secrets *secrets;
};

struct credential_store {
    pthread_mutex_t mutex;
    struct map roles;
    uint64_t last_generation;
    uint64_t shared_generation; /* of the last change that concerns every role */
    struct passfile *passfile;  /* nullptr until it is read */

    uint64_t poll_number;
    int64_t poll_expires_at;
    uint64_t configuration_hash;
    int server_version;
    bool has_any_scram_verifier;
    bool has_any_passfile_entry;

    bool has_cache_secret;
    unsigned char cache_secret[CACHE_SECRET_SIZE];
    _Atomic uint64_t cache_secret_generation;
};

static void clear_pending_proof(struct pending_proof *pending)
{
    free(pending->auth_message);
    explicit_bzero(pending, sizeof *pending);
}

static void free_role(void *argument)
{
    struct role_record *record = argument;
    if (record->secrets) {
        clear_pending_proof(&record->secrets->pending);
        explicit_bzero(record->secrets, sizeof *record->secrets);
    }
    free(record->secrets);
    free(record->name);
    free(record);
}

struct credential_store *credential_store_new()
{
    struct credential_store *store = memory_new(sizeof *store);
    pthread_mutex_init(&store->mutex, nullptr);
    return store;
}

void credential_store_free(struct credential_store *store)
{
    map_clear(&store->roles, free_role);
    passfile_free(store->passfile);
    pthread_mutex_destroy(&store->mutex);
    explicit_bzero(store->cache_secret, sizeof store->cache_secret);
    free(store);
}

/* The static functions require the mutex. */

static struct role_record *find_role(const struct credential_store *store, const char *role)
{
    return map_get(&store->roles, bytes_from_string(role));
}

static struct role_record *find_or_add_role(struct credential_store *store, const char *role)
{
    struct role_record *record = find_role(store, role);
    if (!record) {
        record = memory_new(sizeof *record);
        *record = (struct role_record){.name = memory_copy_string(role), .can_connect = true};
        map_put(&store->roles, bytes_from_string(record->name), record);
    }
    record->updated_after_poll = store->poll_number;
    return record;
}

static struct role_secrets *find_or_add_secrets(struct role_record *record)
{
    if (!record->secrets)
        record->secrets = memory_new(sizeof *record->secrets);
    return record->secrets;
}

static struct role_secrets *find_secrets(const struct credential_store *store, const char *role)
{
    const struct role_record *record = find_role(store, role);
    return record ? record->secrets : nullptr;
}

static const char *find_password(const struct credential_store *store, const char *role)
{
    return store->passfile ? passfile_find_password(store->passfile, role) : nullptr;
}

static void advance_generation(struct credential_store *store, struct role_record *record)
{
    record->generation = ++store->last_generation;
}

static bool are_verifiers_equal(const struct scram_verifier *a, const struct scram_verifier *b)
{
    return scram_salt_equal(&a->salt, &b->salt) &&
           CRYPTO_memcmp(a->stored_key, b->stored_key, SCRAM_KEY_SIZE) == 0 &&
           CRYPTO_memcmp(a->server_key, b->server_key, SCRAM_KEY_SIZE) == 0;
}

static bool matches_verifier(const struct role_secrets *secrets, const struct scram_keys *keys)
{
    return secrets->verifier_method == AUTH_METHOD_SCRAM &&
           are_verifiers_equal(&secrets->scram_verifier, &keys->verifier);
}

static bool is_barred(const struct role_record *record)
{
    /* VALID UNTIL applies only to a password. */
    return !record->can_connect || (record->is_expired && record->method != AUTH_METHOD_NONE &&
                                    record->method != AUTH_METHOD_OTHER);
}

uint64_t credential_store_get_generation(struct credential_store *store, const char *role)
{
    pthread_mutex_lock(&store->mutex);
    const struct role_record *record = find_role(store, role);
    uint64_t generation = MAX(store->shared_generation, record ? record->generation : 0);
    pthread_mutex_unlock(&store->mutex);
    return generation;
}

static bool has_credentials(const struct role_record *record)
{
    const struct role_secrets *secrets = record->secrets;
    return record->method == AUTH_METHOD_NONE ||
           (secrets && (secrets->verifier_method == AUTH_METHOD_MD5 ||
                        matches_verifier(secrets, &secrets->client_keys)));
}

bool credential_store_can_log_in(struct credential_store *store, const char *role)
{
    pthread_mutex_lock(&store->mutex);
    const struct role_record *record = find_role(store, role);
    bool can_log_in = !(record && is_barred(record)) &&
                      ((record && has_credentials(record)) || find_password(store, role));
    pthread_mutex_unlock(&store->mutex);
    return can_log_in;
}

bool credential_store_get_cache_secret(struct credential_store *store,
                                       unsigned char secret[CACHE_SECRET_SIZE])
{
    pthread_mutex_lock(&store->mutex);
    bool has_secret = store->has_cache_secret;
    memcpy(secret, store->cache_secret, CACHE_SECRET_SIZE);
    pthread_mutex_unlock(&store->mutex);
    return has_secret;
}

uint64_t credential_store_get_cache_secret_generation(const struct credential_store *store)
{
    return store->cache_secret_generation;
}

void credential_store_set_cache_secret(struct credential_store *store, const unsigned char *secret)
{
    pthread_mutex_lock(&store->mutex);
    if (store->cache_secret_generation == 0 || store->has_cache_secret != (secret != nullptr) ||
        (secret && CRYPTO_memcmp(secret, store->cache_secret, CACHE_SECRET_SIZE) != 0)) {
        store->has_cache_secret = secret != nullptr;
        explicit_bzero(store->cache_secret, CACHE_SECRET_SIZE);
        if (secret)
            memcpy(store->cache_secret, secret, CACHE_SECRET_SIZE);
        store->cache_secret_generation++;
    }
    pthread_mutex_unlock(&store->mutex);
}

static void resolve_pending_proof(struct credential_store *store, struct role_record *record)
{
    struct role_secrets *secrets = record->secrets;
    struct pending_proof *pending = &secrets->pending;
    if (!pending->auth_message || secrets->verifier_method != AUTH_METHOD_SCRAM)
        return;
    bool had_keys = matches_verifier(secrets, &secrets->client_keys);
    struct bytes auth_message = {pending->auth_message, pending->auth_message_size};
    if (!scram_recover_keys(&secrets->scram_verifier, auth_message, pending->proof,
                            &secrets->client_keys))
        return;
    clear_pending_proof(pending);
    if (!had_keys)
        advance_generation(store, record);
}

static void apply_verifier(struct credential_store *store, struct role_record *record,
                           const char *text)
{
    if (!*text && !record->secrets)
        return;
    struct role_secrets *secrets = find_or_add_secrets(record);
    struct role_secrets polled = {};
    if (scram_parse_verifier(text, &polled.scram_verifier)) {
        polled.verifier_method = AUTH_METHOD_SCRAM;
    } else if (strlen(text) == sizeof polled.md5_verifier.text - 1 &&
               strncmp(text, "md5", 3) == 0) {
        polled.verifier_method = AUTH_METHOD_MD5;
        memcpy(polled.md5_verifier.text, text, sizeof polled.md5_verifier.text);
    }
    if (polled.verifier_method != secrets->verifier_method ||
        !are_verifiers_equal(&polled.scram_verifier, &secrets->scram_verifier) ||
        CRYPTO_memcmp(&polled.md5_verifier, &secrets->md5_verifier, sizeof(struct md5_hash)) != 0) {
        /* The keys outlive a verifier that is only unreadable, as during pg_restore --clean. */
        if (polled.verifier_method != AUTH_METHOD_UNKNOWN &&
            matches_verifier(secrets, &secrets->client_keys))
            explicit_bzero(&secrets->client_keys, sizeof secrets->client_keys);
        secrets->verifier_method = polled.verifier_method;
        secrets->scram_verifier = polled.scram_verifier;
        secrets->md5_verifier = polled.md5_verifier;
        advance_generation(store, record);
        resolve_pending_proof(store, record);
    }
    explicit_bzero(&polled, sizeof polled);
}

static void apply_role(struct credential_store *store, const struct polled_role *polled)
{
    struct role_record *record = find_or_add_role(store, polled->name);
    if (record->can_connect != polled->can_connect || record->is_expired != polled->is_expired ||
        record->settings_hash != polled->settings_hash)
        advance_generation(store, record);
    record->poll_number = store->poll_number;
    record->can_connect = polled->can_connect;
    record->is_expired = polled->is_expired;
    record->settings_hash = polled->settings_hash;
    apply_verifier(store, record, polled->verifier);
    store->has_any_scram_verifier |=
        record->secrets && record->secrets->verifier_method == AUTH_METHOD_SCRAM;
    store->has_any_passfile_entry |= find_password(store, record->name) != nullptr;
}

/* A role that logged in during the last poll may be newer than that poll's snapshot, so a record is
 * removed when the second poll in a row does not list it. */
static void remove_dropped_roles(struct credential_store *store)
{
    struct role_record **dropped = nullptr;
    size_t dropped_count = 0, cursor = 0;
    for (struct role_record *record; (record = map_next(&store->roles, &cursor));) {
        if (record->updated_after_poll + 1 < store->poll_number)
            *ARRAY_PUSH(dropped, dropped_count) = record;
    }
    for (size_t i = 0; i < dropped_count; i++) {
        if (dropped[i]->secrets || dropped[i]->method != AUTH_METHOD_UNKNOWN)
            store->shared_generation = ++store->last_generation;
        free_role(map_remove(&store->roles, bytes_from_string(dropped[i]->name)));
    }
    free(dropped);
}

void credential_store_apply_poll(struct credential_store *store, const struct credential_poll *poll)
{
    pthread_mutex_lock(&store->mutex);
    store->poll_number++;
    store->server_version = poll->server_version;
    if (store->configuration_hash != poll->configuration_hash)
        store->shared_generation = ++store->last_generation;
    store->configuration_hash = poll->configuration_hash;
    store->has_any_scram_verifier = store->has_any_passfile_entry = false;
    for (size_t i = 0; i < poll->role_count; i++)
        apply_role(store, &poll->roles[i]);
    if (store->roles.count > poll->role_count)
        remove_dropped_roles(store);
    pthread_mutex_unlock(&store->mutex);
}

void credential_store_set_poll_expiry(struct credential_store *store, int64_t expires_at)
{
    pthread_mutex_lock(&store->mutex);
    store->poll_expires_at = expires_at;
    pthread_mutex_unlock(&store->mutex);
}

static void clear_password_keys(struct role_secrets *secrets)
{
    explicit_bzero(&secrets->password_keys, sizeof secrets->password_keys);
    secrets->is_password_accepted = false;
}

void credential_store_read_passfile(struct credential_store *store,
                                    const struct server_options *options)
{
    struct passfile *passfile = passfile_read(options);
    const char *new_error = nullptr;
    pthread_mutex_lock(&store->mutex);
    struct passfile *unused = passfile;
    if (!store->passfile || !passfile_equal(store->passfile, passfile)) {
        unused = store->passfile;
        store->passfile = passfile;
        store->shared_generation = ++store->last_generation;
        new_error = passfile_get_error(passfile);
        size_t cursor = 0;
        for (struct role_record *record; (record = map_next(&store->roles, &cursor));) {
            if (record->secrets)
                clear_password_keys(record->secrets);
        }
    }
    pthread_mutex_unlock(&store->mutex);
    passfile_free(unused);
    if (new_error)
        log_warning("the passfile %s is ignored: %s", options->passfile, new_error);
}

char *credential_store_copy_password(struct credential_store *store, const char *role)
{
    pthread_mutex_lock(&store->mutex);
    const char *password = find_password(store, role);
    char *copy = password ? memory_copy_string(password) : nullptr;
    pthread_mutex_unlock(&store->mutex);
    return copy;
}

bool credential_store_get_md5_verifier(struct credential_store *store, const char *role,
                                       struct md5_hash *verifier)
{
    pthread_mutex_lock(&store->mutex);
    const struct role_secrets *secrets = find_secrets(store, role);
    const char *password = find_password(store, role);
    bool is_found = secrets && secrets->verifier_method == AUTH_METHOD_MD5;
    if (is_found)
        *verifier = secrets->md5_verifier;
    else
        is_found = password && md5_compute_verifier(password, role, verifier);
    pthread_mutex_unlock(&store->mutex);
    return is_found;
}

static enum scram_secret select_scram_secret(const struct role_secrets *secrets, bool has_password,
                                             const struct scram_salt *salt, struct scram_keys *keys)
{
    bool has_verifier = secrets->verifier_method == AUTH_METHOD_SCRAM &&
                        scram_salt_equal(&secrets->scram_verifier.salt, salt);
    bool is_password_checked = scram_salt_equal(&secrets->password_keys.verifier.salt, salt);
    if (has_verifier && matches_verifier(secrets, &secrets->client_keys)) {
        *keys = secrets->client_keys;
        return SCRAM_SECRET_KEYS;
    }
    if (is_password_checked && secrets->is_password_accepted &&
        (!has_verifier || matches_verifier(secrets, &secrets->password_keys))) {
        *keys = secrets->password_keys;
        return SCRAM_SECRET_KEYS;
    }
    if (has_verifier)
        keys->verifier = secrets->scram_verifier;
    if (has_password && !is_password_checked)
        return SCRAM_SECRET_PASSWORD;
    return has_verifier ? SCRAM_SECRET_VERIFIER : SCRAM_SECRET_NONE;
}

enum scram_secret credential_store_find_scram_secret(struct credential_store *store,
                                                     const char *role,
                                                     const struct scram_salt *salt,
                                                     struct scram_keys *keys)
{
    *keys = (struct scram_keys){};
    pthread_mutex_lock(&store->mutex);
    const struct role_secrets *secrets = find_secrets(store, role);
    enum scram_secret secret = select_scram_secret(secrets ? secrets : &(struct role_secrets){},
                                                   find_password(store, role), salt, keys);
    pthread_mutex_unlock(&store->mutex);
    return secret;
}

void credential_store_record_password_check(struct credential_store *store, const char *role,
                                            const char *password, const struct scram_keys *keys,
                                            bool is_accepted)
{
    pthread_mutex_lock(&store->mutex);
    const char *current_password = find_password(store, role);
    if (current_password && strcmp(current_password, password) == 0) {
        struct role_secrets *secrets = find_or_add_secrets(find_or_add_role(store, role));
        secrets->password_keys = *keys;
        secrets->is_password_accepted = is_accepted;
    }
    pthread_mutex_unlock(&store->mutex);
}

void credential_store_discard_keys(struct credential_store *store, const char *role,
                                   const struct scram_keys *keys)
{
    pthread_mutex_lock(&store->mutex);
    struct role_secrets *secrets = find_secrets(store, role);
    if (secrets && are_verifiers_equal(&secrets->client_keys.verifier, &keys->verifier))
        explicit_bzero(&secrets->client_keys, sizeof secrets->client_keys);
    if (secrets && are_verifiers_equal(&secrets->password_keys.verifier, &keys->verifier))
        clear_password_keys(secrets);
    pthread_mutex_unlock(&store->mutex);
}

void credential_store_get_role_status(struct credential_store *store, const char *role,
                                      struct role_status *status)
{
    pthread_mutex_lock(&store->mutex);
    const struct role_record *record = find_role(store, role);
    *status = (struct role_status){
        .is_current = clock_now() < store->poll_expires_at,
        .exists = record && record->poll_number == store->poll_number,
        .is_barred = record && is_barred(record),
        .is_expired = record && record->is_expired,
        .has_passfile_entry = find_password(store, role),
        .has_any_scram_verifier = store->has_any_scram_verifier,
        .has_any_passfile_entry = store->has_any_passfile_entry,
        .configuration_hash = store->configuration_hash,
        .server_version = store->server_version,
    };
    if (record && record->method_configuration_hash == store->configuration_hash)
        status->method = record->method;
    if (status->exists && record->secrets) {
        status->verifier_method = record->secrets->verifier_method;
        status->scram_verifier = record->secrets->scram_verifier;
        status->md5_verifier = record->secrets->md5_verifier;
    }
    pthread_mutex_unlock(&store->mutex);
}

void credential_store_record_method(struct credential_store *store, const char *role,
                                    enum auth_method method, uint64_t configuration_hash)
{
    pthread_mutex_lock(&store->mutex);
    struct role_record *record = find_or_add_role(store, role);
    if (record->method != method &&
        (record->method != AUTH_METHOD_UNKNOWN || method == AUTH_METHOD_NONE))
        advance_generation(store, record);
    record->method = method;
    record->method_configuration_hash = configuration_hash;
    pthread_mutex_unlock(&store->mutex);
}

void credential_store_record_keys(struct credential_store *store, const char *role,
                                  const struct scram_keys *keys)
{
    pthread_mutex_lock(&store->mutex);
    struct role_record *record = find_or_add_role(store, role);
    struct role_secrets *secrets = find_or_add_secrets(record);
    if (!are_verifiers_equal(&secrets->client_keys.verifier, &keys->verifier)) {
        secrets->client_keys = *keys;
        advance_generation(store, record);
    }
    pthread_mutex_unlock(&store->mutex);
}

void credential_store_record_proof(struct credential_store *store, const char *role,
                                   const struct scram_salt *salt, struct bytes auth_message,
                                   const unsigned char proof[SCRAM_KEY_SIZE])
{
    pthread_mutex_lock(&store->mutex);
    struct role_record *record = find_or_add_role(store, role);
    struct role_secrets *secrets = find_or_add_secrets(record);
    /* Without a verifier, a new salt is the only sign of a changed password. */
    if (secrets->last_relayed_salt.size > 0 && secrets->verifier_method == AUTH_METHOD_UNKNOWN &&
        !scram_salt_equal(&secrets->last_relayed_salt, salt))
        advance_generation(store, record);
    secrets->last_relayed_salt = *salt;
    clear_pending_proof(&secrets->pending);
    secrets->pending.auth_message = memory_copy(auth_message.data, auth_message.size);
    secrets->pending.auth_message_size = auth_message.size;
    memcpy(secrets->pending.proof, proof, SCRAM_KEY_SIZE);
    resolve_pending_proof(store, record);
    pthread_mutex_unlock(&store->mutex);
}
