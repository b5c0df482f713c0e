-- Lists the roles that can read the tables, and each table with its primary key or the reason that
-- it cannot be cached. Requires supported_key_columns.sql.
tables AS (
    SELECT c.oid, n.nspname AS schema, c.relname AS name,
           pk.indkey[0:pk.indnkeyatts - 1] AS key, CASE
               WHEN c.relpersistence <> 'p' THEN 'it is unlogged'
               WHEN pk.indrelid IS NULL THEN 'it has no primary key'
               WHEN NOT pk.indimmediate THEN 'its primary key is DEFERRABLE'
               WHEN c.relreplident = 'n' THEN 'it has REPLICA IDENTITY NOTHING'
               WHEN c.relreplident = 'f' AND EXISTS (
                       SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped)
                   THEN 'it has REPLICA IDENTITY FULL and a generated column'
               WHEN c.relrowsecurity THEN 'it has row-level security'
               WHEN c.relkind = 'r' AND EXISTS (
                       SELECT FROM pg_inherits i WHERE i.inhparent = c.oid AND NOT EXISTS (
                           SELECT FROM pg_index WHERE indrelid = i.inhrelid AND indisprimary))
                   THEN 'a table that inherits from it has no primary key'
               WHEN pk.indnkeyatts > 8 OR NOT pk.indkey[0:pk.indnkeyatts - 1]
                       <@ ARRAY(SELECT attnum FROM supported_key_columns WHERE attrelid = c.oid)
                   THEN 'its primary key is not made of up to 8 integer, uuid or text columns'
           END AS uncacheable_reason
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index pk ON pk.indrelid = c.oid AND pk.indisprimary AND pk.indisvalid
    WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition
      AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
      AND NOT EXISTS (SELECT FROM pg_depend
                      WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e')))
SELECT json_build_object(
    'roles', ARRAY(
        SELECT rolname FROM pg_roles r
        WHERE rolcanlogin AND rolname <> 'seawall'
          AND NOT EXISTS (SELECT FROM pg_roles s WHERE s.rolsuper AND pg_has_role(r.oid, s.oid, 'MEMBER'))
          AND EXISTS (SELECT FROM tables t WHERE has_any_column_privilege(r.oid, t.oid, 'SELECT'))
        ORDER BY rolname),
    'tables', ARRAY(
        SELECT json_build_object(
            'schema', schema, 'name', name, 'uncacheable_reason', uncacheable_reason,
            'key', ARRAY(SELECT attname FROM unnest(key) WITH ORDINALITY part(number, ordinal)
                         JOIN pg_attribute ON attrelid = t.oid AND attnum = number ORDER BY ordinal))
        FROM tables t ORDER BY uncacheable_reason IS NOT NULL, schema <> 'public', schema, name))
