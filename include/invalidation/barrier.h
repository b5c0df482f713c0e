/*
 * A barrier brings the node up to date with the database. One run of it is an epoch. When an epoch
 * has finished, the node knows of every commit that was visible when the epoch began: the rows
 * barrier (wal_barrier) has invalidated the rows that it changed, and the catalog barrier
 * (catalog_poller) has published its DDL.
 *
 * Each barrier runs one epoch at a time, and all requests made meanwhile share the next one. This
 * module only counts epochs. Every `kinds` parameter is a bit set of enum barrier_kind.
 */
#pragma once

#include "base/clock.h"
#include "base/event_loop.h"

#include <stdatomic.h>

enum barrier_kind {
    BARRIER_ROWS = 1 << 0,
    BARRIER_CATALOG = 1 << 1,
    BARRIER_BOTH = BARRIER_ROWS | BARRIER_CATALOG,
};

constexpr unsigned BARRIER_COUNT = 2;
/* How long a read or a commit waits for an epoch before it continues without one. */
constexpr int64_t BARRIER_TIMEOUT = 50 * MILLISECOND;

/* Epochs are numbered from 1. */
struct barrier {
    /* Every hit reads this cache line. */
    alignas(64) _Atomic int64_t finished_epoch;
    _Atomic int64_t required_epoch; /* reads must wait until it has finished */
    _Atomic int64_t finished_epoch_began_at;

    alignas(64) _Atomic int64_t begun_epoch;
    _Atomic int64_t requested_epoch;
    _Atomic int64_t running_since; /* 0 between epochs */
    atomic_bool is_task_posted;
    struct task task;
    struct event_loop *loop;
    void (*begin_epoch)(void *owner);
    void *owner;
    bool is_beginning; /* prevents recursion if begin_epoch finishes the epoch itself */
};

/* Has on_epoch_finished called on `loop` after an epoch finishes while is_enabled is set. */
struct barrier_listener {
    struct event_loop *loop;
    void (*on_epoch_finished)(struct barrier_listener *listener);
    atomic_bool is_enabled;

    struct barrier_listener *next;
    atomic_bool is_task_posted;
    struct task task;
};

/* The barriers of one database. */
struct barrier_set {
    struct barrier barriers[BARRIER_COUNT]; /* element i has the kind 1 << i */
    _Atomic(struct barrier_listener *) listeners;
    atomic_bool has_writes;
};

/* `set` must be zeroed, and its epochs run on `loop`. Both barriers start as required. */
void barriers_init(struct barrier_set *set, struct event_loop *loop);

/* From any thread. */

/* Returns those of `kinds` that a read must wait for: their required epoch has not finished, or
 * their lag exceeds max_lag. */
unsigned barriers_get_required(const struct barrier_set *set, unsigned kinds, int64_t max_lag);
/* Returns those of `kinds` whose current epoch has run for longer than `timeout`. */
unsigned barriers_get_overdue(const struct barrier_set *set, unsigned kinds, int64_t timeout);
/* Returns the time since the last finished epoch began, or 0 if none has finished. */
int64_t barriers_get_lag(const struct barrier_set *set, enum barrier_kind kind);
/* Requests an epoch that begins after this call, and returns its number. */
int64_t barriers_request_epoch(struct barrier_set *set, enum barrier_kind kind);
bool barriers_has_finished_epoch(const struct barrier_set *set, enum barrier_kind kind,
                                 int64_t epoch);
/* Requests an epoch of each of `kinds`, and makes reads wait for it. */
void barriers_require(struct barrier_set *set, unsigned kinds);
/* The same, but leaves it to the next read or heartbeat to request the epoch. */
void barriers_require_lazily(struct barrier_set *set, unsigned kinds);
/* Call it before a client's own commit waits for the rows barrier, or requires it. */
void barriers_record_write(struct barrier_set *set);
/* A listener cannot be removed. */
void barriers_add_listener(struct barrier_set *set, struct barrier_listener *listener);

/* On the loop that runs the epochs. */

/* begin_epoch must lead to one call of barriers_finish_epoch, which it may make itself. */
void barriers_set_runner(struct barrier_set *set, enum barrier_kind kind,
                         void (*begin_epoch)(void *owner), void *owner);
/* Begins an epoch now, or as soon as the current one has finished. */
void barriers_run_epoch(struct barrier_set *set, enum barrier_kind kind);
void barriers_finish_epoch(struct barrier_set *set, enum barrier_kind kind);
/* Returns whether barriers_record_write has been called since the previous call. */
bool barriers_consume_writes(struct barrier_set *set);
