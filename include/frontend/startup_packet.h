/* Parses a client's startup packet, and builds the one that is sent to PostgreSQL. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

constexpr size_t STARTUP_HEADER_SIZE = 8;      /* a length and a version or request code */
constexpr size_t MAX_STARTUP_SIZE = 10000 + 4; /* PostgreSQL's own limit */
constexpr uint32_t PROTOCOL_3_0 = 3 << 16;
/* The newest supported version. It differs from 3.0 only in its longer cancel keys. */
constexpr uint32_t PROTOCOL_3_2 = PROTOCOL_3_0 + 2;

struct startup_packet {
    uint32_t requested_version;
    uint32_t negotiated_version;
    char *user; /* truncated as PostgreSQL truncates it, and so is `database` */
    char *database;
    bool is_replication;
    struct buffer parameters; /* the names and values to send to PostgreSQL */
    struct buffer extensions; /* the names that start with "_pq_.", which are not sent */
    uint32_t extension_count;
};

/* `pairs` is the part after the version. Returns an error message or nullptr. In both cases the
 * caller frees `startup`. */
const char *startup_packet_parse(struct startup_packet *startup, uint32_t version,
                                 struct bytes pairs);
void startup_packet_free(struct startup_packet *startup);
/* Replaces the parameters by the user name and `database`. */
void startup_packet_redirect(struct startup_packet *startup, const char *database);
void startup_packet_write(const struct startup_packet *startup, struct buffer *out);
/* Appends NegotiateProtocolVersion if the client requested an unsupported version or extension. */
void startup_packet_write_negotiation(const struct startup_packet *startup, struct buffer *out);
