-- Lists the table with OID $1 and all its partitions and inheritance children. $2 is a JSON array of
-- key column names. It reads only system catalogs, and locks none of the listed relations.
WITH RECURSIVE hierarchy(oid, inheritance_xmin) AS (
    SELECT $1::oid, ''
    UNION
    SELECT i.inhrelid, i.xmin::text FROM hierarchy h JOIN pg_inherits i ON i.inhparent = h.oid)
SELECT format('%I.%I', n.nspname, c.relname) AS name,
       c.relkind <> 'p' AS has_rows,
       has_schema_privilege(n.oid, 'USAGE') AND k.is_readable AS is_readable,
       greatest(c.reltuples::int8, pg_stat_get_live_tuples(c.oid), 0) AS estimated_row_count,
       -- An xmin also changes when DDL is applied and reverted. A rename updates the row type.
       concat_ws(':', c.oid, c.relfilenode, n.xmin, (SELECT xmin FROM pg_type WHERE oid = c.reltype),
                 h.inheritance_xmin, k.xmins) AS version
FROM hierarchy h JOIN pg_class c ON c.oid = h.oid JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (
    SELECT bool_and(has_column_privilege(attrelid, attnum, 'SELECT')) AS is_readable,
           array_agg(xmin ORDER BY attnum) AS xmins
    FROM pg_attribute
    WHERE attrelid = c.oid AND attname = ANY (ARRAY(SELECT json_array_elements_text($2)::name))) k
ORDER BY c.oid, h.inheritance_xmin
