/* Connecting and accepting sockets, with the options that every connection gets. */
#pragma once

#include "base/socket_address.h"

#include <sys/types.h>

/* Sets the TCP options of an accepted socket and returns the peer's address. If getpeername fails,
 * the address has family AF_UNSPEC, which matches no `allow` network. */
struct socket_address socket_setup_accepted(int socket);
/* Starts a non-blocking connect. Returns the socket, or -1 with errno set. */
[[nodiscard]] int socket_connect(const struct socket_address *address);
/* Gets the user id of a Unix socket's peer. Returns false for any other socket. */
bool socket_get_peer_user(int socket, uid_t *user_id);
