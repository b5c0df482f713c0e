/* The state of one login, shared by login.c and the modules that implement its phases. */
#pragma once

#include "frontend/login.h"
#include "frontend/scram_server.h"
#include "frontend/startup_packet.h"
#include "postgres/role_login.h"

enum login_state {
    LOGIN_READING_STARTUP, /* until the startup packet or CancelRequest is complete */
    LOGIN_REFRESH_DUE,     /* login.c is to request a poll of the roles */
    LOGIN_REFRESHING,
    LOGIN_CONNECT_DUE, /* login.c is to open a connection to PostgreSQL */
    LOGIN_CONNECTING,
    LOGIN_FORWARDING_CANCEL, /* until PostgreSQL closes the connection, having acted on it */

    /* auth_passthrough.c */
    LOGIN_AWAITING_FIRST_REPLY,
    LOGIN_AWAITING_SERVER,
    LOGIN_AWAITING_RESPONSE, /* of the client, to PostgreSQL's challenge */
    LOGIN_AWAITING_READY,    /* console only: PostgreSQL makes more checks after AuthenticationOk */

    /* scram_bridge.c */
    LOGIN_AWAITING_SCRAM_CHALLENGE,
    LOGIN_CHECKING_PASSFILE,
    LOGIN_AWAITING_PASSWORD, /* of the client, in cleartext */
    LOGIN_DERIVING_KEYS,     /* on another thread */
    LOGIN_AWAITING_SCRAM_FINAL,
    LOGIN_AWAITING_REFUSAL,

    /* client_challenge.c */
    LOGIN_AWAITING_SASL_INITIAL_RESPONSE,
    LOGIN_AWAITING_SASL_PROOF,
    LOGIN_AWAITING_MD5_RESPONSE,
    LOGIN_VERIFIED,
    LOGIN_WRONG_PASSWORD,

    LOGIN_ACCEPTED,
    LOGIN_CLOSED,
};

struct login {
    enum login_state state; /* changed only by login_set_state */
    struct event_loop *loop;
    const struct database *database;
    struct login_settings *settings;
    const struct login_handler *handler;
    void *owner;
    /* Continues the login after an asynchronous step. May free it. */
    void (*resume)(void *login);
    struct event *timeout_timer;

    struct socket_address peer;
    struct stream *client;
    struct event *first_byte_event;
    bool is_over_limit;
    bool has_requested_tls;
    bool has_requested_gss;
    struct startup_packet startup;
    struct buffer cancel_request; /* empty unless the client sent one */
    char *label;
    bool is_console;
    bool is_console_admin;

    /* Whether this is an ordinary login to the cached database. Only those use its credential
     * store. */
    bool uses_credential_store;
    struct credential_refresh *refresh;
    struct role_status role; /* zeroed unless `uses_credential_store` */
    enum auth_method method;
    bool has_sent_negotiation;
    bool has_sent_credentials;

    struct connector *connector;
    bool use_fallback_sslmode;
    struct role_login *role_login;
    struct stream *server;

    /* A relayed SCRAM exchange. */
    bool must_relay;
    struct scram_transcript transcript;
    bool has_relayed_proof;

    /* Seawall's own exchange with the client. */
    struct scram_server scram_server;
    char md5_salt[MD5_SALT_SIZE];
    struct scram_keys keys; /* the client's; zeroed until they are known */

    /* Seawall's own exchange with PostgreSQL. */
    struct scram *scram;
    struct key_derivation *derivation;
    bool has_checked_passfile;
    struct stream *passfile_check_stream;
};

void login_set_state(struct login *login, enum login_state state);
/* Sends NegotiateProtocolVersion before the first request, if it is needed. */
void login_send_auth_request(struct login *login, enum auth_request request, struct bytes data);
/* Takes ownership of `server`. Refuses the login and returns false if the client must use TLS. */
bool login_attach_server(struct login *login, struct stream *server);

/* These finish the login. They free nothing: login.c does so when the event returns. */
void login_accept(struct login *login);
/* Sends a FATAL error to the client and logs it. `hint` may be nullptr. */
[[gnu::format(printf, 4, 5)]] void login_refuse(struct login *login, const char *sqlstate,
                                                const char *hint, const char *format, ...);
void login_refuse_password(struct login *login);
/* `error` is from the connector. */
void login_refuse_unreachable(struct login *login, const char *error);
/* `body` is that of PostgreSQL's ErrorResponse. */
void login_forward_error(struct login *login, struct bytes body);
void login_report_role_login_failure(struct login *login, const struct role_login_result *result);
/* Logs `reason` and sends nothing. */
void login_close(struct login *login, const char *reason);

static inline bool login_is_finished(const struct login *login)
{
    return login->state == LOGIN_ACCEPTED || login->state == LOGIN_CLOSED;
}

static inline bool login_is_cancel_request(const struct login *login)
{
    return buffer_size(&login->cancel_request) > 0;
}
