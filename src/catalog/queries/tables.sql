-- The underlying relations of each configured table, those whose columns were read, those that can
-- have children, and the total number of children.
table_hierarchies AS (
    SELECT root,
           array_agg(c.oid::int8 ORDER BY c.oid) AS underlying_relations,
           array_agg(c.oid::int8 ORDER BY c.oid) FILTER (WHERE has_own_columns) AS column_relations,
           array_agg(c.oid::int8 ORDER BY c.oid) FILTER (WHERE relhassubclass OR relkind = 'p') AS parents,
           sum((SELECT count(*) FROM pg_inherits WHERE relhassubclass AND inhparent = c.oid)) AS child_count
    FROM underlying_relations c
    GROUP BY root),

-- One row for each struct table. The hash of the whole row is the table's fingerprint.
tables AS (
    SELECT c.oid::int8, (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace) AS schema,
        c.relname AS name, c.relkind = 'v' AS is_view,
        uncacheable_reason, unpublished_reason, publication_fingerprint,
        definition_version, storage_version, enum_version, function_version,
        CASE WHEN c.relkind = 'v' THEN role_version END AS role_version,
        underlying_relations, column_relations, parents, child_count, column_types, columns,
        -- The column names of each unique index that covers every row. An index does not cover
        -- inheritance children.
        ARRAY(SELECT to_json(ARRAY(
                SELECT attname FROM pg_attribute
                WHERE attrelid = c.oid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1]) ORDER BY attnum))
              FROM pg_index i
              WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
                AND (c.relkind = 'p' OR child_count = 0)
              ORDER BY indexrelid) AS unique_keys
    -- Unlike the other joins, a FULL JOIN is never a nested loop, which would be quadratic here.
    FROM table_hierarchies
    FULL JOIN table_versions USING (root) FULL JOIN cacheability USING (root)
    FULL JOIN publication_status USING (root) FULL JOIN enum_versions USING (root)
    FULL JOIN table_types USING (root) FULL JOIN table_columns USING (root)
    CROSS JOIN LATERAL (SELECT oid, relname, relnamespace, relkind FROM pg_class WHERE oid = root OFFSET 0) c
    CROSS JOIN database_versions)
