/* The roles whose login for loads PostgreSQL has just refused. Their loads fail at once for a
 * while, so that they neither flood the server's log nor take connections from other roles. */
#pragma once

#include "base/backoff.h"
#include "base/map.h"
#include "postgres/credential_store.h"

/* The owner sets `credentials` and zeroes the rest. */
struct login_backoff {
    struct credential_store *credentials;
    struct map roles;
};

/* Logs the first refusal of a series. */
void login_backoff_record_refusal(struct login_backoff *backoff, const char *role,
                                  const char *reason);
void login_backoff_record_success(struct login_backoff *backoff, const char *role);
/* A change of the role's credentials ends its backoff. */
bool login_backoff_is_active(const struct login_backoff *backoff, const char *role);
