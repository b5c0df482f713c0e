#include "invalidation/scan_sql.h"

#include "base/json.h"
#include "base/memory.h"

#include <stdio.h>

/* PostgreSQL logs the whole batch with an error, so it is kept short. */
static constexpr size_t RELATIONS_PER_BATCH = 50;

enum relation_column {
    RELATION_NAME,
    RELATION_HAS_ROWS,
    RELATION_IS_READABLE,
    RELATION_ESTIMATED_ROW_COUNT,
    RELATION_VERSION,
};

const char *const scan_sql_statements[] = {
#include "invalidation/scan_relations.sql.inc"
    , nullptr};

void scan_relations_query(struct libpq_connection *connection,
                          const struct resolved_prefix *resolved_prefix,
                          libpq_result_callback *on_result)
{
    char oid[16];
    snprintf(oid, sizeof oid, "%u", resolved_prefix->table->oid);
    cJSON *columns = cJSON_CreateArray();
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++)
        cJSON_AddItemToArray(columns, cJSON_CreateString(resolved_prefix->key_columns[i]->name));
    char *columns_text = cJSON_PrintUnformatted(columns);
    libpq_connection_send_prepared(connection, 0, (const char *[]){oid, columns_text, nullptr},
                                   on_result);
    free(columns_text);
    cJSON_Delete(columns);
}

struct scan_relations scan_relations_read(const PGresult *result)
{
    struct scan_relations relations = {};
    struct buffer versions = {};
    for (int row = 0; row < PQntuples(result); row++) {
        buffer_format(&versions, "%s ", PQgetvalue(result, row, RELATION_VERSION));
        if (*PQgetvalue(result, row, RELATION_HAS_ROWS) != 't')
            continue;
        const char *name = PQgetvalue(result, row, RELATION_NAME);
        *ARRAY_PUSH(relations.names, relations.count) = memory_copy_string(name);
        relations.estimated_row_count +=
            strtoull(PQgetvalue(result, row, RELATION_ESTIMATED_ROW_COUNT), nullptr, 10);
        if (!relations.unreadable_name && *PQgetvalue(result, row, RELATION_IS_READABLE) == 'f')
            relations.unreadable_name = relations.names[relations.count - 1];
    }
    relations.version = hash_digest(buffer_bytes(&versions));
    buffer_free(&versions);
    return relations;
}

void scan_relations_clear(struct scan_relations *relations)
{
    for (size_t i = 0; i < relations->count; i++)
        free(relations->names[i]);
    free(relations->names);
    *relations = (struct scan_relations){};
}

/* The rollback releases the relation's lock, and keeps the transaction's snapshot. */
static void add_copy(struct buffer *sql, const char *name,
                     const struct resolved_prefix *resolved_prefix)
{
    buffer_format(sql, "COPY %s (", name);
    for (size_t i = 0; i < resolved_prefix->key_column_count; i++) {
        buffer_add_text(sql, i > 0 ? ", " : "");
        buffer_add_quoted(sql, '"', bytes_from_string(resolved_prefix->key_columns[i]->name));
    }
    buffer_add_text(sql, ") TO STDOUT; ROLLBACK TO scan; ");
}

size_t scan_sql_add_copies(struct buffer *sql, const struct scan_relations *relations,
                           size_t first_index, const struct resolved_prefix *resolved_prefix)
{
    if (first_index == 0)
        buffer_add_text(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ; "
                             "SET LOCAL lock_timeout = '5s'; SAVEPOINT scan; ");
    size_t index = first_index;
    for (; index < relations->count && index < first_index + RELATIONS_PER_BATCH; index++)
        add_copy(sql, relations->names[index], resolved_prefix);
    if (index == relations->count)
        buffer_add_text(sql, "COMMIT");
    return index;
}
