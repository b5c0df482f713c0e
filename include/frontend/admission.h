/* Decides from a peer's address whether it may connect, and whether it must use TLS. */
#pragma once

#include "config/config.h"
#include "net/socket.h"
#include "postgres/primary_address.h"

/* Applies the `allow` and `deny` options. */
bool admission_allows_peer(const struct config *config, const struct socket_address *peer);
/* True if `peer` is not local and Seawall's own connections to PostgreSQL use TLS. */
bool admission_requires_tls(struct primary_tracker *primary, const struct socket_address *peer);
