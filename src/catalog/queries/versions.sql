-- Texts that change with the catalog rows of a configured table. They are built from xmin, so they
-- also change when DDL is applied and reverted between two catalog polls.
table_versions AS (
    SELECT root,
        -- Changes with any DDL on an underlying relation.
        string_agg(concat_ws(':', c.oid, c.xmin, schema_xmin, children, ARRAY[
            (SELECT sum(xmin::text::int8) FROM pg_attribute WHERE has_own_columns AND attrelid = c.oid AND attnum > 0),
            (SELECT sum(xmin::text::int8) FROM pg_rewrite WHERE has_own_columns AND relhasrules AND ev_class = c.oid)]),
            ',' ORDER BY c.oid) AS definition_version,
        -- Changes when rows can have appeared without a replication message: by a rewrite, a change
        -- of partitions, or a rename. A rename also updates the row type, which ADD COLUMN does not.
        string_agg(concat_ws(':', c.oid, relfilenode, schema_xmin, children,
            (SELECT xmin FROM pg_type WHERE has_own_columns AND oid = reltype)),
            ',' ORDER BY c.oid) AS storage_version
    FROM underlying_relations c, LATERAL (
        SELECT string_agg(xmin::text, ' ' ORDER BY inhrelid) FROM pg_inherits
        WHERE relhassubclass AND inhparent = c.oid) inheritance(children)
    GROUP BY root),

-- Changes with the labels of an enum type that a configured table uses, and with the roles that may
-- name that type.
enum_versions AS (
    SELECT root, concat(sum(e.xmin::text::int8), '/', string_agg(DISTINCT ARRAY(
               SELECT rolname FROM configured_roles r
               WHERE NOT has_schema_privilege(r.oid, t.typnamespace, 'USAGE') ORDER BY 1)::text, ',')) AS enum_version
    FROM column_classes JOIN pg_enum e ON e.enumtypid = element_type,
        LATERAL (SELECT typnamespace FROM pg_type WHERE oid = element_type OFFSET 0) t
    WHERE element_type >= 16384
    GROUP BY root),

-- Any cached result can depend on casts and allowed functions, and on the roles that may not call
-- those. A view depends on all roles, because it reads with its owner's privileges.
database_versions AS MATERIALIZED (
    SELECT concat((SELECT sum(xmin::text::int8) FROM pg_cast WHERE oid >= 16384), '/',
                  (SELECT sum(p.xmin::text::int8) FROM pg_proc p, parameters
                   WHERE p.proname = ANY (allowed_functions) AND p.oid < 16384), '/',
                  (SELECT sum(hashtext(concat(p.oid, ':', r.rolname)))
                   FROM pg_proc p, parameters, configured_roles r
                   WHERE p.proname = ANY (allowed_functions) AND p.oid < 16384 AND p.proacl IS NOT NULL
                     AND NOT has_function_privilege(r.oid, p.oid, 'EXECUTE'))) AS function_version,
           concat((SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM pg_auth_members), '/',
                  (SELECT string_agg(concat(oid, rolsuper, rolinherit), ',' ORDER BY oid)
                   FROM pg_roles)) AS role_version)
