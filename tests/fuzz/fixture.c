#include "fixture.h"

#include "base/epoch.h"
#include "base/log.h"
#include "base/memory.h"
#include "catalog/catalog_load.h"
#include "protocol/codec.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

int LLVMFuzzerInitialize(int *count, char ***arguments);

static const char CONFIG_TEXT[] =
    "[seawall]\npostgres = host=127.0.0.1 user=seawall\nroles = app\n"
    "[resp]\nlisten = 127.0.0.1:6380\npassword = secret\nrole = app\n"
    "[prefix product]\ntable = products\nkey = id\njoins = stock\n"
    "[prefix stock]\ntable = stock\nkey = warehouse, sku\n"
    "consistency = strict\nkey_max_length = 200\n"
    "[prefix token]\ntable = products\nkey = token\ncolumns = id, name\n"
    "fallback = row\nfallback_row = {\"id\": 1}\n"
    "[prefix named]\ntable = products\nkey = name\n"
    "[prefix any]\ntable = stock\nconsistency = until_expiry\n";

#define JSON(...) #__VA_ARGS__
/* A result of catalog.sql, without the members that no target reads. */
// clang-format off
static const char CATALOG_JSON[] = JSON({
    "system": "1/1", "database": "shop", "encoding": "UTF8", "roles": ["app"],
    "configured_tables": [100, 200, 200, 100, 100, 200],
    "tables": [
        {"oid": 100, "schema": "public", "name": "products", "publication_fingerprint": "",
         "storage_version": "", "underlying_relations": [100, 101],
         "parents": [100], "child_count": 1, "unique_keys": [["id"], ["token"]], "columns": [
            {"name": "id", "type": 23, "key_type": 23, "class": "plain",
             "select_roles": ["app"]},
            {"name": "name", "type": 25, "key_type": 25, "class": "plain",
             "select_roles": ["app"]},
            {"name": "token", "type": 2950, "key_type": 2950, "class": "plain",
             "select_roles": ["app"]},
            {"name": "added", "type": 1184, "key_type": 1184, "class": "time",
             "select_roles": ["app"]},
            {"name": "mood", "type": 20000, "key_type": 20000, "class": "plain",
             "select_roles": ["app"]},
            {"name": "mail", "type": 20002, "key_type": 20002, "class": "output_only",
             "select_roles": ["app"]}]},
        {"oid": 200, "schema": "public", "name": "stock", "publication_fingerprint": "",
         "storage_version": "", "underlying_relations": [200],
         "unique_keys": [["warehouse", "sku"]], "columns": [
            {"name": "warehouse", "type": 21, "key_type": 21, "class": "plain",
             "select_roles": ["app"]},
            {"name": "sku", "type": 1043, "key_type": 1043, "class": "plain",
             "select_roles": ["app"]}]}],
    "enums": [{"oid": 20000, "array": 20001, "schema": "public", "name": "mood"}],
    "shadowing_names": [["relation", "public", "products"], ["relation", "public", "stock"],
                        ["type", "public", "mood"], ["routine", "public", "upper"]],
    "relations": {"products": true, "stock": true, "report": false},
    "routines": {"=": true, "count": true, "lower": true, "set_config": false},
    "row_functions": ["label"]});
static const char CONTEXT_JSON[] = JSON({
    "server": "fuzz", "encoding": "UTF8", "path": ["pg_catalog", "public"], "temporary": ["scrap"],
    "isolation": "read committed", "messages": "notice", "conforming": "on",
    "settings": {"role": "app", "client_encoding": "UTF8", "gin_fuzzy_search_limit": "0"}});
// clang-format on

static constexpr size_t LOCAL_MEMORY = 1 << 20;

struct fixture fixture;

static void finish_rows_epoch(void *barriers)
{
    barriers_finish_epoch(barriers, BARRIER_ROWS);
}

static void finish_catalog_epoch(void *barriers)
{
    barriers_finish_epoch(barriers, BARRIER_CATALOG);
}

/* Every table is tracked, and every barrier epoch finishes as soon as it begins. */
static void start_invalidation(struct event_loop *loop)
{
    struct barrier_set *barriers = &fixture.invalidation.barriers;
    fixture.invalidation.loop = loop;
    barriers_init(barriers, loop);
    barriers_set_runner(barriers, BARRIER_ROWS, finish_rows_epoch, barriers);
    barriers_set_runner(barriers, BARRIER_CATALOG, finish_catalog_epoch, barriers);
    fixture_renew_catalog();
    state_publisher_start_stream(&fixture.invalidation.publisher);
    database_state_start_tracking(fixture_get_state(), 0);
}

int LLVMFuzzerInitialize(int *, char ***)
{
    char *error = nullptr;
    log_set_level(LOG_LEVEL_ERROR);
    fixture.config = stub_load_config(bytes_from_string(CONFIG_TEXT), &error);
    if (!fixture.config)
        log_error("%s", error);
    assert(fixture.config);
    fixture.login_settings = login_settings_new(fixture.config, &error);
    fixture.context = session_context_intern(bytes_from_string(CONTEXT_JSON));
    assert(fixture.login_settings && fixture.context);

    struct event_loop *loop = event_loop_new("fuzz");
    start_invalidation(loop);
    fixture.database = database_new(fixture.config, &fixture.invalidation);
    local_cache_set_limit(fixture.database->shard->local_cache, LOCAL_MEMORY);
    fixture.worker.loop = loop;
    fixture.worker.cache_context = cache_thread_context_new(fixture.database, loop);
    fixture.proxy_worker.worker = &fixture.worker;
    return 0;
}

struct database_state *fixture_get_state()
{
    return invalidation_get_mutable_state(&fixture.invalidation);
}

void fixture_run_loop()
{
    event_base_loop(event_loop_get_base(fixture.worker.loop), EVLOOP_NONBLOCK);
}

void fixture_renew_catalog()
{
    state_publisher_set_catalog(&fixture.invalidation.publisher,
                                catalog_new(fixture.config, "fuzz", CATALOG_JSON), 0);
}

void fixture_reset()
{
    fixture_run_loop();
    assert(fixture.worker.client_count == 0);
    fixture.worker.is_draining = false;
    local_cache_set_limit(fixture.database->shard->local_cache, 0);
    local_cache_set_limit(fixture.database->shard->local_cache, LOCAL_MEMORY);
    epoch_collect();
}

struct script script_from_input(const uint8_t *data, size_t size)
{
    return (struct script){.rest = {(const char *)data, size}};
}

bool script_read_line(struct script *script)
{
    static struct buffer line;
    free((char *)script->data.data);
    script->data = (struct bytes){nullptr, 0};
    if (script->rest.size == 0)
        return false;
    const unsigned char *position = (const unsigned char *)script->rest.data;
    const unsigned char *end = position + script->rest.size;
    script->command = (char)*position++;
    for (buffer_clear(&line); position < end && *position != '\n'; position++) {
        bool is_escape = *position == '%' && end - position > 2 && isxdigit(position[1]) &&
                         isxdigit(position[2]);
        buffer_add_byte(
            &line,
            (char)(is_escape ? strtol((char[3]){(char)position[1], (char)position[2]}, nullptr, 16)
                             : *position));
        position += is_escape ? 2 : 0;
    }
    position += position < end;
    script->rest = (struct bytes){(const char *)position, end - position};
    struct bytes data = buffer_bytes(&line);
    char *copy = memory_resize(nullptr, data.size ? data.size : 1);
    script->data = (struct bytes){memcpy(copy, data.data, data.size), data.size};
    return true;
}

int peer_open(struct peer *peer)
{
    int sockets[2];
    int status = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets);
    assert(status == 0);
    *peer = (struct peer){.socket = sockets[0]};
    return sockets[1];
}

void peer_send(struct peer *peer, struct bytes data)
{
    if (peer->socket)
        send(peer->socket, data.data, data.size, MSG_NOSIGNAL);
}

void peer_send_message(struct peer *peer, struct bytes data)
{
    struct buffer message = {};
    struct cursor cursor = cursor_from_bytes(data);
    char type = cursor_read_byte(&cursor);
    wire_add_message(&message, type, cursor.rest);
    peer_send(peer, buffer_bytes(&message));
    buffer_free(&message);
}

bool peer_receive(struct peer *peer)
{
    constexpr size_t CHUNK_SIZE = 4096;
    size_t previous_size = buffer_size(&peer->received);
    ssize_t count;
    while ((count =
                recv(peer->socket, buffer_reserve(&peer->received, CHUNK_SIZE), CHUNK_SIZE, 0)) > 0)
        peer->received.end += count;
    peer->is_disconnected |= count == 0 || errno != EAGAIN;
    return buffer_size(&peer->received) > previous_size;
}

void peer_close(struct peer *peer)
{
    if (peer->socket)
        close(peer->socket);
    buffer_free(&peer->received);
    *peer = (struct peer){};
}
