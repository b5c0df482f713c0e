-- Prerequisites on the tables and the key of each prefix.
SELECT 40, CASE WHEN candidates IS NULL THEN 'warning' ELSE 'error' END,
       format(CASE WHEN candidates IS NULL THEN '[prefix %s]: there is no table %s'
                   ELSE '[prefix %s]: %s could be any of %s' END, prefix, configured_name, candidates),
       CASE WHEN candidates IS NOT NULL THEN 'Write its schema before it.' ELSE coalesce(
           (SELECT format('Did you mean %s?', min(c.oid::regclass::text)) FROM pg_class c
            WHERE lower(c.relname) = lower(w.name) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
              AND c.relpersistence <> 't' AND c.oid >= 16384 HAVING count(*) > 0),
           'Create it, or correct the configuration; \dt *.* in psql lists the tables.') END
FROM configured_tables w WHERE oid IS NULL
UNION ALL
SELECT 41, 'error', format('[prefix %s]: %s has no column %I', prefix, w.oid::regclass, k.name),
       (SELECT format('Its columns are %s.', string_agg(quote_ident(attname), ', ' ORDER BY attnum))
        FROM pg_attribute WHERE attrelid = w.oid AND attnum > 0 AND NOT attisdropped)
FROM configured_tables w, unnest(w.key) k(name)
WHERE w.oid IS NOT NULL AND NOT EXISTS (
    SELECT FROM pg_attribute WHERE attrelid = w.oid AND attname = k.name AND attnum > 0)
UNION ALL
SELECT DISTINCT 42, 'error',
       format('[prefix %s]: %s is %s, whose changes cannot be published', w.prefix, m.name,
              CASE m.relkind WHEN 'v' THEN 'a view' WHEN 'm' THEN 'a materialized view'
                             WHEN 'f' THEN 'a foreign table' ELSE 'an unlogged table' END),
       'Give the prefix consistency = until_expiry.'
FROM configured_tables w JOIN relations m ON m.root = w.oid
WHERE w.published AND (m.relkind NOT IN ('r', 'p') OR m.relpersistence <> 'p')
UNION ALL
SELECT DISTINCT 29, 'fixable',
       format('%s has no replica identity, so UPDATE and DELETE would fail once it is published', name),
       format('ALTER TABLE %s REPLICA IDENTITY %s', name, suggested_identity)
FROM unsafe_relations WHERE is_fixable
UNION ALL
SELECT DISTINCT 43, 'warning',
       format('[prefix %s]: %s cannot be published, because %s', w.prefix, m.name, CASE
           WHEN m.relkind = 'p' THEN 'it has no primary key for new partitions to inherit, and there is no event trigger'
           WHEN m.identity_columns IS NULL THEN 'it has no replica identity, and FULL would include a generated column'
           ELSE 'its replica identity includes a generated column, which makes UPDATE and DELETE fail '
                'on PostgreSQL 18' END),
       CASE WHEN m.suggested_identity IS NULL
            THEN 'Give it a primary key that is not DEFERRABLE or generated,'
            ELSE format('Run ALTER TABLE %s REPLICA IDENTITY %s;', m.name, m.suggested_identity) END
           || ' or give the prefix consistency = until_expiry.'
FROM configured_tables w JOIN unsafe_relations m ON m.root = w.oid
WHERE w.published AND NOT m.is_fixable
UNION ALL
SELECT 50, 'warning',
       format('[prefix %s]: the column %I (%s) cannot be a key, so no read will fit the prefix',
              w.prefix, a.attname, format_type(a.atttypid, a.atttypmod)),
       'A key takes smallint, integer, bigint, uuid, and text or varchar with a deterministic '
       'collation, and no generated column. Remove the key line to cache the table as a whole.'
FROM configured_tables w JOIN pg_attribute a ON a.attrelid = w.oid AND a.attname = ANY (w.key) AND a.attnum > 0
WHERE NOT EXISTS (SELECT FROM supported_key_columns k WHERE (k.attrelid, k.attnum) = (a.attrelid, a.attnum))
UNION ALL
SELECT 51, 'warning',
       format('[prefix %s]: none of roles may read %s', w.prefix, c.oid::regclass),
       format('If they should, run GRANT USAGE ON SCHEMA %s TO %I; GRANT SELECT ON %s TO %2$I;',
              c.relnamespace::regnamespace, config.document->'roles'->>0, c.oid::regclass)
FROM configured_tables w JOIN pg_class c ON c.oid = w.oid, config
WHERE NOT EXISTS (SELECT FROM roles r WHERE has_any_column_privilege(r.oid, c.oid, 'SELECT')
                                        AND has_schema_privilege(r.oid, c.relnamespace, 'USAGE'))
UNION ALL
SELECT 52, 'warning',
       format('[prefix %s]: %s has row-level security, so its reads are relayed',
              w.prefix, c.oid::regclass),
       'Take the table out of the configuration.'
FROM configured_tables w JOIN pg_class c ON c.oid = w.oid WHERE c.relrowsecurity
UNION ALL
SELECT 53, 'warning',
       format('[prefix %s] is shadowed: every read that fits it goes to [prefix %s]',
              later.prefix, earlier.prefix),
       'The first prefix that fits a statement takes it, so put the narrower one first.'
FROM configured_tables later JOIN configured_tables earlier ON earlier.oid = later.oid AND earlier.ordinal < later.ordinal
WHERE later.is_main AND earlier.is_main AND earlier.key <@ later.key
  AND ARRAY(SELECT oid FROM configured_tables WHERE ordinal = later.ordinal)
      <@ ARRAY(SELECT oid FROM configured_tables WHERE ordinal = earlier.ordinal)
UNION ALL
SELECT 60, 'info',
       format('[prefix %s]: the key is not within the replica identity of %s, so every update '
              'there outdates the whole prefix', w.prefix, string_agg(m.name::text, ', ' ORDER BY m.oid)),
       CASE WHEN bool_and(m.generated_columns = '{}')
            THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;%s avoids that, for more WAL.',
                        min(m.name::text), CASE WHEN count(*) > 1 THEN ' and the same for the rest' END)
            ELSE 'REPLICA IDENTITY USING INDEX with a unique index that holds the key avoids that. '
                 'With REPLICA IDENTITY FULL it would not be published, as it has generated columns.' END
FROM configured_tables w JOIN relations m ON m.root = w.oid
WHERE w.published AND m.relkind = 'r' AND EXISTS (
    SELECT FROM pg_attribute a
    WHERE a.attrelid = m.oid AND a.attname = ANY (w.key) AND a.attnum <> ALL (m.identity_columns))
GROUP BY w.prefix
