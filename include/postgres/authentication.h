/* The parts of PostgreSQL's authentication protocol that its client and server sides share. */
#pragma once

#include "protocol/codec.h"

/* The first field of an AuthenticationRequest, named as in PostgreSQL's libpq/protocol.h. */
enum auth_request : uint32_t {
    AUTH_REQ_OK = 0,
    AUTH_REQ_PASSWORD = 3,
    AUTH_REQ_MD5 = 5,
    AUTH_REQ_SASL = 10,
    AUTH_REQ_SASL_CONT = 11,
    AUTH_REQ_SASL_FIN = 12,
};

/* How PostgreSQL authenticates a role. */
enum auth_method {
    AUTH_METHOD_UNKNOWN,
    AUTH_METHOD_NONE, /* trust, peer or ident */
    AUTH_METHOD_SCRAM,
    AUTH_METHOD_MD5,
    AUTH_METHOD_OTHER,
};

constexpr size_t MD5_SALT_SIZE = 4;

/* "md5" and 32 hexadecimal digits: a verifier, or the response to a salt. */
struct md5_hash {
    char text[36];
};

/* Returns the method that begins with `first_request`. */
enum auth_method authentication_get_method(enum auth_request first_request);
/* Like wire_peek, but a message of more than 64 kB is malformed. */
enum wire_peek_status authentication_peek_message(const struct buffer *input,
                                                  struct message *message);
/* Whether the list in an AuthenticationSASL message contains `mechanism`. */
bool authentication_has_mechanism(struct bytes mechanisms, const char *mechanism);

/* Each returns false if OpenSSL provides no MD5, as in FIPS mode. */
bool md5_compute_verifier(const char *password, const char *role, struct md5_hash *verifier);
bool md5_compute_response(const struct md5_hash *verifier, struct bytes salt,
                          struct md5_hash *response);

/* Wipes and frees a string. Accepts nullptr. */
void secret_free(char *secret);
