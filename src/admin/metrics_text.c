#include "admin/metrics_text.h"

#include "admin/metrics.h"

struct series {
    const struct metric *metric;
    const char *prefix; /* nullptr for a metric of the node */
    const char *suffix; /* "bucket", "sum" or "count" in a histogram; otherwise nullptr */
};

static void write_label(struct buffer *out, char separator, const char *name, const char *value)
{
    buffer_format(out, "%c%s=\"", separator, name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, *value == '\n' ? 'n' : *value);
    }
    buffer_add_byte(out, '"');
}

static void write_sample(struct buffer *out, struct series series, const char *label_value,
                         double value)
{
    buffer_format(out, "seawall_%s", series.metric->name);
    if (series.suffix)
        buffer_format(out, "_%s", series.suffix);
    if (series.prefix) {
        write_label(out, '{', "prefix", series.prefix);
        if (label_value)
            write_label(out, ',', series.metric->label, label_value);
        buffer_add_byte(out, '}');
    }
    buffer_format(out, " %.16g\n", value);
}

static void write_metric_value(struct buffer *out, struct series series, const cJSON *metric_value)
{
    if (cJSON_IsNumber(metric_value))
        write_sample(out, series, nullptr, metric_value->valuedouble);
    bool is_histogram = !series.suffix && strcmp(series.metric->type, "histogram") == 0;
    const cJSON *item;
    cJSON_ArrayForEach (item, metric_value) {
        if (is_histogram)
            write_metric_value(out, (struct series){series.metric, series.prefix, item->string},
                               item);
        else
            write_sample(out, series, item->string, item->valuedouble);
    }
}

static void write_metadata(struct buffer *out, const struct metric *metric)
{
    buffer_format(out, "# HELP seawall_%s %s\n# TYPE seawall_%s %s\n", metric->name, metric->help,
                  metric->name, metric->type);
}

void metrics_write_text(struct buffer *out, const cJSON *tree)
{
    for (const struct metric *metric = node_metrics; metric->name; metric++) {
        write_metadata(out, metric);
        write_metric_value(out, (struct series){.metric = metric},
                           json_get(json_get(tree, "node"), metric->name));
    }
    for (const struct metric *metric = prefix_metrics; metric->name; metric++) {
        if (!*metric->help)
            continue;
        write_metadata(out, metric);
        const cJSON *prefix;
        cJSON_ArrayForEach (prefix, json_get(tree, "prefixes"))
            write_metric_value(out, (struct series){.metric = metric, .prefix = prefix->string},
                               json_get(prefix, metric->name));
    }
}
