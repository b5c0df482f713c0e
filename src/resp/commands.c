/* One function per command, followed by the command table. */
#include "resp/commands.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/string_set.h"
#include "config/text.h"
#include "net/buffer_pool.h"
#include "protocol/resp.h"

#include <ctype.h>

/* Clients select their handshake by this version. */
#define REDIS_VERSION "7.0.0"
#define WRITE_COMMANDS                                                                             \
    " append copy decr decrby expire expireat flushall flushdb getdel getex getset hdel hincrby"   \
    " hmset hset hsetnx incr incrby incrbyfloat lpop lpush mset msetnx persist pexpire pexpireat"  \
    " psetex rename renamenx restore rpop rpush sadd set setbit setex setnx setrange srem xadd"    \
    " zadd zincrby zrem "

constexpr int MAX_AUTH_FAILURES = 3;
constexpr size_t MAX_CLIENT_NAME_SIZE = 256;
constexpr size_t MAX_REPLY_SIZE = 64 << 20;

struct resp_command_spec {
    const char *name;
    /* Returns true once the reply is complete. */
    bool (*run_step)(struct resp_client *client);
    size_t min_arguments; /* including the command name */
    size_t max_arguments;
    bool allowed_before_auth;
    bool reads_keys; /* its keys can be prefetched */
};

static struct bytes get_argument(const struct resp_client *client, size_t index)
{
    return resp_get_argument(&client->command, &client->stream->in, index);
}

static bool reply_raw(struct resp_client *client, const char *text)
{
    buffer_add_text(&client->stream->out, text);
    return true;
}

static bool reply_bulk(struct resp_client *client, struct bytes value)
{
    wire_add_resp_bulk(&client->stream->out, value);
    return true;
}

static bool reply_number(struct resp_client *client, char type, size_t number)
{
    wire_add_resp_number(&client->stream->out, type, number);
    return true;
}

static bool reply_error(struct resp_client *client, const char *error)
{
    resp_add_error(&client->stream->out, "%s", error);
    return true;
}

static const char *get_null_reply(const struct resp_client *client)
{
    return client->resp3 ? "_\r\n" : "$-1\r\n";
}

static size_t count_keys(const struct resp_client *client)
{
    return client->command.count - 1;
}

static bool read_next_key(struct resp_client *client, struct key_lookup_result *rows)
{
    if (!key_lookup_read(client->key_lookup, &client->cache_client,
                         get_argument(client, client->processed_key_count + 1), rows)) {
        client->state = CLIENT_AWAITING_CACHE;
        return false;
    }
    client->processed_key_count++;
    return true;
}

static void add_value(const struct resp_client *client, struct buffer *out,
                      const struct key_lookup_result *rows)
{
    if (rows->entry->row_count > 0)
        key_lookup_add_json(out, rows);
    else
        buffer_add_text(out, get_null_reply(client));
}

static bool run_get(struct resp_client *client)
{
    struct key_lookup_result rows;
    if (!read_next_key(client, &rows))
        return false;
    if (rows.error)
        return reply_error(client, rows.error);
    add_value(client, &client->stream->out, &rows);
    return true;
}

/* An error for one key replaces the whole reply, because many clients would treat an error inside
 * an array as a value. */
static bool run_mget(struct resp_client *client)
{
    struct key_lookup_result rows;
    if (!read_next_key(client, &rows))
        return false;
    if (rows.error)
        return reply_error(client, rows.error);
    buffer_pool_acquire(&client->mget_reply);
    add_value(client, &client->mget_reply, &rows);
    if (buffer_size(&client->mget_reply) > MAX_REPLY_SIZE)
        return reply_error(client, "ERR the reply would be larger than 64MB; ask for fewer keys");
    if (client->processed_key_count < count_keys(client))
        return false;
    reply_number(client, '*', count_keys(client));
    buffer_add_bytes(&client->stream->out, buffer_bytes(&client->mget_reply));
    return true;
}

static bool run_exists(struct resp_client *client)
{
    struct key_lookup_result rows;
    if (!read_next_key(client, &rows))
        return false;
    if (rows.error)
        return reply_error(client, rows.error);
    client->found_key_count += rows.entry->row_count > 0;
    return client->processed_key_count == count_keys(client) &&
           reply_number(client, ':', client->found_key_count);
}

/* Makes two passes over the keys, so that all are validated before the first is purged. */
static bool run_del(struct resp_client *client)
{
    size_t count = count_keys(client);
    size_t step = client->processed_key_count++;
    const char *error = key_lookup_purge(client->key_lookup, client->cache_client.thread->database,
                                         get_argument(client, step % count + 1), step >= count);
    if (error)
        return reply_error(client, error);
    return client->processed_key_count == 2 * count && reply_number(client, ':', count);
}

/* Replies with an error and returns false if `user` or `password` is wrong. */
static bool authenticate(struct resp_client *client, struct bytes user, struct bytes password)
{
    if (resp_password_matches(client->password, password) && bytes_equal_string(user, "default")) {
        if (!client->authenticated)
            event_del(client->deadline);
        return client->authenticated = true;
    }
    log_info("Redis client %s: no login: wrong password or user", client->address);
    reply_error(client, "WRONGPASS invalid username-password pair; the only user is default");
    if (++client->auth_failure_count == MAX_AUTH_FAILURES)
        resp_client_begin_close(client, "too many wrong passwords");
    return false;
}

static bool run_auth(struct resp_client *client)
{
    size_t last = client->command.count - 1;
    struct bytes user = last == 2 ? get_argument(client, 1) : bytes_from_string("default");
    return !authenticate(client, user, get_argument(client, last)) || reply_raw(client, "+OK\r\n");
}

/* Replies with an error and returns false if `name` is invalid. */
static bool set_name(struct resp_client *client, struct bytes name)
{
    bool valid = name.size <= MAX_CLIENT_NAME_SIZE;
    for (size_t i = 0; valid && i < name.size; i++)
        valid = isgraph((unsigned char)name.data[i]);
    if (!valid)
        return !reply_error(client, "ERR a client name is at most 256 visible ASCII characters");
    free(client->name);
    client->name = name.size > 0 ? memory_copy(name.data, name.size) : nullptr;
    return true;
}

static bool reply_hello(struct resp_client *client)
{
    reply_raw(client, client->resp3 ? "%7\r\n" : "*14\r\n");
    static const char *const leading_fields[] = {"server", "seawall", "version", REDIS_VERSION,
                                                 "proto"};
    for (size_t i = 0; i < COUNT_OF(leading_fields); i++)
        reply_bulk(client, bytes_from_string(leading_fields[i]));
    reply_number(client, ':', client->resp3 ? 3 : 2);
    reply_bulk(client, bytes_from_string("id"));
    reply_number(client, ':', client->id);
    static const char *const trailing_fields[] = {"mode", "standalone", "role", "master",
                                                  "modules"};
    for (size_t i = 0; i < COUNT_OF(trailing_fields); i++)
        reply_bulk(client, bytes_from_string(trailing_fields[i]));
    return reply_number(client, '*', 0);
}

static bool run_hello(struct resp_client *client)
{
    size_t count = client->command.count;
    if (count > 1 && !text_equals_ignore_case(get_argument(client, 1), "2") &&
        !text_equals_ignore_case(get_argument(client, 1), "3"))
        return reply_error(client, "NOPROTO unsupported protocol version");
    size_t password_index = 0;
    size_t name_index = 0;
    for (size_t i = 2; i < count; i++) {
        if (text_equals_ignore_case(get_argument(client, i), "auth") && i + 2 < count)
            password_index = i += 2;
        else if (text_equals_ignore_case(get_argument(client, i), "setname") && i + 1 < count)
            name_index = ++i;
        else
            return reply_error(client, "ERR syntax error in HELLO");
    }
    if (password_index > 0 && !authenticate(client, get_argument(client, password_index - 1),
                                            get_argument(client, password_index)))
        return true;
    if (!client->authenticated)
        return reply_error(client, "NOAUTH send AUTH first, or HELLO 3 AUTH default PASSWORD");
    if (name_index > 0 && !set_name(client, get_argument(client, name_index)))
        return true;
    if (count > 1)
        client->resp3 = text_equals_ignore_case(get_argument(client, 1), "3");
    return reply_hello(client);
}

static bool run_client(struct resp_client *client)
{
    size_t count = client->command.count;
    if (count == 3 && text_equals_ignore_case(get_argument(client, 1), "setname"))
        return !set_name(client, get_argument(client, 2)) || reply_raw(client, "+OK\r\n");
    if (count == 2 && text_equals_ignore_case(get_argument(client, 1), "getname"))
        return client->name ? reply_bulk(client, bytes_from_string(client->name))
                            : reply_raw(client, get_null_reply(client));
    if (count == 2 && text_equals_ignore_case(get_argument(client, 1), "id"))
        return reply_number(client, ':', client->id);
    if (count == 4 && text_equals_ignore_case(get_argument(client, 1), "setinfo"))
        return reply_raw(client, "+OK\r\n");
    return reply_error(client,
                       "ERR unknown subcommand: CLIENT takes SETNAME, GETNAME, ID or SETINFO");
}

/* Clients use COMMAND for hints and routing, and accept an empty reply. */
static bool run_command(struct resp_client *client)
{
    if (client->command.count > 1 && text_equals_ignore_case(get_argument(client, 1), "count"))
        return reply_number(client, ':', 0);
    bool is_map = client->resp3 && client->command.count > 1 &&
                  text_equals_ignore_case(get_argument(client, 1), "docs");
    return reply_number(client, is_map ? '%' : '*', 0);
}

static bool run_info(struct resp_client *client)
{
    return reply_bulk(client,
                      bytes_from_string("# Server\r\nserver_name:seawall\r\n"
                                        "redis_version:" REDIS_VERSION "\r\n"
                                        "redis_mode:standalone\r\nloading:0\r\nrole:master\r\n"));
}

static bool run_select(struct resp_client *client)
{
    return text_equals_ignore_case(get_argument(client, 1), "0")
               ? reply_raw(client, "+OK\r\n")
               : reply_error(client, "ERR DB index is out of range: there is only 0");
}

static bool run_ping(struct resp_client *client)
{
    return client->command.count == 2 ? reply_bulk(client, get_argument(client, 1))
                                      : reply_raw(client, "+PONG\r\n");
}

static bool run_quit(struct resp_client *client)
{
    resp_client_begin_close(client, "it sent QUIT");
    return reply_raw(client, "+OK\r\n");
}

static bool reject_transaction(struct resp_client *client)
{
    return reply_error(client,
                       "ERR Seawall has no MULTI: use a pipeline without a transaction, or MGET");
}

static const struct resp_command_spec command_specs[] = {
    {"get", run_get, 2, 2, .reads_keys = true},
    {"mget", run_mget, 2, SIZE_MAX, .reads_keys = true},
    {"exists", run_exists, 2, SIZE_MAX, .reads_keys = true},
    {"del", run_del, 2, .max_arguments = SIZE_MAX},
    {"unlink", run_del, 2, .max_arguments = SIZE_MAX},
    {"ping", run_ping, 1, .max_arguments = 2},
    {"echo", run_ping, 2, .max_arguments = 2},
    {"auth", run_auth, 2, 3, .allowed_before_auth = true},
    {"hello", run_hello, 1, SIZE_MAX, .allowed_before_auth = true},
    {"quit", run_quit, 1, SIZE_MAX, .allowed_before_auth = true},
    {"client", run_client, 2, .max_arguments = SIZE_MAX},
    {"command", run_command, 1, .max_arguments = SIZE_MAX},
    {"info", run_info, 1, .max_arguments = SIZE_MAX},
    {"select", run_select, 2, .max_arguments = 2},
    {"multi", reject_transaction, 1, .max_arguments = SIZE_MAX},
    {"exec", reject_transaction, 1, .max_arguments = SIZE_MAX},
    {"watch", reject_transaction, 1, .max_arguments = SIZE_MAX},
};

static const struct resp_command_spec *find_command_spec(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(command_specs); i++)
        if (text_equals_ignore_case(name, command_specs[i].name))
            return &command_specs[i];
    return nullptr;
}

bool resp_command_reads_keys(struct bytes name)
{
    const struct resp_command_spec *spec = find_command_spec(name);
    return spec && spec->reads_keys;
}

/* A write gets ERR instead of READONLY, which would make clients reconnect and retry. */
static bool reject_unknown_command(struct resp_client *client)
{
    struct bytes argument = get_argument(client, 0);
    char name[16] = "";
    for (size_t i = 0; i < argument.size && i + 1 < sizeof name; i++)
        name[i] = (char)tolower((unsigned char)argument.data[i]);
    if (string_set_contains(WRITE_COMMANDS, name))
        return reply_error(client, "ERR Seawall only reads by key: writes go to PostgreSQL");
    resp_add_error(&client->stream->out, "ERR unknown command '%.*s'", RESP_TRUNCATED(argument));
    return true;
}

bool resp_execute_step(struct resp_client *client)
{
    if (!client->spec)
        client->spec = find_command_spec(get_argument(client, 0));
    const struct resp_command_spec *spec = client->spec;
    if (!client->authenticated && !(spec && spec->allowed_before_auth))
        return reply_error(client, "NOAUTH Authentication required.");
    if (!spec)
        return reject_unknown_command(client);
    if (client->command.count >= spec->min_arguments &&
        client->command.count <= spec->max_arguments)
        return spec->run_step(client);
    resp_add_error(&client->stream->out, "ERR wrong number of arguments for '%s' command",
                   spec->name);
    return true;
}
