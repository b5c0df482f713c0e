/* The node's metrics. They are read into one JSON tree, from which every output format is produced.
 */
#pragma once

#include "admin/daemon_handle.h"
#include "base/json.h"

struct metric {
    const char *name;  /* without "seawall_" */
    const char *type;  /* counter, gauge or histogram */
    const char *label; /* "" if its only label is the prefix */
    const char *help;  /* "" in an entry that repeats the previous entry's name */
};

/* Each array is terminated by a null `name`. */
extern const struct metric node_metrics[];
extern const struct metric prefix_metrics[];

/* Returns {"version", "node": values, "prefixes": {name: values}}, which the caller frees with
 * cJSON_Delete. A metric's value is a number, an object of numbers keyed by label value, or a
 * histogram {"bucket", "sum", "count"}. The prefix "" counts the statements that match no prefix.
 * Call on the main thread. */
cJSON *metrics_read(const struct daemon_handle *daemon);
