/* The client_misses rate limit and the ban list, by numeric client address. Thread-safe. */
#pragma once

#include "config/config.h"

struct client_limiter;

typedef void ban_visitor(void *context, const char *address, int64_t remaining_time);

struct client_limiter *client_limiter_new();
/* Counts a miss or an absent key. Returns false if the client has exceeded client_misses. */
bool client_limiter_record_miss(struct client_limiter *limiter, const char *address,
                                const struct prefix *prefix);
bool client_limiter_is_banned(const struct client_limiter *limiter, const char *address);
/* A `duration` of 0 lifts the ban. Returns false if too many addresses are banned. */
bool client_limiter_ban(struct client_limiter *limiter, const char *address, int64_t duration);
void client_limiter_for_each_ban(struct client_limiter *limiter, ban_visitor *visit, void *context);
