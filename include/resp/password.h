/* The password of the Redis protocol frontend. A reload may replace it while workers check it. */
#pragma once

#include "base/hash.h"

#include <pthread.h>

struct resp_password {
    pthread_mutex_t lock;
    struct digest digest;
};

void resp_password_init(struct resp_password *password);
/* Both are thread-safe. */
void resp_password_set(struct resp_password *password, const char *text);
[[nodiscard]] bool resp_password_matches(struct resp_password *password, struct bytes candidate);
