#include "cache/database.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "postgres/passfile.h"

static constexpr int64_t CREDENTIAL_WARNING_INTERVAL = 600 * SECOND;
static constexpr int64_t RECENT_READ_PERIOD = SECOND;

struct database *database_new(const struct config *config, struct invalidation *invalidation)
{
    struct database *database = memory_new(sizeof *database);
    struct credential_store *credentials = credential_store_new();
    *database = (struct database){
        .credentials = credentials,
        .invalidation = invalidation,
        .shard = cache_shard_new(config, invalidation, credentials),
        .prefixes = prefix_registry_new(),
        .purges = purge_table_new(),
        .hot_keys = hot_key_detector_new(),
        .client_limiter = client_limiter_new(),
        .absent_keys = top_keys_new(),
        .refused_keys = top_keys_new(),
    };
    return database;
}

bool database_check_credentials(struct database *database, const char *login)
{
    if (credential_store_can_log_in(database->credentials, login))
        return true;
    _Atomic int64_t *warned_at =
        &database->credential_warning_times[hash_seeded(bytes_from_string(login)) %
                                            COUNT_OF(database->credential_warning_times)];
    int64_t now = clock_wall();
    if (now - *warned_at > CREDENTIAL_WARNING_INTERVAL) {
        *warned_at = now;
        struct buffer line = {};
        passfile_format_line(&line, login);
        log_warning(
            "role %s: its misses are relayed, because Seawall cannot log in as it. Run "
            "seawall setup as a superuser, or add this line to the passfile of postgres: %s",
            login, buffer_string(&line));
        buffer_free(&line);
    }
    return false;
}

/* Every hit calls this, so it writes only when the time is outdated, or the clock was set back. */
void database_record_read(struct database *database, int64_t now)
{
    int64_t age = now - database->last_read_at;
    if (age > RECENT_READ_PERIOD / 4 || age < -RECENT_READ_PERIOD)
        database->last_read_at = now;
}

bool database_has_recent_reads(const struct database *database)
{
    return clock_wall() - database->last_read_at < RECENT_READ_PERIOD;
}
