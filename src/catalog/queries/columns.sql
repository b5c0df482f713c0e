-- A domain's constraints run for a value that is compared with a column of that domain.
unsafe_domain_columns AS (
    SELECT relation, attnum FROM column_type_chains
    WHERE type IN (SELECT oid FROM nondeterministic_expressions WHERE kind = 'domain')),

-- Each column with its base type (t), the element type of that if it is an array (e), and its
-- enum column_class.
column_classes AS (
    SELECT c.*, e.oid AS element_type, CASE
        WHEN e.typtype IN ('c', 'p') OR e.typname = 'aclitem' OR e.oid < 16384 AND e.typname ~ '^reg'
            THEN 'unsupported'
        WHEN e.oid = 'timetz'::regtype OR (c.relation, c.attnum) IN (TABLE unsafe_domain_columns)
            THEN 'output_only'
        WHEN t.oid = ANY ('{date, timestamp, timestamptz}'::regtype[]) THEN 'time'
        WHEN e.oid < 16384 THEN 'plain'
        WHEN e.typtype = 'e' AND e.oid NOT IN (TABLE user_cast_types)
                             AND e.typarray NOT IN (TABLE user_cast_types) THEN 'plain'
        WHEN e.typtype IN ('b', 'e') THEN 'output_only'
        ELSE 'unsupported' END AS class
    FROM column_type_chains c,
        LATERAL (SELECT oid, typcategory, typelem FROM pg_type WHERE oid = c.type AND typtype <> 'd' OFFSET 0) t,
        LATERAL (SELECT oid, typname, typtype, typarray FROM pg_type
                 WHERE oid = CASE WHEN t.typcategory = 'A' AND t.typelem <> 0 THEN t.typelem ELSE t.oid END
                 OFFSET 0) e),

-- The user-defined types that the columns of each configured table depend on.
table_types AS (
    SELECT root, array_agg(type::int8 ORDER BY type) AS column_types
    FROM (SELECT root, type FROM column_type_chains WHERE type >= 16384
          UNION SELECT root, element_type FROM column_classes WHERE element_type >= 16384) types
    GROUP BY root),

-- The enum types that a cached statement may use.
enums AS (
    SELECT t.oid, t.typarray, t.typname, t.typnamespace FROM pg_type t
    WHERE t.oid = ANY (ARRAY(SELECT element_type FROM column_classes WHERE element_type >= 16384
                             UNION SELECT unnest(retained_types) FROM parameters))
      AND t.typtype = 'e' AND t.oid NOT IN (TABLE user_cast_types) AND t.typarray NOT IN (TABLE user_cast_types)),

-- The columns of each configured table, as JSON. key_type is NULL if the column cannot be a key.
table_columns AS (
    SELECT c.root, json_agg(json_build_object(
        'name', c.attname,
        'type', c.atttypid::int8,
        'class', c.class,
        'xmin', c.xmin::text::int8,
        'key_type', CASE WHEN c.attgenerated = '' AND c.attcollation NOT IN (
                             SELECT oid FROM pg_collation WHERE NOT collisdeterministic)
                         THEN c.type::int8 END,
        'select_roles', ARRAY(
            SELECT rolname FROM configured_roles r
            WHERE has_schema_privilege(r.oid, c.relnamespace, 'USAGE')
              AND has_column_privilege(r.oid, c.root, c.attnum, 'SELECT'))) ORDER BY c.attnum) AS columns
    FROM column_classes c
    WHERE c.relation = c.root
    GROUP BY c.root)
