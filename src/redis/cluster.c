/*
 * Replicas are connected too, so that when a master fails there is a node to query and a ready
 * connection to its successor. The seed nodes from the URL are never removed, in case every other
 * address changes.
 */
#include "redis/cluster.h"

#include "base/clock.h"
#include "base/memory.h"
#include "redis/protocol.h"

constexpr int64_t HEALTHY_REFRESH_INTERVAL = 5 * SECOND;
constexpr int64_t DEGRADED_REFRESH_INTERVAL = 250 * MILLISECOND;
constexpr int64_t MIN_REFRESH_INTERVAL = 50 * MILLISECOND;
/* A node that is receiving its first slot appears in redirects before it is in any slot map. */
constexpr int64_t UNLISTED_MEMBER_TTL = 10 * SECOND;

struct member {
    struct redis_node *node;
    bool is_seed;
    bool is_master;
    int64_t last_listed_at; /* in a slot map or a redirect */
};

struct redis_cluster {
    const struct redis_options *options;
    void (*changed)(void *owner);
    void *owner;
    struct member *members;
    size_t member_count;
    struct redis_node *masters[REDIS_SLOT_COUNT];

    struct event *timer;
    int64_t queried_at;
    struct redis_node *queried_node; /* set while CLUSTER SLOTS is pending */
    size_t next_member_index;
    bool needs_refresh; /* a node or a slot changed since the last CLUSTER SLOTS */
};

struct redis_node *redis_cluster_get_master(const struct redis_cluster *cluster, unsigned slot)
{
    return cluster->masters[slot];
}

struct redis_node *redis_cluster_find_ready_master(const struct redis_cluster *cluster)
{
    for (size_t i = 0; i < cluster->member_count; i++) {
        if (cluster->members[i].is_master && redis_node_is_ready(cluster->members[i].node))
            return cluster->members[i].node;
    }
    return nullptr;
}

static bool are_all_slots_served(const struct redis_cluster *cluster)
{
    for (size_t slot = 0; slot < REDIS_SLOT_COUNT; slot++) {
        if (!redis_node_is_ready(cluster->masters[slot]))
            return false;
    }
    return true;
}

static void schedule_refresh(struct redis_cluster *cluster)
{
    if (!cluster->needs_refresh && !cluster->queried_node)
        timer_set(cluster->timer, cluster->queried_at + MIN_REFRESH_INTERVAL - clock_now());
    cluster->needs_refresh = true;
}

static void on_node_changed(void *owner)
{
    struct redis_cluster *cluster = owner;
    schedule_refresh(cluster);
    cluster->changed(cluster->owner);
}

static struct member *ensure_member(struct redis_cluster *cluster,
                                    const struct redis_endpoint *endpoint)
{
    static const struct redis_node_handler handler = {.changed = on_node_changed};
    struct member *member = nullptr;
    for (size_t i = 0; i < cluster->member_count && !member; i++) {
        if (redis_node_has_endpoint(cluster->members[i].node, endpoint))
            member = &cluster->members[i];
    }
    if (!member) {
        member = ARRAY_PUSH(cluster->members, cluster->member_count);
        member->node = redis_node_new(cluster->options, endpoint, &handler, cluster);
    }
    member->last_listed_at = clock_now();
    return member;
}

struct redis_node *redis_cluster_ensure_node(struct redis_cluster *cluster,
                                             const struct redis_endpoint *endpoint)
{
    return ensure_member(cluster, endpoint)->node;
}

void redis_cluster_move_slot(struct redis_cluster *cluster, unsigned slot,
                             struct redis_node *master)
{
    cluster->masters[slot] = master;
    schedule_refresh(cluster);
}

/* In a CLUSTER SLOTS `entry`, an empty host means the queried node's host, and "?" an unknown
 * one. */
static struct member *read_member(struct redis_cluster *cluster, const redisReply *entry)
{
    const char *host = redis_reply_get_string(redis_reply_get_element(entry, 0));
    long port = redis_reply_get_integer(redis_reply_get_element(entry, 1), UINT16_MAX);
    if (!host || !*host)
        host = redis_node_get_endpoint(cluster->queried_node)->host;
    if (port <= 0 || strcmp(host, "?") == 0)
        return nullptr;
    return ensure_member(cluster, &(struct redis_endpoint){(char *)host, (uint16_t)port});
}

/* `range` holds the first slot, the last slot, the master, and then its replicas. */
static void read_slot_range(struct redis_cluster *cluster, const redisReply *range)
{
    long first = redis_reply_get_integer(redis_reply_get_element(range, 0), REDIS_SLOT_COUNT - 1);
    long last = redis_reply_get_integer(redis_reply_get_element(range, 1), REDIS_SLOT_COUNT - 1);
    struct member *master =
        first < 0 ? nullptr : read_member(cluster, redis_reply_get_element(range, 2));
    if (!master)
        return;
    master->is_master = true;
    for (long slot = first; slot <= last; slot++)
        cluster->masters[slot] = master->node;
    for (size_t i = 3; redis_reply_get_element(range, i); i++)
        read_member(cluster, redis_reply_get_element(range, i));
}

static void read_slot_map(struct redis_cluster *cluster, const redisReply *map)
{
    int64_t min_listed_at = clock_now() - UNLISTED_MEMBER_TTL;
    memset(cluster->masters, 0, sizeof cluster->masters);
    for (size_t i = 0; i < cluster->member_count; i++)
        cluster->members[i].is_master = false;
    for (size_t i = 0; redis_reply_get_element(map, i); i++)
        read_slot_range(cluster, redis_reply_get_element(map, i));

    size_t kept_count = 0;
    for (size_t i = 0; i < cluster->member_count; i++) {
        if (cluster->members[i].last_listed_at >= min_listed_at || cluster->members[i].is_seed)
            cluster->members[kept_count++] = cluster->members[i];
        else
            redis_node_close(cluster->members[i].node);
    }
    cluster->member_count = kept_count;
}

static void on_slot_map(void *argument, const redisReply *map)
{
    struct redis_cluster *cluster = argument;
    /* A node that was just reset returns an empty map, which does not describe the other nodes. */
    bool usable = redis_reply_get_element(map, 0) != nullptr;
    if (usable)
        read_slot_map(cluster, map);
    cluster->queried_node = nullptr;
    int64_t interval = usable && are_all_slots_served(cluster) ? HEALTHY_REFRESH_INTERVAL
                                                               : DEGRADED_REFRESH_INTERVAL;
    timer_set(cluster->timer, cluster->needs_refresh ? MIN_REFRESH_INTERVAL : interval);
    cluster->changed(cluster->owner);
}

/* Queries the nodes round-robin, so that a partitioned node's outdated map is soon replaced. */
static void query_slot_map(void *argument)
{
    struct redis_cluster *cluster = argument;
    cluster->needs_refresh = false;
    for (size_t attempt = 0; attempt < cluster->member_count && !cluster->queried_node; attempt++) {
        struct redis_node *node =
            cluster->members[cluster->next_member_index++ % cluster->member_count].node;
        if (redis_node_is_ready(node))
            cluster->queried_node = node;
    }
    if (!cluster->queried_node)
        return;
    struct bytes arguments[] = {bytes_from_string("CLUSTER"), bytes_from_string("SLOTS")};
    cluster->queried_at = clock_now();
    redis_node_send_command(cluster->queried_node, arguments, COUNT_OF(arguments), on_slot_map,
                            cluster);
}

struct redis_cluster *redis_cluster_new(const struct redis_options *options,
                                        const struct redis_url *url, void (*changed)(void *owner),
                                        void *owner)
{
    struct redis_cluster *cluster = memory_new(sizeof *cluster);
    cluster->options = options;
    cluster->changed = changed;
    cluster->owner = owner;
    cluster->timer = timer_new(options->loop, query_slot_map, cluster);
    for (size_t i = 0; i < url->endpoint_count; i++)
        ensure_member(cluster, &url->endpoints[i])->is_seed = true;
    return cluster;
}
