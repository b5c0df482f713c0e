table_names AS MATERIALIZED (
    SELECT index, (item->>'schema')::name AS schema, (item->>'name')::name AS name
    FROM parameters, json_array_elements(table_names) WITH ORDINALITY items(item, index)),

named_relations AS NOT MATERIALIZED (
    SELECT oid::int8, relname, relnamespace FROM pg_class
    WHERE relpersistence <> 't' AND oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f')),

-- Resolves each table name to an OID, or to NULL. A name without a schema must be unique, or else
-- exist in public.
configured_tables AS MATERIALIZED (
    SELECT index, CASE WHEN schema IS NOT NULL
        THEN (SELECT oid FROM named_relations
              WHERE relname = name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema))
        ELSE (SELECT CASE WHEN count(*) = 1 THEN min(oid) ELSE min(oid) FILTER (
                         WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'public')) END
              FROM named_relations WHERE relname = name)
        END::oid AS oid
    FROM table_names),

-- For each configured table (root): itself, its partitions and inheritance children, and the
-- relations that a view definition reads, recursively.
underlying_oids(root, oid) AS (
    SELECT oid, oid FROM configured_tables WHERE oid IS NOT NULL
    UNION
    SELECT u.root, child.oid FROM underlying_oids u, LATERAL (
        SELECT inhrelid FROM pg_inherits WHERE inhparent = u.oid
        UNION ALL
        SELECT captures[1]::oid
        FROM pg_rewrite r, regexp_matches(r.ev_action::text, ':relid (\d+)', 'g') captures
        WHERE r.ev_class = u.oid AND r.ev_type = '1' AND captures[1] <> '0'
          AND (SELECT relkind FROM pg_class WHERE oid = r.ev_class) = 'v'
        OFFSET 0) child(oid)),

-- A partition has the columns of its parent, so has_own_columns is false unless it is the root.
underlying_relations AS MATERIALIZED (
    SELECT u.root, c.*, u.oid = u.root OR NOT c.relispartition AS has_own_columns,
           (SELECT xmin FROM pg_namespace WHERE oid = c.relnamespace) AS schema_xmin
    FROM underlying_oids u, LATERAL (
        SELECT oid, xmin, relnamespace, relkind, relpersistence, relrowsecurity, reltype, relfilenode,
               relispartition, relhassubclass, relhasrules
        FROM pg_class WHERE oid = u.oid OFFSET 0) c)
