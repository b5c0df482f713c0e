/* Checks whether PostgreSQL accepts connections, so that clients can be relayed. The result does
 * not depend on whether Seawall's own login succeeds. */
#pragma once

#include "admin/daemon_handle.h"

struct health_check;

/* Call both on the main thread. The check runs until the process exits. */
struct health_check *health_check_start(const struct daemon_handle *daemon);
bool health_check_can_relay(const struct health_check *check);
