#include "frontend/startup_packet.h"

#include "base/memory.h"
#include "protocol/codec.h"
#include "protocol/message_types.h"

#include <strings.h>

constexpr size_t MAX_NAME_LENGTH = 63;

static void set_name(char **name, struct bytes value)
{
    free(*name);
    *name = memory_copy(value.data, value.size < MAX_NAME_LENGTH ? value.size : MAX_NAME_LENGTH);
}

/* PostgreSQL accepts any unambiguous prefix of these words. */
static bool is_false(struct bytes value)
{
    static const char *const words[] = {"false", "no", "off", "0"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strncasecmp(value.data, words[i], value.size) == 0)
            return true;
    }
    return false;
}

static void add_parameter(struct startup_packet *startup, const char *name, const char *value)
{
    wire_add_string(&startup->parameters, name);
    wire_add_string(&startup->parameters, value);
}

static void parse_parameter(struct startup_packet *startup, struct bytes name, struct bytes value)
{
    if (strncmp(name.data, "_pq_.", strlen("_pq_.")) == 0) {
        wire_add_string(&startup->extensions, name.data);
        startup->extension_count++;
        return;
    }
    add_parameter(startup, name.data, value.data);
    if (bytes_equal_string(name, "user"))
        set_name(&startup->user, value);
    else if (bytes_equal_string(name, "database"))
        set_name(&startup->database, value);
    else if (bytes_equal_string(name, "replication"))
        startup->is_replication |= !is_false(value);
}

const char *startup_packet_parse(struct startup_packet *startup, uint32_t version,
                                 struct bytes pairs)
{
    *startup = (struct startup_packet){.requested_version = version,
                                       .negotiated_version =
                                           version < PROTOCOL_3_2 ? version : PROTOCOL_3_2};
    struct cursor cursor = cursor_from_bytes(pairs);
    for (struct bytes name; (name = cursor_read_string(&cursor)).size > 0;)
        parse_parameter(startup, name, cursor_read_string(&cursor));
    if (!cursor_is_finished(&cursor))
        return "invalid startup packet layout: expected terminator as last byte";
    if (!startup->user || !*startup->user)
        return "no PostgreSQL user name specified in startup packet";
    if (!startup->database || !*startup->database)
        set_name(&startup->database, bytes_from_string(startup->user));
    return nullptr;
}

void startup_packet_free(struct startup_packet *startup)
{
    free(startup->user);
    free(startup->database);
    buffer_free(&startup->parameters);
    buffer_free(&startup->extensions);
}

void startup_packet_redirect(struct startup_packet *startup, const char *database)
{
    startup->is_replication = false;
    buffer_clear(&startup->parameters);
    add_parameter(startup, "user", startup->user);
    add_parameter(startup, "database", database);
}

void startup_packet_write(const struct startup_packet *startup, struct buffer *out)
{
    wire_add_u32(out, STARTUP_HEADER_SIZE + buffer_size(&startup->parameters) + 1);
    wire_add_u32(out, startup->negotiated_version);
    buffer_add_bytes(out, buffer_bytes(&startup->parameters));
    buffer_add_byte(out, '\0');
}

void startup_packet_write_negotiation(const struct startup_packet *startup, struct buffer *out)
{
    if (startup->negotiated_version == startup->requested_version && startup->extension_count == 0)
        return;
    size_t length_offset = wire_begin_message(out, PqMsg_NegotiateProtocolVersion);
    wire_add_u32(out, startup->negotiated_version);
    wire_add_u32(out, startup->extension_count);
    buffer_add_bytes(out, buffer_bytes(&startup->extensions));
    wire_end_message(out, length_offset);
}
