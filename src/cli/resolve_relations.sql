-- The tables that must be published or already are, with their descendants, and their replica identities.
hierarchies(root, oid) AS (
    SELECT oid, oid FROM (
        SELECT oid FROM configured_tables WHERE published AND oid IS NOT NULL
        UNION SELECT oid FROM publication_members) roots
    UNION
    SELECT h.root, i.inhrelid FROM hierarchies h JOIN pg_inherits i ON i.inhparent = h.oid),
key_columns AS (
    SELECT a.attrelid, a.attnum, a.attname, a.attacl
    FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid AND c.relkind IN ('r', 'p') AND c.relpersistence = 'p'
    WHERE a.attnum > 0 AND (a.attrelid, a.attname) IN (
        SELECT h.oid, unnest(t.key)::name FROM configured_tables t JOIN hierarchies h ON h.root = t.oid
        WHERE t.published)),
-- `member` is the table through which the relation is published: a partition's root, or else itself.
--
-- suggested_identity prefers FULL to an index. A replica identity index forbids DROP NOT NULL on its
-- columns, and DROP INDEX CONCURRENTLY disables it before any event trigger can react.
relations AS (
    SELECT h.root, c.oid, c.oid::regclass AS name, c.relkind, c.relpersistence, c.relreplident,
           h.root IN (SELECT oid FROM configured_tables WHERE published) AS is_covered,
           CASE WHEN c.relispartition THEN h.root ELSE c.oid END AS member,
           identity_columns, generated_columns,
           -- Without the event trigger, a new partition with no identity would stay published.
           is_unsafe OR c.relkind = 'p' AND identity_columns IS NULL AND NOT has_event_trigger AS is_unsafe,
           CASE WHEN is_unsafe THEN (
               SELECT CASE WHEN bool_or(indisprimary) THEN 'DEFAULT' WHEN generated_columns = '{}' THEN 'FULL'
                           ELSE 'USING INDEX ' || quote_ident(min(relname)) END
               FROM pg_index JOIN pg_class ON oid = indexrelid
               WHERE indrelid = c.oid AND indisunique AND indisvalid AND indimmediate
                 AND indpred IS NULL AND indexprs IS NULL AND NOT EXISTS (
                     SELECT FROM pg_attribute
                     WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])
                       AND (NOT attnotnull OR attgenerated <> ''))) END AS suggested_identity
    FROM config, hierarchies h JOIN replica_identities i ON i.relation_oid = h.oid
    JOIN pg_class c ON c.oid = h.oid AND c.relpersistence <> 't'),
-- Setup never replaces an identity that exists, because another decoding consumer may depend on it.
unsafe_relations AS (
    SELECT *, is_covered AND identity_columns IS NULL AND suggested_identity IS NOT NULL AS is_fixable
    FROM relations WHERE is_unsafe),
unpublishable_members AS (
    SELECT member FROM unsafe_relations
    WHERE NOT is_fixable AND oid NOT IN (SELECT oid FROM unsafe_relations WHERE is_fixable))
