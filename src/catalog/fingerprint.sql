-- Detects whether catalog.sql might return another result, and for which tables. It runs often, so it
-- reads little but xmin, by index. catalog_fingerprint.c builds the parameters and reads the result.
--   $1 OIDs of the underlying relations    $5 OIDs of the user-defined column types
--   $2 OIDs of those with columns in use   $6 names of the enum types
--   $3 names of the configured tables      $7 names of the allowed functions
--   $4 OIDs of those that have children    $8 the digest of a previous result, or an empty text

-- Each column but the first is a sequence of records, one for each catalog row: the OID or name
-- that it belongs to, and a version of fixed size.
WITH table_records AS MATERIALIZED (SELECT
    -- What every table depends on.
    concat_ws('/',
        (SELECT sum(xmin::text::int8) FROM pg_publication),
        (SELECT concat(count(*), ':', sum(xmin::text::int8)) FROM pg_auth_members),
        (SELECT sum(hashtext(concat(oid, rolname, rolsuper, rolinherit))) FROM pg_roles),
        (SELECT xmin FROM pg_database WHERE datname = current_database()),
        (SELECT sum(xmin::text::int8) FILTER (WHERE oid < 16384) FROM pg_proc WHERE proname = ANY ($7::name[])),
        (SELECT sum(hashtext(concat(xmin, ':', (SELECT xmin FROM pg_proc WHERE oid = castfunc))))
         FROM pg_cast WHERE oid >= 16384)) AS shared_version,
    (SELECT coalesce(string_agg(namesend(relname) || '\x00' || oidsend(c.oid) || xidsend(n.xmin), ''), '')
     FROM (SELECT oid, relname, relnamespace FROM pg_class
           WHERE relname = ANY ($3::name[]) AND relpersistence <> 't' OFFSET 0) c
     JOIN pg_namespace n ON n.oid = relnamespace) AS names,
    (SELECT coalesce(string_agg(oidsend(c.oid) || xidsend(c.xmin) || xidsend(n.xmin), ''), '')
     FROM (SELECT oid, xmin, relnamespace FROM pg_class WHERE oid = ANY ($1::oid[]) OFFSET 0) c
     JOIN pg_namespace n ON n.oid = relnamespace) ||
    (SELECT coalesce(string_agg(oidsend(prrelid) || xidsend(xmin) || oidsend(oid), ''), '')
     FROM pg_publication_rel WHERE prrelid = ANY ($1::oid[])) AS relations,
    (SELECT coalesce(string_agg(oidsend(relation) || xidsend(xmin), ''), '') FROM (
        SELECT attrelid, xmin FROM pg_attribute WHERE attrelid = ANY ($2::oid[]) AND attnum > 0
        UNION ALL SELECT indrelid, xmin FROM pg_index WHERE indrelid = ANY ($2::oid[])
        UNION ALL SELECT ev_class, xmin FROM pg_rewrite WHERE ev_class = ANY ($2::oid[])) parts(relation, xmin)) AS columns,
    (SELECT coalesce(string_agg(oidsend(inhparent) || xidsend(xmin), ''), '')
     FROM pg_inherits WHERE inhparent = ANY ($4::oid[])) AS children,
    (SELECT coalesce(string_agg(oidsend(type) || xidsend(xmin), ''), '') FROM (
        SELECT oid, unnest(ARRAY[xmin, (SELECT xmin FROM pg_namespace WHERE oid = typnamespace)])
        FROM pg_type WHERE oid = ANY ($5::oid[])
        UNION ALL SELECT enumtypid, xmin FROM pg_enum WHERE enumtypid = ANY ($5::oid[])
        UNION ALL SELECT contypid, xmin FROM pg_constraint WHERE contypid = ANY ($5::oid[])) parts(type, xmin)) AS types),

summary AS MATERIALIZED (
    SELECT encode(sha256(textsend(shared_version) || names || relations || columns || children || types), 'hex') AS digest
    FROM table_records)

-- The records are NULL if their digest is $8.
SELECT digest, table_records.*,
    -- What the rest of the catalog depends on.
    concat_ws('/',
        (SELECT max(oid) FROM pg_class WHERE relpersistence <> 't'),
        (SELECT sum(xmin::text::int8) FROM pg_rewrite WHERE oid >= 16384),
        (SELECT sum(xmin::text::int8) FROM pg_policy),
        (SELECT sum(xmin::text::int8) FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'),
        (SELECT sum(xmin::text::int8) FROM pg_type WHERE typname = ANY ($6::name[] || $7::name[])),
        (SELECT sum(xmin::text::int8) FROM pg_proc WHERE oid >= 16384),
        (SELECT sum(xmin::text::int8) FROM pg_operator WHERE oid >= 16384),
        (SELECT max(oid) FROM pg_trigger),
        (SELECT max(oid) FROM pg_attrdef WHERE (SELECT relpersistence FROM pg_class c WHERE c.oid = adrelid) <> 't'),
        (SELECT max(oid) FROM pg_constraint
         WHERE (SELECT relpersistence FROM pg_class c WHERE c.oid = conrelid) IS DISTINCT FROM 't'),
        extract(epoch FROM pg_conf_load_time()),
        pg_is_in_recovery(),
        (SELECT shared_version FROM table_records)) AS database_version
FROM summary LEFT JOIN table_records ON digest <> $8
